"""Make a version the champion, in the store, in git and in the workspace's report."""

from dataclasses import replace

from mlflow.entities.model_registry import ModelVersion

from sightmill.artifacts import Verdict
from sightmill.core.workspace import Workspace
from sightmill.registry import champions
from sightmill.registry.store import Store
from sightmill.reports import banner
from sightmill.stages.tags import Tags


def promote(workspace: Workspace, store: Store, which: str) -> tuple[ModelVersion, int | None]:
    """Returns the version, and the champion before."""
    tags = Tags(workspace.root, store.name)
    # So that a repository that cannot be read stops this before anything has changed.
    tags.champion()
    with store.lock:
        version, before = champions.promote(store, which)
        tags.mark_champion(number := int(version.version))
        if verdict := Verdict.recall(workspace.verdict):
            banner.update(workspace.report, replace(verdict, champion=number))
    return version, before
