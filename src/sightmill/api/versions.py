"""The commands that look after versions: `models`, `promote`, `push`, `clone` and `prune`."""

from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING

from sightmill.core import progress
from sightmill.core.params import file as params_file
from sightmill.registry import champions, listing, location
from sightmill.workspace import git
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


def push(workspace: Workspace) -> str:
    """Returns how to get the workspace back."""
    # Imported late, as in `prune`: the other commands have no use for DVC.
    from sightmill.workspace.backup import pushing

    with writing(workspace):
        bundle = pushing.push(workspace, params_file.load_part(workspace.params, "registry.name").registry.name)
    lines = [f"All is backed up{', but for the models on the MLflow server' * bool(location.server_uri())}."]
    if not bundle:
        address = str(git.remote_address(workspace.root))
        return f"{lines[0]} To get it back, or to share it: sightmill clone {quote(address)} DIR"
    fetch = (
        "fetch that file, and run `sightmill clone FILE DIR`"
        if "://" in bundle
        else f"run `sightmill clone {quote(bundle)} DIR`"
    )
    lines.append(f"Git has no remote, so its history is in {bundle}. To get the workspace back, {fetch}.")
    return "\n".join([*lines, "To work on it with others, add one with `git remote add origin URL`, and push again."])


def clone(address: str, folder: Path) -> list[listing.Version]:
    from sightmill.workspace.backup import cloning

    return list_versions(cloning.clone(address, folder))


def prune(workspace: Workspace, dry_run: bool) -> "Pruned":
    from sightmill.workspace.versions.prune import prune

    return prune(workspace, params_file.load(workspace.params), dry_run)
