import numpy as np
import pytest
import tensorflow as tf
from support import make_workspace, read_json, run_stages, write_classes
from test_networks import build, model, photos

from sightmill.artifacts import Card
from sightmill.networks import catalogue
from sightmill.networks.weight_files import read_timm
from sightmill.training.model import load
from sightmill.workspace import weights

pytestmark = pytest.mark.slow
NAME = "efficientnet_b0"


def test_port_gives_timms_logits(shared, workspace):
    arrays = read_timm(weights.locate(workspace, model(NAME)))
    arrays = {name.replace(catalogue.find(NAME).file_head, "fc"): array for name, array in arrays.items()}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        _, logits, variables = build(model(NAME), photos(shared), 1000)
        load(session, variables, arrays)
        difference = np.abs(session.run(logits) - np.load(shared("timm-logits.npz"))[NAME]).max()
    print(f"{NAME}: largest difference {difference:.1e}")
    assert difference < 1e-3


@pytest.mark.soak
def test_preset_tunes_the_layers_after_the_last_large_maps(tmp_path, empty_store):
    settings = {"model.name": NAME, "image.height": 64, "image.width": 96, "train.batch_size": 8, "train.epochs": 4}
    workspace = empty_store(make_workspace(tmp_path / "ws", write_classes(tmp_path / "images", 30), settings))
    run_stages(workspace, last="evaluate")
    assert tuple(Card.read(workspace.export).backbone.shape) == (4, 6, 112)
    assert read_json(workspace.metrics)["accuracy"] > 0.9
