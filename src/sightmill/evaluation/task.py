"""What each task means to calibration, to scores, and to comparing two models."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, softmax

from sightmill.artifacts import ANOMALY, Alarm, Answer, Card, Label, Task, classes_in
from sightmill.core.params.schema import ExportParams, Metric
from sightmill.evaluation import alarm_threshold, calibration, grades
from sightmill.inference.classifier import OneLabel as Rule

# As the file `VALIDATION` has them.
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Calibrated:
    # For the validation images: the probabilities, and whether each class is in the label.
    probabilities: np.ndarray
    truth: np.ndarray
    # These four are as in a `Card`.
    temperature: float = 1
    scaling: dict[str, tuple[float, float]] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    alarm: Alarm | None = None


class OneLabel:
    # Those that have a confidence interval.
    metrics: tuple[Metric, ...] = ("accuracy", "balanced_accuracy")

    def calibrate(self, validation: Arrays, classes: Sequence[str], wanted: ExportParams) -> Calibrated:
        logits, labels = validation["logits"], validation["labels"]
        temperature = calibration.temperature(logits, labels)
        probabilities = softmax(logits.astype(np.float64) / temperature, axis=1)
        return Calibrated(probabilities, labels[:, None] == range(len(classes)), temperature)

    def answers(self, classes: Sequence[str]) -> list[str]:
        """What a model may answer that has learned these classes."""
        return list(classes)

    def likely_order(self, classes: Collection[str]) -> list[int]:
        """If these classes may be grades."""
        return grades.likely_order(classes)

    def describe_fitting(self, card: Card) -> list[str]:
        """What a run should say of it."""
        return []

    def describe_thresholds(self, thresholds: Mapping[str, float]) -> list[str]:
        return [
            f"{name} reaches its target recall unaided: its threshold, {least:.3g}, changes no answer."
            if least > 0.5
            else f"{name} is answered from a probability of {least:.3g}, even where another class is likelier."
            for name, least in thresholds.items()
        ]

    def kept(self, probabilities: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
        """The probabilities that an `Answer` needs for its scores."""
        return {}

    def is_about(self, label: Label, classes: Collection[str]) -> bool:
        """Whether a model that knows only these classes can be scored on an image with this label."""
        return label in classes

    def narrowed(self, answer: Answer, classes: Collection[str]) -> Answer:
        """For a comparison on these classes alone."""
        return answer

    def renamed(self, answer: Answer, names: Mapping[str, str]) -> Answer:
        """An earlier model's answer, with today's name for each class that remains."""
        return replace(answer, predicted=names.get(str(answer.predicted), ""))

    def either(self, probabilities: Iterable[float]) -> float:
        """The probability of a class that several were merged into."""
        return min(1.0, float(sum(probabilities)))

    def closest_call(self, probabilities: np.ndarray, rule: Rule) -> tuple[float, str]:
        """By how much the answer leads the next likeliest, from 0 to 1, and what that would be."""
        (second, low), (lower, higher) = rule.ranked(probabilities)[1], np.partition(probabilities, -2)[-2:]
        return float(higher - lower), f"could be {second} ({low:.0%})"


class SeveralLabels(OneLabel):
    metrics = ("mean_average_precision", "accuracy")

    def calibrate(self, validation: Arrays, classes: Sequence[str], wanted: ExportParams) -> Calibrated:
        logits, labels = validation["logits"], validation["labels"]
        lines = calibration.scaling(logits, labels)
        probabilities = expit(logits * lines[:, 0] + lines[:, 1])
        return Calibrated(
            probabilities,
            labels > 0,
            scaling={name: (slope, shift) for name, (slope, shift) in zip(classes, lines.tolist(), strict=True)},
            thresholds=dict(zip(classes, map(calibration.balanced_threshold, probabilities.T, labels.T), strict=True)),
        )

    def likely_order(self, classes: Collection[str]) -> list[int]:
        return []

    def describe_thresholds(self, thresholds: Mapping[str, float]) -> list[str]:
        if len(thresholds) == 1:
            return [f"{name} is given from a probability of {least:.3g}." for name, least in thresholds.items()]
        low, high = min(thresholds.values()), max(thresholds.values())
        return [
            f"An image is given every class that reaches its own threshold. These run from {low:.2f} to {high:.2f}."
        ]

    def kept(self, probabilities: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
        return dict(zip(classes, probabilities.tolist(), strict=True))

    def is_about(self, label: Label, classes: Collection[str]) -> bool:
        """Even an image that has none of them shows that they are not given wrongly."""
        return bool(classes)

    def narrowed(self, answer: Answer, classes: Collection[str]) -> Answer:
        label, predicted = (
            tuple(name for name in classes_in(each) if name in classes) for each in (answer.label, answer.predicted)
        )
        return replace(answer, label=label, predicted=predicted)

    def renamed(self, answer: Answer, names: Mapping[str, str]) -> Answer:
        """Of two classes that were merged, the likelier counts."""
        rising = sorted(answer.probabilities.items(), key=lambda pair: pair[1])
        probabilities = {names[name]: probability for name, probability in rising if name in names}
        predicted = tuple(sorted({names[name] for name in classes_in(answer.predicted) if name in names}))
        return self.narrowed(replace(answer, predicted=predicted, probabilities=probabilities), {*names.values()})

    def either(self, probabilities: Iterable[float]) -> float:
        return float(max(probabilities))

    def closest_call(self, probabilities: np.ndarray, rule: Rule) -> tuple[float, str]:
        leads = np.abs(2 * probabilities - 1)
        index = int(leads.argmin())
        return float(leads[index]), f"could be with or without {rule.classes[index]} ({probabilities[index]:.0%})"


class GoodOnly(OneLabel):
    def calibrate(self, validation: Arrays, classes: Sequence[str], wanted: ExportParams) -> Calibrated:
        alarm = alarm_threshold.fit(validation["logits"][:, 0], validation["units"], wanted.false_alarms)
        return Calibrated(np.empty([0, 2]), np.empty([0, 2], bool), alarm=alarm)

    def answers(self, classes: Sequence[str]) -> list[str]:
        return [*classes, ANOMALY]

    def describe_fitting(self, card: Card) -> list[str]:
        return [alarm_threshold.describe(card.alarm)] if card.alarm else []

    def closest_call(self, probabilities: np.ndarray, rule: Rule) -> tuple[float, str]:
        """Every alarm is worth a label: it is a defect, or a good image of a kind that the bank lacks."""
        return max(0.0, float(probabilities[0] - probabilities[1])), f"could be an {ANOMALY}"


def of(task: Task) -> OneLabel:
    return {Task.ONE_LABEL: OneLabel, Task.SEVERAL_LABELS: SeveralLabels, Task.GOOD_ONLY: GoodOnly}[task]()
