"""Fit the transform graph to the training split."""

from sightmill.artifacts import StartingWeights
from sightmill.core.params.schema import Params
from sightmill.preprocessing.job import analyse
from sightmill.workspace.layout import Workspace


def run(workspace: Workspace, params: Params) -> None:
    start = StartingWeights.read(workspace.start_weights)
    analyse(workspace.records, start.pixels, params.preprocess.beam_options, workspace.transform)
