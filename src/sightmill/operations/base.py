"""Name, in params.yaml, the version that a retraining may go on from. No stage may look that up for itself."""

from sightmill.artifacts.verdict import Verdict
from sightmill.core import lockfile, storage
from sightmill.core.params import file as params_file
from sightmill.core.workspace import Workspace


def name_base(workspace: Workspace) -> None:
    """Call it just before `train`. With the same records it changes nothing, so that the stage stays up to date."""
    retrain = params_file.load(workspace.params).retrain
    if retrain.warm_start and workspace.verdict.is_file() and lockfile.is_newer(workspace, "outputs/records", "train"):
        last = storage.load(workspace.verdict, Verdict)
        if base := last.base or last.version:
            params_file.write(workspace.params, {"retrain.base": base})
