"""Fit the transform graph to the training split."""

from sightmill.core import storage
from sightmill.core.params.schema import Params
from sightmill.core.workspace import Workspace
from sightmill.networks.weights import Start
from sightmill.preprocessing.job import analyse


def run(workspace: Workspace, params: Params) -> None:
    start = storage.load(workspace.start_weights, Start)
    analyse(workspace.records, start.pixels, params.preprocess.beam_options, workspace.transform)
