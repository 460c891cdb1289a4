from dataclasses import replace

import numpy as np
import pytest
from parts import alarms_on

from sightmill.artifacts import KIND, Alarm, ClassChanges
from sightmill.core.params.schema import GateParams
from sightmill.evaluation import alarm_gate, alarm_threshold, alarms, gate

ALARM = Alarm(0.3, 0.1, 0.05, 200)


@pytest.mark.parametrize("images", [10, 19, 160])
@pytest.mark.parametrize("shots", [1, 4])
def test_threshold_gives_the_false_alarms_that_were_asked(images, shots):
    generator, rates = np.random.default_rng(0), []
    new = generator.lognormal(-1, 0.2, 4000)
    for _ in range(300):
        scores = generator.lognormal(-1, 0.2, images).repeat(shots)
        alarm = alarm_threshold.fit(scores, np.arange(images).repeat(shots), 0.05)
        rates.append((new > alarm.threshold).mean())
    assert alarm.images == images
    assert 0.03 < np.mean(rates) < 0.057
    assert ("It takes 19 to promise" in alarm_threshold.describe(alarm)) == (images < 19)


def test_scores_are_only_those_that_can_be_measured():
    assert alarms.scores(alarms_on(20, 1)) == {"false_alarms": 0.05, "defects": 0}
    assert alarms.scores(alarms_on(0, 0, 4, 3)) == {"recall": 0.75, "defects": 4}
    assert alarms.scores(alarms_on(10, 0, 4, 2))["auroc"] == 0.75
    low, high = alarms.bounds(alarms_on(100, 5))["false_alarms"]
    assert (low, high) == pytest.approx((0.016, 0.113), abs=0.003)


def test_a_classifier_is_advised_with_enough_defects_and_something_to_gain():
    assert "data.good_label=null" in alarms.advice(alarms_on(20, 0, 10, 8), 30)
    assert not alarms.advice(alarms_on(20, 0, 10, 8), 29)
    assert not alarms.advice(alarms_on(20, 0, 10, 10), 300)


def decide(new, old=None):
    own = alarm_gate.alone(new, ALARM, GateParams(), [])
    rival = gate.Rival(1, ClassChanges({}, [], [], {}), old, new) if old else None
    return alarm_gate.against(own, rival, None, ALARM.false_alarms, GateParams())


@pytest.mark.parametrize(
    ("new", "old", "outcome", "words"),
    [
        ((100, 5), None, "promoted", "recall is unknown"),
        ((100, 5, 3, 2), None, "promoted", "66.7% of 3 defects"),
        ((100, 5, 3, 0), None, "needs approval", "does not tell defects"),
        ((100, 5, 40, 2), None, "rejected", "does not tell defects"),
        ((100, 30, 40, 40), None, "needs approval", "more false alarms than the 5%"),
        ((100, 5), (100, 5), "needs approval", "recall takes 10 defects"),
        ((100, 5, 100, 90), (100, 1, 100, 90), "promoted", "false alarms are 5.0% against 1.0%"),
        ((100, 5, 100, 88), (100, 5, 100, 90), "needs approval", "may be chance"),
        ((100, 5, 100, 70), (100, 5, 100, 90), "rejected", "recall is 70.0% against 90.0%"),
        ((100, 25, 100, 90), (100, 4, 100, 90), "rejected", "false alarms are 25.0% against 4.0%"),
        ((200, 2, 100, 70), (200, 20, 100, 90), "needs approval", "trades false alarms against recall"),
    ],
)
def test_gate_compares_false_alarms_and_recall(new, old, outcome, words):
    ruling = decide(alarms_on(*new), old and alarms_on(*old))
    assert ruling.outcome == outcome
    assert words in ruling.reason


def test_gate_guards_each_kind_of_defect():
    def kinds(answers):
        return [
            replace(a, cells=((KIND, "dent" if n < 130 else "crack"),)) if n >= 100 else a
            for n, a in enumerate(answers)
        ]

    old = kinds(alarms_on(100, 5, 200, 150))
    # It loses the 30 dents, and gains as many cracks.
    new = [replace(a, predicted="anomaly" if 130 <= n < 280 else "good") if n >= 100 else a for n, a in enumerate(old)]
    ruling = decide(new, old)
    assert ruling.outcome == "rejected"
    assert "kind of defect is dent" in ruling.reason
