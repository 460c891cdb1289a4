import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from sightmill.core.guard import guarded


@pytest.mark.parametrize(
    ("address", "host", "origin", "status"),
    [
        ("127.0.0.1", "localhost:1", None, 200),
        ("127.0.0.1", "other.example", None, 403),
        ("127.0.0.1", "proxy.example", "https://proxy.example", 200),
        ("0.0.0.0", "service:1", None, 200),
        ("0.0.0.0", "192.0.2.1:1", "http://192.0.2.1:1", 200),
        ("0.0.0.0", "192.0.2.1:1", "http://other.example", 403),
        ("0.0.0.0", "other.example:1", "http://other.example:1", 403),
    ],
)
def test_only_own_pages_and_programs_are_answered(address, host, origin, status):
    client = TestClient(guarded(PlainTextResponse(""), ["https://proxy.example"], address=address))
    assert client.post("/", headers={"Host": host} | ({"Origin": origin} if origin else {})).status_code == status
