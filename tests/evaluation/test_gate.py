import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest
from support import answers

from sightmill.artifacts import ClassChanges, Drift, Tally
from sightmill.core.params import file as params_file
from sightmill.evaluation import comparison, gate, intervals

LABELS = ["a", "b"] * 50
UNCHANGED = ClassChanges({"a": "a", "b": "b"}, [], [], {})


def scoring(right, labels=LABELS):
    return answers(labels, labels[:right] + ["wrong"] * (len(labels) - right))


def decide(candidate, champion=None, best=None, metric="accuracy", changes=UNCHANGED, **rules):
    """A rival's answers pair with the first of the candidate's."""
    rivals = [old and gate.Rival(n, changes, old, candidate[: len(old)]) for n, old in ((3, champion), (1, best))]
    params = params_file.check({f"gate.{name}": value for name, value in rules.items()})
    return gate.decide(candidate, *rivals, metric, params.gate)


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_always_guessing_the_commonest_class_is_rejected_however_well_it_scores(metric):
    assert decide(answers(["good"] * 980 + ["bad"] * 20, ["good"] * 1000), metric=metric).outcome == "rejected"


def test_finding_the_rare_class_passes_on_balanced_accuracy_despite_false_alarms():
    candidate = answers(["good"] * 980 + ["bad"] * 20, ["good"] * 950 + ["bad"] * 49 + ["good"])
    assert decide(candidate, metric="balanced_accuracy").outcome == "promoted"
    assert decide(candidate).outcome == "rejected"


def test_a_significant_but_slight_gain_is_not_clear():
    assert "does not clearly beat" in decide(scoring(1300, list("0123456789") * 1000)).reason


@pytest.mark.parametrize(("images", "outcome"), [(4, "rejected"), (6, "promoted")])
def test_a_perfect_score_needs_enough_images_to_rule_out_luck(images, outcome):
    assert decide(scoring(images, LABELS[:images])).outcome == outcome


def test_a_test_split_of_one_class_proves_nothing():
    assert "one class" in decide(scoring(50, ["a"] * 50)).reason


def test_random_answers_seldom_pass():
    generator = np.random.default_rng(0)
    outcomes = [decide(answers(LABELS[:40], generator.choice(["a", "b"], 40).tolist())).outcome for _ in range(200)]
    assert outcomes.count("promoted") <= 14


@pytest.mark.parametrize(
    ("right", "outcome"), [(95, "promoted"), (89, "promoted"), (88, "needs approval"), (84, "rejected")]
)
def test_candidate_may_fall_by_the_margin_and_is_rejected_for_more_than_chance_explains(right, outcome):
    decision = decide(scoring(right), scoring(90))
    assert decision.outcome == outcome
    assert f"{right}.0% against 90.0% for version 3" in decision.reason
    assert len(decision.comparison.fixed) == max(0, right - 90)
    assert len(decision.comparison.broken) == max(0, 90 - right)


def test_new_images_single_out_a_class_only_where_its_share_rose():
    same, risen = (str(Drift(1, {"a": 50, "b": 50}, {"a": 10, "b": count}, None, None)) for count in (11, 30))
    assert same == "21 images since version 1, in much the same mix of classes"
    assert (
        risen
        == "40 images since version 1, in another mix of classes: b is 75% of them, against 50% of the earlier images"
    )


def test_promotions_cannot_drift_downwards():
    assert decide(scoring(89), scoring(90)).bettered_by == 3
    assert decide(scoring(90), scoring(90)).bettered_by is None
    assert decide(scoring(89), scoring(89), best=scoring(90)).bettered_by == 1
    decision = decide(scoring(88), scoring(89), best=scoring(90))
    assert decision.outcome == "needs approval"
    assert "version 1, the best past champion," in decision.reason
    decision = decide(scoring(84), scoring(86), best=scoring(90))
    assert decision.outcome == "rejected"
    assert "version 1, the best past champion," in decision.reason


