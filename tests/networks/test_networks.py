from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from sightmill.core import InputError
from sightmill.core.params.schema import ImageParams, ModelParams
from sightmill.networks import catalogue
from sightmill.networks.layers import Convolution, Layers
from sightmill.networks.spec import EMBEDDING, QUERIES
from sightmill.networks.weight_files import fitting, read_start, read_timm
from sightmill.networks.weights import local_file
from sightmill.training.model import load
from sightmill.workspace import weights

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


def photos(shared):
    pixels = np.load(shared("timm-logits.npz"))["pixels"]
    return tf.constant((pixels / 255 - weights.IMAGENET.mean) / weights.IMAGENET.deviation, tf.float32)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet50", "resnet18"])
def test_port_gives_timms_logits(shared, workspace, name):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        _, logits, variables = build(model(name), photos(shared), 1000)
        load(session, variables, read_timm(weights.locate(workspace, model(name))))
        difference = np.abs(session.run(logits) - np.load(shared("timm-logits.npz"))[name]).max()
    print(f"{name}: largest difference {difference:.1e}")
    assert difference < 1e-3


@pytest.mark.slow
def test_dinov2_gives_the_tokens_of_transformers(shared, workspace):
    params, layers = model("dinov2_small", "head"), Layers(training=False)
    network = catalogue.find(params.name)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tokens = network.frozen(params, layers, photos(shared))
        load(session, layers.weights, read_start(network, weights.locate(workspace, params), []))
        difference = np.abs(session.run(tokens)[:, ::16] - np.load(shared("dinov2-tokens.npz"))["tokens"]).max()
    print(f"dinov2_small: largest difference {difference:.1e}")
    assert difference < 1e-3


@pytest.mark.parametrize(
    ("name", "pooling", "grid"),
    [
        ("dinov2_small", "auto", [4, 6]),
        ("dinov2_small", "max", [4, 6]),
        ("resnet18", "auto", [2, 3]),
        ("cnn", "auto", [14, 21]),
    ],
)
def test_network_has_an_embedding_and_a_heat_map(name, pooling, grid):
    params, network = ModelParams(name=name, trainable="head", pooling=pooling), catalogue.find(name)
    with tf.Graph().as_default():
        features = network.frozen(params, layers := Layers(training=False), tf.zeros([5, 56, 84, 3]))
        heat = network.heat(layers, network.logits(params, layers, features, 7)[:, 0], 56, 84)
    assert heat.shape == [5, *grid]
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
    ("trainable", "shape"), [("all", [224, 160, 3]), ("last_stage", [14, 10, 256]), ("head", [512])]
)
def test_frozen_part_ends_where_training_begins(trainable, shape):
    with tf.Graph().as_default():
        features, logits, _ = build(model("resnet18", trainable), tf.zeros([1, 224, 160, 3]), 7)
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
