from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from sightmill.core import InputError
from sightmill.core.params.schema import ImageParams, ModelParams
from sightmill.networks import catalogue
from sightmill.networks.layers import Convolution, Layers
from sightmill.networks.spec import EMBEDDING, QUERIES
from sightmill.networks.weight_files import fitting
from sightmill.networks.weights import local_file
from sightmill.training.model import load

needs_bfloat16 = pytest.mark.skipif("_bf16" not in Path("/proc/cpuinfo").read_text(), reason="this CPU lacks bfloat16")


def noise(*shape):
    return tf.constant(np.random.default_rng(0).normal(size=shape), tf.float32)


def relative_error(expected, found):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def model(name, trainable="all"):
    return ModelParams(name=name, trainable=trainable, weights="auto", pooling="auto")


def build(params, x, classes):
    network, frozen, trained = catalogue.find(params.name), Layers(training=False), Layers(training=False)
    features = network.frozen(params, frozen, x)
    return features, network.logits(params, trained, features, classes), frozen.weights | trained.weights


def test_dinov2_with_max_pooling_still_has_a_heat_map():
    params, network = ModelParams(name="dinov2_small", trainable="head", pooling="max"), catalogue.find("dinov2_small")
    with tf.Graph().as_default():
        features = network.frozen(params, layers := Layers(training=False), tf.zeros([5, 56, 84, 3]))
        heat = network.heat(layers, network.logits(params, layers, features, 7)[:, 0], 56, 84)
    assert heat.shape == [5, 4, 6]
    assert layers.taps[EMBEDDING].shape.rank == 2


def test_each_class_of_dinov2s_several_labels_head_looks_at_its_own_token():
    tokens, layers = np.eye(3, 768, dtype=np.float32)[None], Layers(training=False)
    weights = {QUERIES: 1000 * np.eye(768, 2), "fc/kernel": np.eye(768, 2) * [7, -9], "fc/bias": np.zeros(2)}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        logits = catalogue.find("dinov2_small").several_labels_head(layers, tf.constant(tokens), 2)
        session.run(tf.compat.v1.global_variables_initializer())
        load(session, layers.weights, weights)
        found, embedding = session.run([logits, layers.taps[EMBEDDING]])
    # The image as a whole is embedded by the class that it shows.
    assert found[0] == pytest.approx([7, -9])
    assert embedding[0, :3] == pytest.approx([1, 0, 0], abs=1e-4)


def test_dinov2_takes_any_size_that_its_patches_divide():
    with tf.Graph().as_default():
        features, logits, _ = build(model("dinov2_small", "head"), tf.zeros([1, 56, 560, 3]), 7)
    assert features.shape[1:] == [1 + 4 * 40, 768]
    assert logits.shape[1:] == [7]
    with pytest.raises(InputError, match=r"multiples of 14.*Set image\.width=294\.$"):
        catalogue.check_size(catalogue.find("dinov2_small"), ImageParams(height=224, width=300))


@pytest.mark.parametrize(
    ("name", "trainable", "shape"),
    [
        ("resnet18", "all", [224, 160, 3]),
        ("resnet18", "last_stage", [14, 10, 256]),
        ("resnet18", "head", [512]),
        pytest.param("efficientnet_b0", "last_stage", [14, 10, 112], marks=pytest.mark.soak),
    ],
)
def test_frozen_part_ends_where_training_begins(name, trainable, shape):
    with tf.Graph().as_default():
        features, logits, _ = build(model(name, trainable), tf.zeros([1, 224, 160, 3]), 7)
    assert features.shape[1:] == shape
    assert logits.shape[1:] == [7]


@needs_bfloat16
@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(1, 1, "same"), (1, 2, "valid"), (3, 1, "same"), (3, 2, "valid")]
)
def test_wide_convolution_has_float32s_gradients_in_bfloat16(size, stride, padding):
    layer, x = Convolution(512, size, stride, padding, use_bias=False, autocast=False), noise(2, 6, 7, 8)
    results = []
    for dtype in (tf.float32, tf.bfloat16):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.cast(layer(tf.cast(x, dtype)), tf.float32)
        results.append([y, *tape.gradient(y, [x, layer.kernel], noise(*y.shape))])
    assert max(map(relative_error, *results)) < 0.01


@needs_bfloat16
def test_batch_norm_folded_in_bfloat16_gives_float32s_output():
    outputs = []
    for dtype in (tf.float32, tf.bfloat16):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            layers = Layers(training=False)
            y = layers.conv("conv", "norm", tf.cast(noise(2, 7, 7, 4), dtype), 8, 3, 2)
            names = sorted(variable.name for variable in layers.weights.values())
            assert names == sorted(f"{name}:0" for name in layers.weights)
            rng = np.random.default_rng(0)
            load(session, layers.weights, {name: rng.uniform(0.1, 3, v.shape) for name, v in layers.weights.items()})
            outputs.append(session.run(tf.cast(y, tf.float32)))
    assert relative_error(*outputs) < 0.01


def test_weights_of_another_network_are_refused():
    with tf.Graph().as_default():
        *_, variables = build(model("cnn"), tf.zeros([1, 16, 16, 3]), 2)
    with pytest.raises(InputError, match="conv1/kernel is missing or has another shape"):
        fitting({"conv1/kernel": np.zeros([7, 7, 3, 64])}, variables)


def test_file_that_is_not_safetensors_is_refused(workspace):
    (workspace.root / "page.safetensors").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match="not a readable"):
        local_file(workspace.root / "page.safetensors")
