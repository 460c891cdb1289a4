"""`sightmill up`, with its real servers. The longer trials are in test_soak.py."""

import json
import re
import shutil
import time

import httpx
import psutil
import pygit2
import pytest
from playwright.sync_api import expect
from prefect import get_client
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.server.api.server import API_ROUTERS
from reviewing import links, log_in
from running import schedule, up
from starlette.routing import WebSocketRoute
from support import STAGES, command, request, set_params, survivors, verdict
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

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


def check_nothing_is_done_without_the_secret(services, mlflow):
    deployment = services.ask("deployments/name/train/default")["id"]
    alias = f"{mlflow}/api/2.0/mlflow/registered-models/alias"
    champion = {"name": "classifier", "alias": "champion"}
    for auth in (None, ("sightmill", "wrong")):
        with httpx.Client(auth=auth, trust_env=False) as client:
            answers = [
                client.post(f"{services.api}/deployments/{deployment}/create_flow_run", json={}),
                client.post(alias, json=champion | {"version": "1"}),
                client.request("DELETE", alias, json=champion),
                *map(client.get, [mlflow, f"{mlflow}/version", services.api.replace("api", "ui-settings")]),
            ]
        assert {answer.status_code for answer in answers} == {401}
    assert request(services.with_login(alias), champion | {"version": "1"})[0] == 200

    routes = [route.path for router in API_ROUTERS for route in router.routes if isinstance(route, WebSocketRoute)]
    assert "/events/in" in routes
    for route in routes:
        address = services.api.replace("http", "ws") + route.format(work_pool_name="sightmill")
        with pytest.raises(InvalidStatus):
            connect(address, proxy=None).close()
        with connect(address, subprotocols=["prefect"], proxy=None) as socket, pytest.raises(ConnectionClosed):
            socket.send(json.dumps({"type": "auth", "token": "sightmill:wrong"}))
            assert json.loads(socket.recv(60))["type"] == "auth_failure"
            socket.recv(60)


def check_links_open_both_uis(services, page):
    prefect, mlflow = links(services.said)
    log_in(page, prefect)
    page.goto(services.api.replace("api", "deployments"))
    expect(page.get_by_text("nightly").first).to_be_visible(timeout=120_000)
    log_in(page, mlflow)
    expect(page.locator("[role=row] a[href*='/runs/']").first).to_be_visible(timeout=120_000)
    page.goto("about:blank")


def check_secret_is_only_where_its_owner_alone_can_read(services, family):
    secret = services.settings["PREFECT_API_AUTH_STRING"].partition(":")[2]
    assert secret not in services.said + str([member.cmdline() for member in family])
    files = [path for path in services.root.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
    assert {path.name: path.stat().st_mode & 0o777 for path in files} == dict.fromkeys(
        [".env", "up.env", "up.txt"], 0o600
    )
    repository = pygit2.Repository(str(services.root))
    assert all(repository.path_is_ignored(str(path.relative_to(services.root))) for path in files)
    assert not [name for name in repository.odb if secret.encode() in repository[name].read_raw()]


def check_only_dropped_deployments_are_removed(workspace, settings):
    with using(settings), get_client(sync_client=True) as client:
        made = {deployment.name: deployment for deployment in client.read_deployments()}
        assert set(storage.load(workspace.deployed, list[str])) == {str(each.id) for each in made.values()}
        client.create_deployment(
            made["default"].flow_id,
            "by hand",
            entrypoint=made["default"].entrypoint,
            pull_steps=made["default"].pull_steps,
        )
        # A whole page, which comes before the workspace's own by name and by age.
        for number in range(200):
            client.create_deployment(made["default"].flow_id, f"a{number}")
        deployments.remove_dropped(client, workspace, False, [str(made["default"].id)])
        assert {deployment.name for deployment in client.read_deployments(offset=200)} == {"default", "by hand"}


def test_deployments_train_report_and_guard_and_sigterm_stops_everything(
    workspace, images, webhook, empty_store, empty_prefect, proxy, page
):
    empty_prefect(empty_store(workspace))
    schedule(workspace, None)
    set_params(workspace, {"retrain.quiet_seconds": 0, "notify.block": "custom-webhook/alerts"})
    (address, received), before = webhook, workspace.params.read_bytes()
    (workspace.root / ".env").write_text("OWN=1\n")
    with up(workspace, proxy) as services:
        with using(services.settings):
            block = CustomWebhookNotificationBlock(name="test", url=address, json_data={"text": "{{body}}"})
            block.save("alerts", _sync=True)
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
        logged = request(services.with_login(f"{mlflow}/api/2.0/mlflow/runs/get?run_id={run_id}"))[1]["run"]
        assert {"key": "train.epochs", "value": "3"} in logged["data"]["params"]
        assert {"key": "flow_run", "value": run["id"]} in logged["data"]["tags"]
        assert logged["inputs"]["dataset_inputs"][0]["dataset"]["digest"] in workspace.dvc_lock.read_text()
        check_other_sites_are_refused(services.with_login(f"{services.api}/flows/filter"))
        check_other_sites_are_refused(services.with_login(f"{mlflow}/ajax-api/2.0/mlflow/experiments/search"))
        check_nothing_is_done_without_the_secret(services, mlflow)
        check_links_open_both_uis(services, page)

        set_params(workspace, {"train.epochs": 3})
        served.add(workspace.served, [Served(time.time(), 1, Said("red", 0.4, 0.1, False))] * 100)
        state = services.run("retrain/nightly")
        assert state["type"] == "COMPLETED"
        assert state["message"].startswith("Nothing changed")

        script = "from sightmill.flows.train import train; print(train()['run_id'])"
        called = command("python", "-c", script, cwd=workspace.root)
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

        check_only_dropped_deployments_are_removed(workspace, services.settings)

        family = psutil.Process(services.process.pid).children(recursive=True)
        listeners = [c.laddr.ip for member in family for c in member.net_connections() if c.status == "LISTEN"]
        assert set(listeners) == {"127.0.0.1"}
        check_secret_is_only_where_its_owner_alone_can_read(services, family)
        services.process.terminate()
        assert services.process.wait(120) == 0
        assert survivors(family) == []
    assert (workspace.root / ".env").read_text() == "OWN=1\n"
    assert [version.champion for version in listing.versions(open_store(workspace))] == [True]
