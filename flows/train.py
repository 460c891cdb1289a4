"""The `train` flow: the stages of dvc.yaml, one task each."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.states import Completed, State

from sightmill.tasks.outcome import Reporter
from sightmill.tasks.stage import run_stages, taking_turns
from sightmill.workspace import overrides
from sightmill.workspace.layout import Workspace


@flow(name="train")
def train(workspace: str = ".", params: dict[str, Any] | None = None) -> State[dict[str, Any]]:
    """Train, evaluate and register a model in the workspace. Returns the verdict.

    Args:
        workspace: The workspace's folder. A deployment starts in its own.
        params: Params for this run only, such as {"train.epochs": 3}.
    """
    opened = Workspace.open(Path(workspace))
    with Reporter(opened) as reporter, taking_turns(opened), overrides.applied(opened, params or {}):
        reporter.begin()
        run_stages(opened)
        verdict = reporter.publish()
    return Completed(data=asdict(verdict), message=reporter.headline)
