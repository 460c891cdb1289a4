"""`sightmill up`, with its real servers. The longer trials are in test_soak.py."""

import json
import re
import shutil
import time

import httpx
import psutil
import pytest
from prefect import get_client
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from running import schedule, up
from support import STAGES, command, request, set_params, survivors, verdict

from sightmill.artifacts import Said, Served
from sightmill.core import storage
from sightmill.monitoring import served
from sightmill.registry import listing
from sightmill.services import deployments
from sightmill.services.servers import using
from sightmill.workspace.versions.models import open_store

pytestmark = pytest.mark.slow


@pytest.fixture
def webhook(mock_server):
    """Its address, and the texts that it has been sent."""
    received = []
    return mock_server(lambda sent: received.append(json.loads(sent.body)["text"]) or (200, {}, b"")), received


def check_other_sites_are_refused(address):
    def status(**headers):
        return httpx.post(
            address, json={"max_results": 1} if "mlflow" in address else {}, headers=headers, trust_env=False
        ).status_code

    assert status() == 200
    assert status(origin="http://other.example") == 403
    assert status(host="other.example") == 403


def check_only_dropped_deployments_are_removed(workspace, api):
    with using({"PREFECT_API_URL": api}), get_client(sync_client=True) as client:
        made = {deployment.name: deployment for deployment in client.read_deployments()}
        assert set(storage.load(workspace.deployed, list[str])) == {str(each.id) for each in made.values()}
        client.create_deployment(
            made["default"].flow_id,
            "by hand",
            entrypoint=made["default"].entrypoint,
            pull_steps=made["default"].pull_steps,
        )
        deployments.remove_dropped(client, workspace, False, [str(made["default"].id)])
        assert {deployment.name for deployment in client.read_deployments()} == {"default", "by hand"}


def test_deployments_train_report_and_guard_and_sigterm_stops_everything(
    workspace, images, webhook, empty_store, empty_prefect, proxy
):
    empty_prefect(empty_store(workspace))
    schedule(workspace, None)
    set_params(workspace, {"retrain.quiet_seconds": 0, "notify.block": "custom-webhook/alerts"})
    (address, received), before = webhook, workspace.params.read_bytes()
    with up(workspace, proxy) as services:
        assert f"export PREFECT_API_URL={services.api}" in services.said
        with using({"PREFECT_API_URL": services.api}):
            CustomWebhookNotificationBlock(name="test", url=address, json_data={"text": "{{body}}"}).save("alerts")
        services.prefect("deployment", "run", "train/default", "-p", 'params={"train.epochs": 3}', "--watch")
        assert workspace.params.read_bytes() == before
        [run], run_id = services.ended_runs(), verdict(workspace)["run_id"]
        assert run["state"]["message"] == "Version 1: promoted"
        assert {task["name"] for task in services.of_run("task_runs", run["id"])} == set(STAGES)
        logs = services.ask("logs/filter", {"logs": {"flow_run_id": {"any_": [run["id"]]}}})
        assert any("train: Kept epoch" in log["message"] and log["task_run_id"] for log in logs)
        assert {log["message"].partition(": ")[0] for log in logs if ": Starting" in log["message"]} == set(STAGES)
        [summary] = services.of_run("artifacts", run["id"])
        mlflow = re.search(rf"\((http://\S+)/#/experiments/\d+/runs/{run_id}\?", summary["data"])[1]
        logged = request(f"{mlflow}/api/2.0/mlflow/runs/get?run_id={run_id}")[1]["run"]
        assert {"key": "train.epochs", "value": "3"} in logged["data"]["params"]
        assert {"key": "flow_run", "value": run["id"]} in logged["data"]["tags"]
        assert logged["inputs"]["dataset_inputs"][0]["dataset"]["digest"] in workspace.dvc_lock.read_text()
        check_other_sites_are_refused(f"{services.api}/flows/filter")
        check_other_sites_are_refused(f"{mlflow}/ajax-api/2.0/mlflow/experiments/search")

        set_params(workspace, {"train.epochs": 3})
        served.add(workspace.served, [Served(time.time(), 1, Said("red", 0.4, 0.1, False))] * 100)
        state = services.run("retrain/nightly")
        assert state["type"] == "COMPLETED"
        assert state["message"].startswith("Nothing changed")

        script = "from sightmill.flows.train import train; print(train()['run_id'])"
        called = command("python", "-c", script, cwd=workspace.root, env={"PREFECT_API_URL": services.api})
        assert run_id in called.stdout

        shutil.rmtree(images / "blue")
        state = services.run("retrain/nightly")
        assert state["type"] == "FAILED"
        assert "class blue has vanished" in state["message"]
        assert [text.split(" (")[0] for text in received] == [
            "Version 1: promoted",
            "Version 1 has drifted in service",
            "The run failed",
        ]
        assert "100% of the images are unlike" in received[1]

        check_only_dropped_deployments_are_removed(workspace, services.api)

        family = psutil.Process(services.process.pid).children(recursive=True)
        listeners = [c.laddr.ip for member in family for c in member.net_connections() if c.status == "LISTEN"]
        assert set(listeners) == {"127.0.0.1"}
        services.process.terminate()
        assert services.process.wait(120) == 0
        assert survivors(family) == []
    assert [version.champion for version in listing.versions(open_store(workspace))] == [True]
