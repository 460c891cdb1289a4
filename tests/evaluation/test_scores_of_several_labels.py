"""The decision rule, calibration, metrics and the gate."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from several import noisy_answers
from sklearn.metrics import average_precision_score, f1_score

from sightmill.artifacts import Answer, ClassChanges, Said, Served
from sightmill.core.params.schema import ExportParams, GateParams
from sightmill.evaluation import calibration, comparison, gate, intervals, metrics, task
from sightmill.inference.classifier import SeveralLabels
from sightmill.monitoring import drift, served

MAP, KIND = "mean_average_precision", task.SeveralLabels()


def columns(answers, field):
    return [[name in getattr(answer, field) for name in "abcde"] for answer in answers]


def decide(answers, champion=None, **rules):
    unchanged = ClassChanges({name: name for name in "abcde"}, [], [], {})
    return gate.decide(
        answers, champion and gate.Rival(1, unchanged, champion, answers), None, MAP, GateParams(**rules)
    )


@pytest.mark.parametrize(
    ("probabilities", "label", "labels", "confidence"),
    [
        ([0.9, 0.4, 0.6], "scratch", ["dent", "scratch"], 0.9 * 0.4 * 0.4),
        ([0.1, 0.3, 0.6], "dent", ["dent"], 0.9 * 0.3 * 0.4),
        ([0.1, 0.2, 0.6], "", [], 0.9 * 0.8 * 0.4),
    ],
)
def test_each_class_is_given_from_its_own_threshold(probabilities, label, labels, confidence):
    rule = SeveralLabels(["scratch", "dent", "rust"], {"scratch": 0.5, "dent": 0.3, "rust": 0.7})
    expected = {"label": label, "labels": labels, "confidence": pytest.approx(confidence)}
    assert rule.describe(np.float32(probabilities)) == expected


@pytest.mark.parametrize("digits", [1, 9])
def test_metrics_are_scikit_learns_with_ties_and_without(digits):
    answers = [
        replace(answer, probabilities={name: round(value, digits) for name, value in answer.probabilities.items()})
        for answer in noisy_answers(200, 2, 0)
    ]
    truth, scores = columns(answers, "label"), [list(answer.probabilities.values()) for answer in answers]
    found = metrics.summarise(answers, KIND.metrics)
    assert found[MAP] == pytest.approx(average_precision_score(truth, scores))
    assert found["macro_f1"] == pytest.approx(f1_score(truth, columns(answers, "predicted"), average="macro"))
    assert found["accuracy"] == np.equal(truth, columns(answers, "predicted")).all(1).mean()


def test_images_with_no_class_have_only_the_scores_that_they_allow():
    answers = [Answer("", "", (), predicted, 1, None, {"a": 0.5}) for predicted in ((), (), (), ("a",))]
    assert metrics.summarise(answers, KIND.metrics) == {"accuracy": 0.75, "calibration_error": 0.25, "examples": 4}


def test_guessing_is_what_random_scores_reach():
    scores = [intervals.score(noisy_answers(20, 0, seed), MAP) for seed in range(100, 400)]
    assert intervals.MEASURES[MAP].guessing(noisy_answers(20, 0, 0)) == pytest.approx(np.mean(scores), abs=0.01)


def test_intervals_hold_the_true_score_and_a_perfect_one_is_not_certain():
    population, generator = noisy_answers(5000, 2, 0), np.random.default_rng(0)
    truth, samples = intervals.score(population, MAP), (generator.choice(population, 150) for _ in range(60))
    assert sum(low <= truth <= high for low, high in (intervals.bounds(list(s), MAP) for s in samples)) >= 54
    assert intervals.bounds(noisy_answers(20, 50, 0), MAP) == (pytest.approx(0.83, abs=0.03), 1)


def test_gate_rejects_guessing_a_clear_fall_and_too_few_images():
    assert {decide(noisy_answers(40, 0, seed)).outcome for seed in range(50, 80)} == {"rejected"}
    assert "for guessing at random" in decide(noisy_answers(300, 0, 1)).reason
    assert "too few to rule out luck" in decide(noisy_answers(3, 50, 1, share=0.5)).reason
    good, worse = noisy_answers(300, 3, 1), noisy_answers(300, 2, 2)
    assert [decide(*pair).outcome for pair in ((good,), (good, worse), (worse, good))] == [
        *["promoted"] * 2,
        "rejected",
    ]
    assert decide(good, min_accuracy=0.999).outcome == "rejected"


def test_gate_seldom_rejects_an_equal_model():
    outcomes = [decide(noisy_answers(150, 2, n), noisy_answers(150, 2, 500 + n)).outcome for n in range(20)]
    assert outcomes.count("rejected") <= 1


def test_gate_rejects_a_class_that_is_no_longer_given_though_it_ranks_as_well():
    champion = noisy_answers(300, 4, 1)
    silent = [replace(answer, predicted=tuple(n for n in answer.predicted if n != "c")) for answer in champion]
    assert "its recall of c is 0%" in decide(silent, champion).reason


def test_gate_holds_a_model_that_ranks_as_well_and_raises_false_alarms():
    champion = noisy_answers(300, 6, 1)
    decision = decide(
        [replace(answer, predicted=tuple(sorted({*answer.predicted, "c"}))) for answer in champion], champion
    )
    assert decision.outcome == "needs approval"
    assert decision.reason.startswith("every label is right on")


def test_class_that_goes_with_another_is_not_taken_for_its_new_name():
    before = {"dent": ["1", "2", "3"], "scratch": ["1", "2"], "": ["4"]}
    dropped = comparison.follow_classes(before, {"1": ("dent",), "2": ("dent",), "3": ("dent",), "4": ()}, ["dent"])
    renamed = comparison.follow_classes(
        before, {"1": ("dent", "mark"), "2": ("dent", "mark"), "3": ("dent",)}, ["dent", "mark"]
    )
    assert str(dropped) == "removed scratch"
    assert str(renamed) == "renamed scratch to mark"


def test_two_models_are_compared_on_the_classes_that_both_know():
    old = Answer("", "", ("a", "new"), ("gone", "y"), 1, None, {"x": 0.2, "y": 0.7, "gone": 0.9})
    renamed = KIND.renamed(old, {"x": "a", "y": "a"})
    assert renamed.label == ("a",)
    assert renamed.predicted == ("a",)
    assert renamed.probabilities == {"a": 0.7}
    assert KIND.narrowed(replace(old, predicted=("a",)), {"a"}).right


def test_calibration_undoes_each_class_s_own_distortion():
    generator = np.random.default_rng(0)
    labels = generator.random([6000, 2]) < expit(logits := generator.normal(-1, 3, [6000, 2]))
    lines = calibration.scaling((logits - [1, -1]) / [2, 1], labels.astype(float))
    assert lines == pytest.approx(np.array([[2, 1], [1, -1]]), abs=0.15)


def test_class_with_no_validation_image_keeps_a_usable_threshold_and_a_hard_one_gets_a_lower():
    generator = np.random.default_rng(0)
    labels = (generator.random([200, 3]) < [0.3, 0.3, 0]).astype(float)
    validation = {"logits": generator.normal([10, 1.5, 10] * (labels - 0.5)), "labels": labels}
    fitted = KIND.calibrate(validation, ["easy", "hard", "absent"], ExportParams())
    assert fitted.thresholds == {"easy": 0.5, "hard": pytest.approx(0.36, abs=0.04), "absent": 0.5}
    assert expit(np.dot(fitted.scaling["absent"], [5, 1])) > 0.9


def test_answers_are_recorded_whole_and_drift_names_a_class(tmp_path):
    def said(*labels):
        return [Said(label, 0.9, 0.9, True) for label in labels] * 40

    rows = [Served(1, 1, answer) for answer in said((), ("a", "b"), '["a"]')[:3]]
    served.add(tmp_path / "served.db", rows)
    assert served.read(tmp_path / "served.db") == rows
    tested = said((), ("a",), ("b",), ("a", "b"))
    assert drift.reasons(tested, tested) == {}
    assert "b went from 50% to 100%" in drift.other_mix(tested, said(("b",), ("a", "b")))
