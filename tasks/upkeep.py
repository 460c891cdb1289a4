"""What a scheduled run does around the stages."""

from collections.abc import Callable
from typing import Any

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.states import State

from sightmill.core import InputError, storage
from sightmill.core.errors import explain
from sightmill.core.params.schema import Params
from sightmill.tasks.outcome import as_text
from sightmill.workspace import arrivals, dvc_internals
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import remote


def _unless_bad_input(task: Any, task_run: Any, state: State) -> bool:
    return not isinstance(state.result(raise_on_failure=False), InputError)


step = task(cache_policy=NO_CACHE)
transfer = task(
    cache_policy=NO_CACHE, retries=3, retry_delay_seconds=[5, 30, 120], retry_condition_fn=_unless_bad_input
)
wait_for_images = step(arrivals.wait_until_quiet).with_options(name="wait_for_images")
check_source = step(arrivals.check_source).with_options(name="check_source")
check_images = step(arrivals.check_snapshot).with_options(name="check_images")
pull = transfer(remote.pull)


def bring_images(workspace: Workspace, params: Params) -> None:
    arrivals.remember_start(workspace)
    if file := remote.tracking_file(workspace, params.data):
        pull(workspace, file)
    else:
        wait_for_images(workspace, params, get_run_logger().info)
    check_source(workspace, params)


def tidy_up(workspace: Workspace, params: Params) -> None:
    """A remote that is down must not let the disk fill, so pruning follows whatever becomes of the push."""
    try:
        if dvc_internals.default_remote(workspace.root):
            push(workspace, params.registry.name)
    finally:
        prune(workspace, params)


@transfer
def push(workspace: Workspace, name: str) -> None:
    from sightmill.workspace.backup import pushing

    pushing.push(workspace, name)


@step
def prune(workspace: Workspace, params: Params) -> None:
    from sightmill.workspace.versions import prune as pruning

    try:
        get_run_logger().info("Freed %s", pruning.prune(workspace, params))
    except InputError as error:
        get_run_logger().warning("%s", error)


@task(name="monitor", cache_policy=NO_CACHE)
def look_for_drift(workspace: Workspace, notify: Callable[[str, str], bool]) -> None:
    """Each kind of drift is notified once, until it has gone or the version changes. It never stops a retraining."""
    if not workspace.served.is_file():
        return
    from sightmill.monitoring import watch

    try:
        if not (watched := watch.compare(workspace)):
            return
        watch.write_page(workspace.monitor_report, watched)
    except Exception as error:
        get_run_logger().warning("Could not look for drift: %s", explain(error))
        return
    reasons, subject = list(watched.reasons.values()), f"Version {watched.version} has drifted in service"
    get_run_logger().info(
        "Version %s in service. %s. %s", watched.version, watched.headline, " ".join([*reasons, watched.mix or ""])
    )
    if reasons:
        create_markdown_artifact(
            "\n".join([f"## {subject}\n", *(f"- {as_text(r)}" for r in reasons)]), "drift", subject
        )
    found = {f"{watched.version} {kind}" for kind in watched.reasons}
    body = "\n".join([*reasons, f"The plots are in {workspace.monitor_report}"])
    if found <= storage.recall(workspace.told, set[str], set()) or notify(subject, body):
        storage.save(workspace.told, sorted(found))
