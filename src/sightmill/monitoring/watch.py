"""Compare what a version has said in service with what it says about its test images."""

from sightmill.core import InputError
from sightmill.core.params import file as params_file
from sightmill.monitoring import drift, served
from sightmill.monitoring.page import Watched
from sightmill.registry import runs
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import trained_store


def compare(workspace: Workspace) -> Watched | None:
    """For the champion, or if it has not answered yet, for the version that answered last. None if none has."""
    window = params_file.load_part(workspace.params, "monitor.").monitor.window
    store = trained_store(workspace)
    versions, champion = store.model_versions(), store.champion()
    # A number can have been another model's, in a store that was replaced or under another registry.name.
    born = {number: version.creation_timestamp / 1000 for number, version in versions.items()}
    if not (
        answers := [row for row in served.read(workspace.served) if row.time >= born.get(row.version, row.time + 1)]
    ):
        return None
    number = champion if champion and any(row.version == champion for row in answers) else answers[-1].version
    if not (baseline := runs.baseline(store, versions[number].run_id)) or not baseline.answers:
        raise InputError(
            f"There is nothing to compare the answers of version {number} with, since an earlier release made it, or "
            "its MLflow run was deleted. Train a new version with `sightmill run`, and serve that."
        )
    history = [row for row in answers if row.version == number]
    recent = [row.said for row in history[-window:]]
    return Watched(
        store.name, number, champion, baseline.answers, history, recent, drift.reasons(baseline.answers, recent)
    )
