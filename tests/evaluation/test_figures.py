from dataclasses import replace

import pytest
from support import answers

from sightmill.artifacts import Drift
from sightmill.evaluation import intervals, metrics


def test_class_with_no_images_is_not_in_macro_f1():
    given = answers(["a"] * 10 + ["b"] * 10, ["c"] + ["a"] * 9 + ["b"] * 10)
    assert metrics.summarise(given, ["accuracy"])["macro_f1"] == pytest.approx((18 / 19 + 1) / 2)


def test_shots_of_one_object_narrow_no_interval():
    old, new = (answers("a" * 20, "a" * right + "b" * (20 - right)) for right in (18, 14))
    shots = [[replace(answer, unit=answer.digest) for answer in side for _ in range(10)] for side in (old, new)]
    assert intervals.bounds(shots[0], "accuracy") == pytest.approx(intervals.bounds(old, "accuracy"))
    assert intervals.paired_bounds(*shots, "accuracy") == pytest.approx(
        intervals.paired_bounds(old, new, "accuracy"), abs=0.03
    )
    [result] = metrics.by_class(old)
    assert (result.recall_low, result.recall_high) == pytest.approx((0.683, 0.988), abs=0.01)


@pytest.mark.parametrize(
    ("new", "words"), [(range(30, 51), "21 new classes"), (range(22), "another mix"), (range(30), "much the same mix")]
)
def test_many_small_changes_in_the_mix_add_up(new, words):
    assert words in str(Drift(1, {str(n): 10 for n in range(30)}, {str(n): 3 for n in new}, None, None))
