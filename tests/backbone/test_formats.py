"""The cache holds what the graph has rounded."""

import numpy as np
import pytest
import tensorflow as tf

from sightmill.artifacts import BackboneInfo
from sightmill.backbone.cache import FeatureCache
from sightmill.backbone.features import rounded
from sightmill.core import storage
from sightmill.core.params.schema import ModelParams


@pytest.fixture
def tokens():
    """The channels differ greatly in size, as a transformer's do, and one is constant."""
    random = np.random.default_rng(0)
    return (random.normal(size=(1, 257, 768)) * np.linspace(0, 3, 768) + random.normal(size=768)).astype(np.float32)


def test_tokens_for_a_head_are_kept_as_the_graph_rounds_them_in_two_fifths_of_the_room(tokens, tmp_path):
    [expected] = rounded(ModelParams(name="dinov2_small", trainable="head"), tf.constant(tokens)).numpy()
    assert (np.abs(expected - tokens[0]) <= np.ptp(tokens[0], axis=0) / 126 + 1e-5).all()
    (cache := FeatureCache(tmp_path, expected.shape, 6)).write("a", expected)
    np.testing.assert_allclose(cache.checked("a"), expected, atol=1e-5, rtol=0)
    assert np.array_equal(cache.read(["a", "a"], rows := np.array([200, 0, 7]))[1], cache.checked("a")[rows])
    assert (tmp_path / "a").stat().st_size < 0.4 * 2 * expected.size


def test_pooled_vectors_and_the_input_of_a_trained_stage_stay_in_float16(tokens):
    for trainable, x in (("head", tokens[:, 0]), ("last_stage", tokens)):
        assert rounded(ModelParams(name="dinov2_small", trainable=trainable), tf.constant(x)).dtype == tf.float16


def test_features_of_an_earlier_release_are_read_as_float16(tmp_path):
    info = storage.parse(b'{"key": "k", "shape": [1, 2], "suffix": ""}', BackboneInfo, "card")
    (tmp_path / "a").write_bytes(bytes.fromhex("003c00c097510158"))
    assert FeatureCache(tmp_path, info.shape, info.bits).checked("a").tolist() == [[1, -2]]
