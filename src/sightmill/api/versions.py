"""The commands that look after versions: `models`, `promote`, `push` and `prune`."""

from typing import TYPE_CHECKING

from sightmill.core import InputError, progress, secrets
from sightmill.core.params import file as params_file
from sightmill.registry import champions, listing, location
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import models, unfinished
from sightmill.workspace.writer import upgrade_if_due, writing

if TYPE_CHECKING:
    from sightmill.workspace.versions.prune import Pruned


def list_versions(workspace: Workspace) -> list[listing.Version]:
    models.require_not_lost(workspace)
    versions = listing.versions(models.open_store(workspace)) if location.store_exists(workspace.store) else []
    unfinished.close(workspace, unfinished.abandoned(workspace), "KILLED")
    return versions


def promote(workspace: Workspace, which: str) -> None:
    upgrade_if_due(workspace)
    store = models.open_store(workspace)
    version, before = models.promote(workspace, store, which)
    if before == int(version.version):
        progress.result(f"Version {before} is the champion already.")
        return
    progress.result(f"Version {version.version} is now the champion" + (f", in place of {before}." if before else "."))
    if version.tags.get("verdict") == "rejected":
        progress.heading(f"The gate had rejected it: {version.tags['reason']}.")
    if champions.last_rollback(store):
        progress.heading("New versions will now wait for your approval, until you promote one.")
    if (best := champions.best(store)) not in (None, int(version.version)):
        progress.heading(f"New versions must also come within gate.margin of version {best}, the best past champion.")


def push(workspace: Workspace) -> None:
    # Imported late, as in `prune`: the other commands have no use for DVC.
    from sightmill.workspace.versions import remote

    with writing(workspace):
        if not (address := remote.address(workspace)):
            raise InputError(
                "The workspace has no default DVC remote. Add one with `dvc remote add --default NAME URL`."
            )
        progress.heading(f"Pushing to {secrets.without_passwords(address)}")
        remote.push(workspace, address, params_file.load(workspace.params).registry.name)


def prune(workspace: Workspace, dry_run: bool) -> "Pruned":
    from sightmill.workspace.versions.prune import prune

    return prune(workspace, params_file.load(workspace.params), dry_run)
