"""Put a workspace's deployments on a Prefect server."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.sorting import DeploymentSort, FlowRunSort
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectAlreadyExists, PrefectHTTPStatusError
from prefect.logging.handlers import APILogWorker
from prefect.states import Crashed
from ruamel.yaml import YAML, YAMLError

from sightmill.core import InputError, processes, progress, secrets, storage
from sightmill.services.users_prefect import LOGIN_VARIABLE
from sightmill.workspace.layout import Workspace

T = TypeVar("T")


def require_server() -> None:
    with get_client(sync_client=True) as client:
        address = secrets.without_passwords(str(client.api_url)).rstrip("/")
        # The health check needs no credentials, so it cannot show that they are right.
        if (error := client.api_healthcheck()) is None:
            try:
                client.read_flows(limit=1)
            except PrefectHTTPStatusError as refusal:
                error = refusal
        if isinstance(error, PrefectHTTPStatusError) and error.response.status_code in (401, 403):
            raise InputError(
                f"The Prefect server at {address} refuses these credentials, or needs some. "
                f"Set {LOGIN_VARIABLE} to USER:PASSWORD, or PREFECT_API_KEY for Prefect Cloud."
            )
        if error is not None:
            raise InputError(
                f"No Prefect server answers at {address}. Start it, or unset PREFECT_API_URL, which is in the "
                "environment, the workspace's .env or Prefect's active profile."
            )


def flush() -> None:
    """Send the logs and task states that are still queued, before a temporary server stops."""
    APILogWorker.drain_all(timeout=10)
    EventsWorker.drain_all(timeout=10)


def pools(workspace: Workspace) -> list[str]:
    path = workspace.root / "prefect.yaml"
    try:
        return sorted({str(entry["work_pool"]["name"]) for entry in YAML(typ="safe").load(path)["deployments"]})
    except (OSError, YAMLError, KeyError, TypeError):
        raise InputError(
            f"{path} must be YAML that lists deployments, each with a work_pool name. "
            "Correct it, or restore it with `git checkout prefect.yaml`."
        ) from None


def deploy(workspace: Workspace, own_server: bool) -> list[str]:
    """Afresh every time, since a deployment holds the workspace's path. Returns each one's name and schedule."""
    from prefect.workers.process import ProcessWorker

    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        for name in pools(workspace):
            with suppress(ObjectAlreadyExists):
                client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))
        command = ["prefect", "--no-prompt", "deploy", "--all"]
        settings = {"COLUMNS": "1000", "PREFECT_DEPLOYMENTS_CLEAR_SCHEDULES_ON_EMPTY": "true"}
        with processes.start(command, workspace.root, settings) as process:
            output, errors = process.communicate()
        print(output, errors, flush=True)
        if process.returncode:
            cause = (errors.strip() or output.strip()).splitlines()[-3:]
            raise InputError(f"Prefect refuses prefect.yaml: {' '.join(' '.join(cause).split())[:400]}")
        remove_dropped(client, workspace, own_server, re.findall(r"created with id '([\w-]+)'", output))
        return sorted(
            f"{client.read_flow(deployment.flow_id).name}/{deployment.name}"
            + "".join(
                f" (cron {s.schedule.cron})" for s in deployment.schedules if s.active and hasattr(s.schedule, "cron")
            )
            for deployment in _deployments(client)
            if deployment.work_pool_name in pools(workspace)
        )


def remove_dropped(client: SyncPrefectClient, workspace: Workspace, own_server: bool, made: list[str]) -> None:
    """A deployment that was renamed in prefect.yaml, or taken out of it, would otherwise keep its schedule."""
    if not made:
        return
    before = storage.recall(workspace.deployed, list[str], [])
    here = {"prefect.deployments.steps.set_working_directory": {"directory": str(workspace.root)}}
    for deployment in _deployments(client):
        is_dropped = str(deployment.id) in before and str(deployment.id) not in made
        # On a shared server, a copy of a workspace must leave the original's alone.
        if is_dropped and (own_server or here in (deployment.pull_steps or ())):
            client.delete_deployment(deployment.id)
            progress.heading(f"Removed the deployment {deployment.name}, which prefect.yaml no longer lists")
    storage.save(workspace.deployed, made)


def close_abandoned_runs() -> None:
    """On a workspace's own server, as it starts: whatever was under way was killed with the last one."""
    under_way = {"type": {"any_": [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]}}
    with get_client(sync_client=True) as client:
        only, order = FlowRunFilter.model_validate({"state": under_way}), FlowRunSort.ID_DESC
        for run in _every(lambda offset: client.read_flow_runs(flow_run_filter=only, sort=order, offset=offset)):
            client.set_flow_run_state(run.id, Crashed(message="It was killed while it ran."), force=True)


def _deployments(client: SyncPrefectClient) -> list[DeploymentResponse]:
    """Not in the order of their names, which repeat. One that is made meanwhile shifts another onto two pages."""
    found = _every(lambda offset: client.read_deployments(sort=DeploymentSort.CREATED_DESC, offset=offset))
    return list({deployment.id: deployment for deployment in found}.values())


def _every(page: Callable[[int], Sequence[T]]) -> list[T]:
    """A server gives a listing in pages, of a size that it chooses."""
    found = list[T]()
    while more := page(len(found)):
        found += more
    return found
