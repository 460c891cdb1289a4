import numpy as np
import pytest

from sightmill.evaluation import learning


def found(right, units=None):
    """`right` has, for each share of the images, the share of each of two classes that is answered rightly."""
    labels, places = np.arange(400) % 2, np.arange(400) * 7 % 400 / 400
    answers = np.array([np.where(places < np.take(shares, labels), labels, 1 - labels) for shares in right])
    logits = np.eye(2)[answers.T]
    arrays = {"logits": logits[:, -1], "by_share": logits, "labels": labels, "learned": np.array([80, 160, 320])}
    return learning.summarise(arrays | {"units": np.arange(400) // (units or 1)}, 5, ["good", "dent"], "accuracy")


def test_power_law_is_carried_on_and_the_class_that_gains_is_named():
    summary = found([(1, 0.2), (1, 0.6), (1, 0.8)])
    assert summary.curve == [(80, 0.6), (160, 0.8), (320, 0.9)]
    assert summary.expected == [(400, pytest.approx(0.92, abs=0.002)), (800, pytest.approx(0.96, abs=0.002))]
    assert summary.neediest == [("dent", 200, pytest.approx(0.8))]


@pytest.mark.parametrize("right", [[(0.8, 0.8)] * 3, [(0.9, 0.9), (0.8, 0.8), (0.7, 0.7)], [(1, 1)] * 3])
def test_flat_or_falling_curve_promises_nothing(right):
    assert found(right).gain == pytest.approx(0)
    assert found(right).neediest == []


def test_interval_is_wider_for_images_that_are_related():
    alone, related = (found([(0.8, 0.8)] * 3, units).bounds for units in (1, 9))
    assert alone == pytest.approx((0.757, 0.838), abs=0.003)
    assert related[1] - related[0] > 2.5 * (alone[1] - alone[0])


@pytest.mark.parametrize(("score", "differs"), [(0.7, True), (0.76, False), (0.84, False), (0.9, True)])
def test_test_score_differs_only_beyond_chance(score, differs):
    assert found([(0.8, 0.8)] * 3).differs_from(score, (score - 0.04, score + 0.04)) == differs
