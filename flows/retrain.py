"""The `retrain` flow: bring in new images, and train if anything has changed."""

from contextlib import ExitStack
from pathlib import Path

from prefect import flow
from prefect.states import Completed, State

from sightmill.core import locks
from sightmill.core.params import file as params_file
from sightmill.tasks import upkeep
from sightmill.tasks.outcome import Reporter
from sightmill.tasks.stage import run_stages, taking_turns
from sightmill.workspace.layout import Workspace


@flow(name="retrain")
def retrain(workspace: str = ".") -> State:
    """Look for drift, retrain if the images or params have changed, then push to the DVC remote and prune.

    Args:
        workspace: The workspace's folder. A deployment starts in its own.
    """
    opened = Workspace.open(Path(workspace))
    # One may wait its turn, and will see all that has arrived by then. More would only pile up.
    if locks.is_held(opened.queue_lock):
        return Completed(name="Skipped", message="Another retraining is already waiting for this workspace.")
    with Reporter(opened) as reporter, ExitStack() as turn:
        with locks.hold(opened.queue_lock, lambda: None):
            turn.enter_context(taking_turns(opened))
        params = params_file.load(opened.params)
        reporter.begin()
        # First, so that drift is told even if the retraining fails.
        upkeep.look_for_drift(opened, reporter.notify)
        upkeep.bring_images(opened, params)
        run_stages(opened, after_ingest=lambda: upkeep.check_images(opened, params.retrain.max_removed))
        reporter.publish()
        upkeep.tidy_up(opened, params)
    return Completed(message=reporter.headline)
