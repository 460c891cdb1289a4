"""Pretrained weights that are damaged or hard to fetch. The hub is a mock, and the cache is the test's own."""

import hashlib
import os
import socket
import socketserver
import threading

import numpy as np
import pytest
from huggingface_hub import close_session, constants
from safetensors.numpy import save

from sightmill.core import InputError
from sightmill.networks import catalogue, weights
from sightmill.networks.weight_files import read_start
from sightmill.networks.weights import download, local_file

WEIGHTS, REVISION = save({"conv1.weight": np.ones(64, np.float32)}), "a" * 40


@pytest.fixture
def served(mock_server, monkeypatch, tmp_path):
    """A list whose last item is the file that the hub sends. A status there answers one request for it instead."""
    files, headers = [WEIGHTS], {"X-Repo-Commit": REVISION, "ETag": hashlib.sha256(WEIGHTS).hexdigest()}

    def answer(request):
        if request.command == "GET" and isinstance(files[-1], int):
            return files.pop(), {}, b""
        return 200, headers, WEIGHTS if request.command == "HEAD" else files[-1]

    address = mock_server(answer)
    monkeypatch.setattr(weights, "sleep", lambda _: None)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    return files


@pytest.mark.parametrize("damaged", [b"", WEIGHTS[:-8], WEIGHTS[:-8] + bytes(8)], ids=["empty", "cut", "zeroed"])
def test_damaged_cache_is_fetched_again(served, tmp_path, damaged):
    path = download("net", "owner/net", REVISION)
    assert path.is_relative_to(tmp_path)
    path.resolve().write_bytes(damaged)
    assert download("net", "owner/net", REVISION).read_bytes() == WEIGHTS


def test_servers_passing_fault_is_retried(served):
    served += [502, 503]
    assert download("net", "owner/net", REVISION).read_bytes() == WEIGHTS


@pytest.mark.parametrize("statuses", [[503] * 4, [403]])
def test_fault_that_lasts_or_a_refusal_is_one_error(served, statuses):
    served += statuses
    with pytest.raises(InputError, match=f"Could not download the net weights .*{statuses[0]}"):
        download("net", "owner/net", REVISION)


def test_download_goes_through_a_socks_proxy(served, monkeypatch):
    hub, asked = ("127.0.0.1", int(constants.ENDPOINT.rpartition(":")[2])), []

    class Socks(socketserver.StreamRequestHandler):
        """It passes one request on, and only to the mock."""

        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            asked.append((socket.inet_ntoa((wanted := self.rfile.read(10))[4:8]), int.from_bytes(wanted[8:])))
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(hub) as onward, onward.makefile("rb") as reply:
                onward.sendall(b"".join(iter(self.rfile.readline, b"\r\n")) + b"\r\n")
                self.wfile.write(reply.read())

    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        # The client reads the variable when it is made.
        close_session()
        try:
            assert download("net", "owner/net", REVISION).read_bytes() == WEIGHTS
        finally:
            close_session()
            proxy.shutdown()
    assert set(asked) == {hub}


def test_download_that_arrives_damaged_is_one_error(served):
    served.append(WEIGHTS[:-8] + bytes(8))
    with pytest.raises(InputError, match="arrived damaged"):
        download("net", "owner/net", REVISION)


@pytest.mark.parametrize("damaged", [b"", WEIGHTS[:-8], save({})], ids=["empty", "cut", "no weights"])
def test_users_own_damaged_file_is_named(tmp_path, damaged):
    (path := tmp_path / "own.safetensors").write_bytes(damaged)
    with pytest.raises(InputError, match=r"own\.safetensors is not a readable"):
        local_file(path)


def test_version_without_whole_weights_is_named(tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path} are damaged"):
        read_start(catalogue.find("cnn"), tmp_path, [])
