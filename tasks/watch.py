"""A scheduled run's look at the model in service."""

from collections.abc import Callable

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from sightmill.core import storage
from sightmill.core.errors import explain
from sightmill.core.workspace import Workspace
from sightmill.tasks.outcome import as_text


@task(name="monitor", cache_policy=NO_CACHE)
def look_for_drift(workspace: Workspace, notify: Callable[[str, str], bool]) -> None:
    """Each kind of drift is notified once, until it has gone or the version changes. It never stops a retraining."""
    if not workspace.served.is_file():
        return
    from sightmill.operations.monitor import compare
    from sightmill.reports import monitor_report

    try:
        if not (watched := compare(workspace)):
            return
        monitor_report.write(workspace.monitor_report, watched)
    except Exception as error:
        get_run_logger().warning("Could not look for drift: %s", explain(error))
        return
    reasons, subject = list(watched.reasons.values()), f"Version {watched.version} has drifted in service"
    get_run_logger().info("Version %s in service. %s. %s", watched.version, watched.headline, " ".join(reasons))
    if reasons:
        create_markdown_artifact(
            "\n".join([f"## {subject}\n", *(f"- {as_text(r)}" for r in reasons)]), "drift", subject
        )
    found = {f"{watched.version} {kind}" for kind in watched.reasons}
    body = "\n".join([*reasons, f"The plots are in {workspace.monitor_report}"])
    if found <= storage.recall(workspace.told, set[str], set()) or notify(subject, body):
        storage.save(workspace.told, sorted(found))
