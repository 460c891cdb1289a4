"""The hand-over from `evaluate` to `register`. Unlike the CSV files, it holds every name exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sightmill.artifacts.dataset import Cells, as_given
from sightmill.artifacts.labels import ANOMALY, Label, classes_in
from sightmill.artifacts.stored import Stored

MISTAKES_PICTURED = 16


@dataclass(frozen=True, slots=True)
class Answer:
    """What a model said about a labelled image."""

    path: str
    digest: str
    label: Label
    # By name, since two models number their classes differently. "" if the model cannot read the image.
    predicted: Label
    confidence: float
    familiarity: float | None = None
    # By class. They are kept only with several labels an image, where the score depends on how they rank.
    probabilities: dict[str, float] = field(default_factory=dict)
    # Whether it needs a person. None unless the model has export.max_error.
    review: bool | None = None
    # As in its `Example`.
    cells: Cells = ()
    unit: str = ""
    # Good only. Above 1 it is an anomaly.
    anomaly_score: float | None = None

    @property
    def name(self) -> str:
        return as_given(self.path)

    @property
    def right(self) -> bool:
        return self.predicted == self.label

    def grades(self, order: Sequence[str]) -> tuple[int, int]:
        """The places of the label and the answer. An answer that is no grade counts as the furthest one."""
        label, last = order.index(self.label), len(order) - 1
        return label, order.index(self.predicted) if self.predicted in order else 0 if 2 * label > last else last

    def distance(self, order: Sequence[str]) -> int:
        """In grades. With no order, every mistake is as far as any other."""
        if not order:
            return int(not self.right)
        label, predicted = self.grades(order)
        return abs(label - predicted)

    def about(self, name: str) -> "Answer":
        """For one of the image's classes. It is right if that class was found, whatever else was said."""
        if self.label == name:
            return self
        return replace(self, label=name, predicted=name if name in classes_in(self.predicted) else "")


@dataclass(frozen=True)
class ClassResult:
    name: str
    images: int
    precision: float
    recall: float
    f1: float
    # The 95% interval of the recall.
    recall_low: float = field(default=0, kw_only=True)
    recall_high: float = field(default=1, kw_only=True)


@dataclass(frozen=True)
class LabelResult(ClassResult):
    """With several labels an image."""

    average_precision: float


@dataclass(frozen=True)
class SliceResult:
    column: str
    value: str
    examples: int
    accuracy: float
    low: float
    high: float


@dataclass(frozen=True)
class Explanation:
    # A grid over the whole image, of how much each place adds to the answer. The most is 255.
    heat: list[list[int]]
    # The training images that are most like it, nearest first: the cosine, by content hash.
    nearest: dict[str, float]


@dataclass(frozen=True)
class Results(Stored):
    answers: list[Answer]
    # Worst first.
    classes: Sequence[LabelResult | ClassResult]
    # Those that a confusion matrix shows.
    matrix_classes: list[str]
    # For the mistakes that a report pictures, by path.
    explanations: dict[str, Explanation] = field(default_factory=dict)
    # Worst first.
    slices: list[SliceResult] = field(default_factory=list)
    # What else to try, if anything.
    advice: str = ""
    # As in `Examples`.
    order: list[str] = field(default_factory=list)

    def mistakes(self) -> list[Answer]:
        """The worst first: the furthest, and of those the most confident."""
        wrong = (answer for answer in self.answers if not answer.right)
        return sorted(wrong, key=lambda answer: (-answer.distance(self.order), -answer.confidence))

    def to_picture(self) -> list[Answer]:
        """The worst mistakes. Misses and false alarms share the room."""
        mistakes = self.mistakes()
        if all(answer.anomaly_score is None for answer in mistakes):
            return mistakes[:MISTAKES_PICTURED]
        sides = ([a for a in mistakes if (a.label == ANOMALY) == is_miss] for is_miss in (True, False))
        return [answer for side in sides for answer in side[: MISTAKES_PICTURED // 2]]
