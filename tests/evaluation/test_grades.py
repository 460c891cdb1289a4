import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, mean_absolute_error
from support import answers

from sightmill.artifacts import ClassChanges, Results
from sightmill.core.params.schema import GateParams
from sightmill.evaluation import gate, grades

# Not in alphabetical order.
ORDER = ["none", "slight", "fair", "bad", "awful"]
LABELS = list(range(5)) * 100


def graded(given, labels=LABELS):
    return answers([ORDER[n] for n in labels], [ORDER[n] for n in given])


def missing(every, by):
    """One image in `every` of each grade is off by so many."""
    return graded([(n + by if n + by < 5 else n - by) if i // 5 % every == 0 else n for i, n in enumerate(LABELS)])


def decide(candidate, champion=None, order=ORDER, metric="accuracy"):
    same = ClassChanges(dict(zip(ORDER, ORDER, strict=True)), [], [], {})
    return gate.decide(
        candidate, champion and gate.Rival(1, same, champion, candidate), None, metric, GateParams(), (), order
    )


@pytest.mark.parametrize("present", [[0, 1, 2, 3, 4], [0, 1, 4]], ids=["every grade", "grades with no image"])
def test_scores_are_scikit_learns(present):
    generator = np.random.default_rng(0)
    labels = generator.choice(present, 300)
    given = np.where(generator.random(300) < 0.6, labels, generator.choice(present[1:], 300))
    assert grades.scores(graded(given, labels), ORDER) == pytest.approx(
        {
            "mean_grade_error": mean_absolute_error(labels, given),
            "within_one_grade": np.isin(labels - given, [-1, 0, 1]).mean(),
            "quadratic_kappa": cohen_kappa_score(labels, given, labels=range(5), weights="quadratic"),
        }
    )


def test_one_grade_has_no_kappa_and_no_answer_is_the_furthest():
    assert grades.scores(graded([2, 2], [2, 2]), ORDER) == {"mean_grade_error": 0, "within_one_grade": 1}
    assert [answer.distance(ORDER) for answer in answers(ORDER, [""] * 5)] == [4, 3, 2, 3, 4]


def test_the_worst_mistakes_are_the_furthest_however_unsure():
    given = answers(["none"], ["slight"], 0.99) + answers(["none"], ["awful"], 0.3)
    assert [Results(given, [], [], order=order).mistakes()[0].predicted for order in (ORDER, [])] == ["awful", "slight"]


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_further_mistakes_are_rejected_at_the_same_accuracy(metric):
    near, far = missing(10, by=1), missing(10, by=2)
    assert decide(far, near, [], metric).outcome == "promoted"
    ruling = decide(far, near, ORDER, metric)
    assert ruling.outcome == "rejected"
    assert "mean error is 0.200 grades against 0.100 for version 1" in ruling.reason
    assert ruling.bettered_by == 1
    assert ruling.comparison.grades.low < 0.1 < ruling.comparison.grades.high
    assert "nearer on 0 and further on 50 of 500" in str(ruling.comparison)


def test_more_near_misses_are_promoted_if_better_by_distance():
    near, far = missing(2, by=1), missing(3, by=2)
    assert decide(near, far, []).outcome == "rejected"
    assert decide(near, far).outcome == "promoted"


def test_a_grade_that_is_lost_is_held_for_near_misses_and_rejected_for_far_ones():
    labels = [0, 1, 2] * 150 + [4] * 30
    champion = graded([n + (n < 4 and i % 2) for i, n in enumerate(labels)], labels)
    near, far = (decide(graded([min(n, top) for n in labels], labels), champion) for top in (3, 2))
    assert min(near.comparison.gain, far.comparison.gain) > 0
    assert (near.outcome, far.outcome) == ("needs approval", "rejected")
    assert "mean error on grade awful is 1.00 against 0.00" in near.reason
    assert "within one grade of awful is 0% against 100%" in far.reason


def test_a_first_version_must_be_nearer_than_always_giving_one_grade():
    assert decide(missing(5, by=0)).outcome == "promoted"
    seldom_exact = graded([n if i < 100 else n + 1 if n < 4 else 3 for i, n in enumerate(LABELS)])
    assert [decide(seldom_exact, order=order).outcome for order in ([], ORDER)] == ["rejected", "promoted"]
    extremes = graded([n if n in (0, 4) else 4 * (n < 3) for n in LABELS])
    assert [decide(extremes, order=order).outcome for order in ([], ORDER)] == ["promoted", "rejected"]


@pytest.mark.parametrize(
    ("classes", "order"), [("3 0 1", [0, 1, 2, 3]), ("0 1", []), ("1 2 x", []), ("1 2 300", []), ("01 02 03", [])]
)
def test_only_a_few_small_whole_numbers_look_like_grades(classes, order):
    assert grades.likely_order(classes.split()) == order
