"""The hand-over from `evaluate` to `register`. Unlike the CSV files, it holds every name exactly."""

from dataclasses import dataclass, field

from sightmill.artifacts.stored import Stored

MISTAKES_PICTURED = 16


@dataclass(frozen=True, slots=True)
class Answer:
    """What a model said about a labelled image."""

    path: str
    digest: str
    label: str
    # By name, since two models number their classes differently. Empty if the model cannot read the image.
    predicted: str
    confidence: float
    familiarity: float | None = None

    @property
    def right(self) -> bool:
        return self.predicted == self.label


@dataclass(frozen=True)
class ClassResult:
    name: str
    images: int
    precision: float
    recall: float
    f1: float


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
    classes: list[ClassResult]
    # Those that a confusion matrix shows.
    matrix_classes: list[str]
    # For the mistakes that a report pictures, by path.
    explanations: dict[str, Explanation] = field(default_factory=dict)

    def mistakes(self) -> list[Answer]:
        """The most confident first."""
        return sorted((answer for answer in self.answers if not answer.right), key=lambda answer: -answer.confidence)