def test_number_of_images_that_is_said_to_settle_a_fall_does():
    decision = decide(scoring(59, LABELS[:60]), scoring(60, LABELS[:60]))
    assert decision.outcome == "needs approval"
    assert decision.bettered_by is None
    labels = ["a", "b"] * (int(re.search(r"about (\d+) test images would settle", decision.reason)[1]) // 2)
    assert len(labels) < 600
    assert decide(scoring(len(labels) * 59 // 60, labels), scoring(len(labels), labels)).outcome == "rejected"


@pytest.mark.parametrize(("images", "fall"), [(60, 0), (160, 0), (1000, 0), (160, 0.05), (1000, 0.05)])
@pytest.mark.slow
def test_equal_model_is_seldom_rejected_and_a_worse_one_seldom_promoted(images, fall):
    simulate = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/gate_outcomes.py"))["outcomes"]
    shares = simulate(images, fall, trials=200)
    assert shares["promoted" if fall else "rejected"] < 0.05
    assert shares["rejected" if fall else "promoted"] > 0.5


@pytest.mark.parametrize(("candidate", "outcome"), [(70, "needs approval"), (95, "promoted")])
def test_collapse_of_the_champions_own_score_is_held_unless_the_candidate_recovers_it(candidate, outcome):
    rival = gate.Rival(3, UNCHANGED, scoring(70), scoring(candidate), accuracy_then=0.99)
    decision = gate.decide(scoring(candidate), rival, None, "accuracy", params_file.check({}).gate)
    assert decision.outcome == outcome
    assert ("fallen from 99.0% to 70.0%" in decision.reason) == (outcome != "promoted")


def test_every_change_of_classes_is_described():
    changes = ClassChanges({"a": "a", "b": "a", "c": "d", "e": "e"}, ["f"], ["g"], {"e": "a"})
    assert str(changes) == "added f; removed g; merged b into a; renamed c to d; moved most images of e to a"
    assert str(UNCHANGED) == ""


def test_drift_says_how_many_of_the_new_images_were_scored():
    drift = Drift(1, {"a": 50}, {"a": 5, "b": 40}, None, Tally(5, 1, 0.9))
    assert "100% right and 90% sure on 5 of them, in classes it knows" in str(drift)


@pytest.mark.parametrize(("least", "outcome"), [(0.9, "promoted"), (0.91, "rejected")])
def test_minimum_accuracy_holds_for_the_first_model_too(least, outcome):
    assert decide(scoring(90), min_accuracy=least).outcome == outcome


def test_manual_approval_holds_a_good_model_and_still_rejects_a_bad_one():
    assert decide(scoring(95), scoring(90), manual_approval=True).outcome == "needs approval"
    assert decide(scoring(80), scoring(90), manual_approval=True).outcome == "rejected"


@pytest.mark.parametrize(("missed", "outcome"), [(4, "promoted"), (12, "rejected")])
def test_one_class_may_fall_only_as_far_as_chance_explains(missed, outcome):
    labels = ["a"] * 200 + ["b"] * 20
    champion = answers(labels, ["b"] * 30 + labels[30:])
    decision = decide(answers(labels, labels[:-missed] + ["a"] * missed), champion, metric="accuracy", margin=0.5)
    assert decision.outcome == outcome
    assert ("recall of b is 40% against 100%" in decision.reason) == (outcome == "rejected")


@pytest.mark.parametrize(("found", "outcome"), [(7, "promoted"), (6, "rejected")])
def test_new_class_must_reach_its_floor(found, outcome):
    candidate = scoring(100 + found, LABELS + ["c"] * 10)
    changes = ClassChanges(UNCHANGED.kept, ["c"], [], {})
    assert decide(candidate, scoring(100), changes=changes).outcome == outcome


@pytest.mark.parametrize(
    ("changes", "images", "reason"),
    [
        (ClassChanges(UNCHANGED.kept, [], ["c"], {}), 100, "no longer knows c"),
        (ClassChanges(UNCHANGED.kept, ["c"], [], {}), 100, "no test image of the new class c"),
        (ClassChanges(UNCHANGED.kept, [], [], {"a": "b"}), 100, "changed class: a to b"),
        (ClassChanges(UNCHANGED.kept | {"c": "a"}, [], [], {}), 100, "merged: c into a"),
        (UNCHANGED, 49, "only 49 test images"),
    ],
)
def test_what_the_gate_cannot_judge_needs_approval(changes, images, reason):
    decision = decide(scoring(100), scoring(100)[:images], changes=changes)
    assert decision.outcome == "needs approval"
    assert reason in decision.reason


def test_fifty_comparable_images_are_enough():
    assert decide(scoring(100), scoring(100)[:50]).outcome == "promoted"


def test_classes_are_followed_by_their_images():
    before = {"kept": "ab", "renamed": "cde", "gone": "fg", "merged": "hi", "swapped": "jk"}
    labels = dict.fromkeys("abhijk", "kept") | dict.fromkeys("cd", "new name") | {"x": "swapped", "y": "added"}
    assert comparison.follow_classes(before, labels, sorted(set(labels.values()))) == ClassChanges(
        kept={"kept": "kept", "merged": "kept", "renamed": "new name", "swapped": "swapped"},
        added=["added"],
        removed=["gone"],
        relabelled={"swapped": "kept"},
    )


@pytest.mark.parametrize("right", [0, 83, 100])
def test_interval_is_clopper_and_pearsons(right):
    assert intervals.bounds(scoring(right), "accuracy") == pytest.approx(
        binomtest(right, 100).proportion_ci(), abs=0.003
    )


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_paired_interval_holds_the_true_difference_95_times_in_100(metric):
    generator, labels, held = np.random.default_rng(0), np.array(["a"] * 150 + ["b"] * 50), 0
    for _ in range(400):
        hardness = generator.random(200)
        # The old model misses 10%. The new one misses 4% of those same images, and 2% of others.
        old, new = hardness > 0.1, (hardness > 0.04) & (hardness < 0.98)
        pair = (answers(labels.tolist(), np.where(right, labels, "wrong").tolist()) for right in (old, new))
        low, high = intervals.paired_bounds(*pair, metric)
        held += low <= 0.04 <= high
    assert 0.92 <= held / 400 <= 0.985
