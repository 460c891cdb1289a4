import numpy as np
import pytest
import tensorflow as tf

from sightmill.networks import catalogue
from sightmill.networks.layers import Layers
from sightmill.training import folds


def test_units_stay_whole_and_classes_are_even_over_folds_and_over_places():
    units = np.repeat(np.arange(120), [1, 2, 3] * 40)
    labels = (units >= 90).astype(int)
    fold, place = folds.deal(units, labels, 5, 0)
    assert len(set(zip(units, fold, place, strict=True))) == 120
    for label, size in enumerate((180, 60)):
        assert np.bincount(fold[labels == label]) == pytest.approx([size / 5] * 5, abs=1)
        assert (place[labels == label] < 0.25).sum() == pytest.approx(size / 4, abs=2)
    assert not np.array_equal(folds.deal(units, labels, 5, 1)[0], fold)


def test_each_of_dinov2s_heads_side_by_side_is_the_head_that_is_exported():
    network, many, random = catalogue.find("dinov2_small"), Layers(training=False), np.random.default_rng(0)
    tokens = tf.constant(random.normal(size=(4, 9, 768)), tf.float32)
    network.heads(many, tokens, 3, 2)
    for weight in many.weights.values():
        weight.assign(random.uniform(0.1, 0.2, weight.shape))
    for number in range(2):
        network.head(one := Layers(training=False), tokens, 3)
        own = {"fc_query/kernel": np.s_[:, number, None], "fc/kernel": number, "fc/bias": number}
        for name, weight in one.weights.items():
            weight.assign(many.weights[name].numpy()[own.get(name, ...)])
        expected = network.head(one, tokens, 3).numpy()
        assert network.heads(many, tokens, 3, 2)[:, number].numpy() == pytest.approx(expected, rel=1e-3)
