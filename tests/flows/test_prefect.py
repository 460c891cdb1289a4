"""Talking to Prefect, as far as that can be tested without starting its server."""

import pytest
from prefect.blocks.notifications import CustomWebhookNotificationBlock, SlackWebhook
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from sightmill.artifacts import Verdict
from sightmill.core import InputError, guard, locks, storage
from sightmill.services import addresses, deployments
from sightmill.services.servers import using
from sightmill.tasks.outcome import headline, why_not_sent


@pytest.fixture
def guarded():
    async def accept(socket):
        await socket.accept()

    app = Starlette(routes=[Route("/", lambda _: Response()), WebSocketRoute("/", accept)])
    return TestClient(guard.guarded(app, ["https://team.example"]))


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({}, True),
        ({"origin": "http://127.0.0.1:4200"}, True),
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, True),
        ({"host": "team.example", "origin": "https://team.example"}, True),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, True),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"}, False),
        ({"origin": "http://other.example"}, False),
        ({"origin": "http://127.0.0.1:8000"}, False),
        ({"origin": "null"}, False),
        ({"host": "other.example:4200"}, False),
        ({"host": "localhost.other.example", "origin": "http://localhost.other.example"}, False),
    ],
)
def test_server_answers_only_programs_and_its_own_pages(guarded, headers, allowed):
    headers = {"host": "127.0.0.1:4200"} | headers
    assert guarded.get("/", headers=headers).status_code == (200 if allowed else 403)
    try:
        with guarded.websocket_connect("/", headers=headers):
            assert allowed
    except WebSocketDisconnect:
        assert not allowed


def test_links_to_mlflow_name_the_port_of_up_or_else_the_one_that_is_set(workspace):
    workspace.server_settings.write_text("MLFLOW_PORT=5050\n")
    storage.save(workspace.addresses, addresses.Addresses("http://127.0.0.1:4200/api", "http://127.0.0.1:6000"))
    assert addresses.mlflow_ui(workspace) == "http://127.0.0.1:5050"
    with locks.hold(workspace.services_lock, pytest.fail):
        assert addresses.mlflow_ui(workspace) == "http://127.0.0.1:6000"


@pytest.mark.parametrize(
    ("new", "scored_again", "words"),
    [(True, True, "Version 2: promoted"), (False, True, "scored again"), (False, False, "Nothing changed")],
)
def test_headline_says_what_the_run_did(new, scored_again, words):
    names = {"fingerprint": "a", "experiment_id": "1", "run_id": "b", "version": 2}
    assert words in headline(Verdict("promoted", "it is better", **names, new=new, scored_again=scored_again))


def test_missing_credentials_are_found_though_the_health_check_needs_none(mock_server):
    address = mock_server(lambda request: (200, {}, b"true") if "health" in request.path else (401, {}, b"{}"))
    with using({"PREFECT_API_URL": f"{address.replace('//', '//ana:w0rd@')}/api"}), pytest.raises(InputError) as raised:
        deployments.require_server()
    assert "Set PREFECT_API_AUTH_STRING" in str(raised.value)
    assert "w0rd" not in str(raised.value)


@pytest.mark.parametrize(
    "make",
    [
        lambda address: SlackWebhook(url=f"{address.replace('http', 'json')}/w0rd"),
        lambda address: CustomWebhookNotificationBlock(name="a", url=address + "/{{key}}", secrets={"key": "w0rd"}),
    ],
)
def test_failed_notification_gives_its_cause_and_no_secret(mock_server, make):
    block = make(mock_server(lambda _: (404, {}, b"")))
    with block.raise_on_failure(), pytest.raises(Exception) as raised:
        block.notify("Version 1")
    assert "404" in (cause := why_not_sent(raised.value, block))
    assert "w0rd" not in cause


def test_blocks_secret_is_hidden_wherever_an_error_quotes_it():
    block = CustomWebhookNotificationBlock(name="a", url="http://127.0.0.1", secrets={"key": "w0rd\n"})
    assert why_not_sent(ValueError("Illegal header: w0rd\n"), block) == "Illegal header: ***"
