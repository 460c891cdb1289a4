"""Behind a SOCKS proxy, and with a crowded Prefect server that a profile names."""

import hashlib
import select
import socket
import socketserver
import threading
from contextlib import suppress

import numpy as np
import pytest
import safetensors.numpy
from running import schedule, up
from support import command, make_workspace, wait_for

pytestmark = pytest.mark.soak

# On loopback, but not one of the addresses that bypass a proxy. Only the proxy can reach anything there.
FAR = "127.0.0.2"


@pytest.fixture
def socks():
    """Its variables, and the hosts that it has been asked for. It forwards only FAR, to that port of 127.0.0.1."""
    asked = []

    class Handler(socketserver.BaseRequestHandler):
        def take(self, count):
            return self.request.recv(count, socket.MSG_WAITALL)

        def handle(self):
            self.take(self.take(2)[1])
            self.request.sendall(b"\5\0")
            asked.append(
                socket.inet_ntoa(self.take(4)) if self.take(4)[3] == 1 else self.take(self.take(1)[0]).decode()
            )
            port = int.from_bytes(self.take(2))
            if asked[-1] == FAR:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as onward:
                    self.request.sendall(b"\5\0\0\1" + bytes(6))
                    other = {self.request: onward, onward: self.request}
                    while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                        other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        others = dict.fromkeys(["no_proxy", "http_proxy", "https_proxy", "NO_PROXY", "HTTP_PROXY", "HTTPS_PROXY"], "")
        yield others | {"ALL_PROXY": f"socks5://127.0.0.1:{server.server_address[1]}"}, asked
        server.shutdown()


def test_weights_are_downloaded_through_it(socks, mock_server, tmp_path):
    (env, asked), content = socks, safetensors.numpy.save({"a": np.ones(3)})
    headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()}"', "X-Repo-Commit": "a" * 40}
    hub = mock_server(lambda _: (200, headers, content)).replace("127.0.0.1", FAR)
    script = "from sightmill.networks.weights import download; download('a', 'a/b', 'a' * 40)"
    command("python", "-c", script, env=env | {"HF_ENDPOINT": hub, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"})
    assert set(asked) == {FAR}


def test_own_servers_bypass_it_and_a_profiles_server_is_reached_through_it(socks, workspace, images, tmp_path):
    env, asked = socks
    assert "temporary" in command("sightmill", "run", cwd=workspace.root, env=env).stderr
    schedule(workspace, None)
    team_login = {"PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://{FAR}", "PREFECT_SERVER_API_AUTH_STRING": "ana:w0rd"}
    with up(workspace, env | team_login) as team:
        assert "temporary" not in command("sightmill", "run", "-w", workspace.root, cwd=tmp_path, env=env).stderr
        [run] = team.ended_runs()[-1:]
        wait_for(lambda: team.of_run("task_runs", run["id"]), team.process, 1)
        assert team.ask("logs/filter", {"logs": {"flow_run_id": {"any_": [run["id"]]}}})
        assert asked == []

        flow = team.ask("flows/", {"name": "other"})["id"]
        for number in range(250):
            team.ask("deployments/", {"name": f"a{number}", "flow_id": flow})
        (tmp_path / "profiles.toml").write_text(
            f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{team.api.replace("127.0.0.1", FAR)}"\n'
            'PREFECT_API_AUTH_STRING = "ana:w0rd"\n'
        )
        env |= {"PREFECT_HOME": str(tmp_path)}
        second = make_workspace(tmp_path / "second", images)
        schedule(second, None)
        (path := second.root / "prefect.yaml").write_text(path.read_text().replace("name: ", "name: second-"))
        with up(second, env) as services:
            assert "retrain/second-nightly, train/second-default" in services.said
            assert team.run("train/second-default")["message"] == "Version 1: promoted"
        before = len(team.ended_runs())
        command("sightmill", "run", cwd=second.root, env=env)
        runs = team.ended_runs()
        assert len(runs) == before + 1
        wait_for(lambda: team.of_run("task_runs", runs[-1]["id"]), team.process, 1)
    assert set(asked) == {FAR}
    assert not second.prefect.exists()
