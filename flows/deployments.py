"""Put a workspace's deployments on a Prefect server."""

from contextlib import suppress

from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectAlreadyExists
from prefect.logging.handlers import APILogWorker
from prefect.states import Crashed
from ruamel.yaml import YAML, YAMLError

from sightmill.core import InputError, processes
from sightmill.core.workspace import Workspace


def require_server() -> None:
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise InputError(
                f"No Prefect server answers at {str(client.api_url).rstrip('/')}. Start it, or unset PREFECT_API_URL."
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


def deploy(workspace: Workspace) -> list[str]:
    """Afresh every time, since a deployment stores the workspace's path. Returns each one's name and schedule."""
    from prefect.workers.process import ProcessWorker

    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        for name in pools(workspace):
            with suppress(ObjectAlreadyExists):
                client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))
        command = ["prefect", "--no-prompt", "deploy", "--all"]
        with processes.start(command, workspace.root, {"COLUMNS": "1000"}) as process:
            output, errors = process.communicate()
        print(output, errors, flush=True)
        if process.returncode:
            cause = (errors.strip() or output.strip()).splitlines()[-3:]
            raise InputError(f"Prefect refuses prefect.yaml: {' '.join(' '.join(cause).split())[:400]}")
        return sorted(
            f"{client.read_flow(deployment.flow_id).name}/{deployment.name}"
            + "".join(
                f" (cron {s.schedule.cron})" for s in deployment.schedules if s.active and hasattr(s.schedule, "cron")
            )
            for deployment in client.read_deployments()
            if deployment.work_pool_name in pools(workspace)
        )


def close_abandoned_runs() -> None:
    """On a workspace's own server, as it starts: whatever was under way was killed with the last one."""
    under_way = {"type": {"any_": [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]}}
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate({"state": under_way})):
            client.set_flow_run_state(run.id, Crashed(message="It was killed while it ran."), force=True)
