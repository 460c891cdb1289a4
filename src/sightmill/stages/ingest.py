"""Bring everything from outside the workspace into it: images, code versions and starting weights."""

from sightmill.core import progress, storage
from sightmill.core.params import file as params_file
from sightmill.core.params.schema import Params
from sightmill.core.workspace import Workspace
from sightmill.data import snapshot
from sightmill.data.sources import readers
from sightmill.data.splits import ledger
from sightmill.networks import weights
from sightmill.stages import code


def run(workspace: Workspace, params: Params) -> None:
    listing = None if readers.snapshot_stands_in(params.data, workspace) else readers.scan(params.data, workspace)
    storage.save(workspace.start_weights, weights.identify(params.model, workspace))

    if listing is None:
        progress.note(
            f"Warning: {workspace.resolve(params.data.path)} does not exist, so the snapshot is used as it is"
        )
    else:
        index, changes = snapshot.update(listing, workspace)
        counts = f"{changes.copied:,} new or changed, {changes.removed:,} removed"
        progress.note(f"{len(index.files):,} files from {index.layout}: {counts}")

    _restore_assignments(workspace)

    # DVC cannot see a default that params.yaml leaves out, so those count as code.
    written = params_file.read(workspace.params)
    implied = {key: value for key, value in params.flat().items() if key not in written}
    for stage in code.stage_names():
        fingerprint = storage.digest(code.fingerprint(stage), implied)
        storage.write_if_changed(workspace.code_fingerprint(stage), fingerprint.encode())
    # A flow names the base later, once it knows that the records have changed.
    storage.save(workspace.ingested_params, {k: v for k, v in params.flat().items() if k != "retrain.base"})


def _restore_assignments(workspace: Workspace) -> None:
    """An experiment's copy may come with no ledger, and `dvc exp apply` or a checkout brings back an older one."""
    if workspace.root != workspace.home:
        latest = Workspace.at(workspace.home).ledger
    elif workspace.ledger.is_file():
        latest = workspace.accepted_ledger
    else:
        return
    if latest.is_file():
        ledger.extend(workspace.ledger, ledger.read(latest) | ledger.read(workspace.ledger))
