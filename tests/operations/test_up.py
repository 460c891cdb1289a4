"""`sightmill up`, with its real servers. The longer trials are in test_soak.py."""

import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from running import schedule, up
from support import STAGES, command, request, set_params, survivors, verdict, versions

pytestmark = pytest.mark.slow

SAVE_BLOCK = """
import sys
from prefect.blocks.notifications import CustomWebhookNotificationBlock as Block
Block(name="test", url=sys.argv[1], json_data={"text": "{{body}}"}).save("alerts")
"""


@pytest.fixture
def webhook():
    """Its address, and the texts that it has been sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_deployments_train_report_and_guard_and_sigterm_stops_everything(workspace, images, webhook, warm, empty_store):
    empty_store(workspace)
    schedule(workspace, None)
    set_params(workspace, {"retrain.quiet_seconds": 0, "notify.block": "custom-webhook/alerts"})
    (address, received), before = webhook, workspace.params.read_bytes()
    with up(workspace, warm) as services:
        assert f"export PREFECT_API_URL={services.api}" in services.said
        command("python", "-c", SAVE_BLOCK, address, env={"PREFECT_API_URL": services.api})
        services.prefect("deployment", "run", "train/default", "-p", 'params={"train.epochs": 3}', "--watch")
        assert workspace.params.read_bytes() == before
        [run], run_id = services.ended_runs(), verdict(workspace)["run_id"]
        assert run["state"]["message"] == "Version 1: promoted"
        assert {task["name"] for task in services.of_run("task_runs", run["id"])} == set(STAGES)
        logs = services.ask("logs/filter", {"logs": {"flow_run_id": {"any_": [run["id"]]}}})
        assert any("Kept epoch" in log["message"] and log["task_run_id"] for log in logs)
        [summary] = services.of_run("artifacts", run["id"])
        mlflow = re.search(rf"\((http://\S+)/#/experiments/\d+/runs/{run_id}\?", summary["data"])[1]
        logged = request(f"{mlflow}/api/2.0/mlflow/runs/get?run_id={run_id}")[1]["run"]
        assert {"key": "train.epochs", "value": "3"} in logged["data"]["params"]
        assert {"key": "flow_run", "value": run["id"]} in logged["data"]["tags"]
        assert logged["inputs"]["dataset_inputs"][0]["dataset"]["digest"] in workspace.dvc_lock.read_text()

        set_params(workspace, {"train.epochs": 3})
        state = services.run("retrain/nightly")
        assert (state["type"], state["message"][:15]) == ("COMPLETED", "Nothing changed")

        script = "from sightmill.flows.train import train; print(train()['run_id'])"
        assert (
            run_id
            in command("python", "-c", script, cwd=workspace.root, env=warm | {"PREFECT_API_URL": services.api}).stdout
        )

        shutil.rmtree(images / "blue")
        state = services.run("retrain/nightly")
        assert (state["type"], "class blue has vanished" in state["message"]) == ("FAILED", True)
        assert [text.split(" (")[0] for text in received] == ["Version 1: promoted", "The run failed"]

        family = psutil.Process(services.process.pid).children(recursive=True)
        listeners = [c.laddr.ip for member in family for c in member.net_connections() if c.status == "LISTEN"]
        assert set(listeners) == {"127.0.0.1"}
        services.process.terminate()
        assert services.process.wait(120) == 0
        assert survivors(family) == []
    assert [version["champion"] for version in versions(workspace.root)] == [True]
