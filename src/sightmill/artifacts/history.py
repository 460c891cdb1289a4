"""A training's curves, and the choice of its best epoch."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import hypot
from statistics import fmean
from typing import Annotated

from pydantic import AliasChoices, Field

from sightmill.core.params.schema import Metric

_TIED_IMAGES = 2


@dataclass(frozen=True)
class StepMetrics:
    """Averages over the steps since the last report."""

    step: int
    loss: float
    learning_rate: float
    images_per_second: float
    step_seconds: float


@dataclass(frozen=True)
class Epoch:
    epoch: int
    step: int
    # Good only, this is the good images' mean distance from the bank, and there is no other.
    val_loss: float
    val_accuracy: float | None = None
    # The first is for one label an image, and the second for several.
    val_balanced_accuracy: float | None = None
    val_mean_average_precision: float | None = None

    @property
    def measured(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def scores(self) -> dict[str, float]:
        return {name: value for name, value in self.measured.items() if name.startswith("val_")}

    def score(self, metric: Metric) -> float:
        return self.measured[f"val_{metric}"]


@dataclass(frozen=True)
class CrossValidation:
    folds: int
    # Those that were scored.
    images: int
    score: float
    bounds: tuple[float, float]
    # The score by the number of images learned from: as measured, and as foretold for all of them and twice as many.
    curve: list[tuple[int, float]]
    expected: list[tuple[int, float]]
    # The classes that most need images, each with its images and its recall.
    neediest: list[tuple[str, int, float]]

    @property
    def gain(self) -> float:
        """From twice as many images."""
        return self.expected[1][1] - self.expected[0][1]

    def differs_from(self, score: float, bounds: tuple[float, float]) -> bool:
        """By more than chance explains, from a score on other images with this interval."""
        own, other = (self.bounds[0], bounds[1]) if self.score > score else (self.bounds[1], bounds[0])
        return abs(self.score - score) > hypot(self.score - own, score - other)


@dataclass
class History:
    metric: Metric
    # In the validation split.
    images: int
    epochs: list[Epoch] = field(default_factory=list)
    # Format 1 called them paces.
    steps: Annotated[list[StepMetrics], Field(validation_alias=AliasChoices("steps", "paces"))] = field(
        default_factory=list
    )
    finished: bool = False
    # With this, the epochs are the folds', and the steps are those of the head that then learned from every image.
    cross_validation: CrossValidation | None = None

    @property
    def best(self) -> Epoch:
        """Scores within two images of the highest are a tie, which goes to the latest.

        On a small validation split, a half-trained epoch often leads by an image or two through luck,
        and does worse on new images than one that had the falling learning rate.
        """
        if self.cross_validation or len(self.epochs) == 1:
            return self.epochs[-1]
        least = max(epoch.score(self.metric) for epoch in self.epochs) - _TIED_IMAGES / self.images - 1e-6
        return [epoch for epoch in self.epochs if epoch.score(self.metric) >= least][-1]

    def train_loss(self, epoch: Epoch) -> float | None:
        """The mean over the epoch's steps. None if a crash lost their reports."""
        start = max((other.step for other in self.epochs if other.step < epoch.step), default=0)
        points = [point for point in self.steps if start < point.step <= epoch.step]
        lengths = [after - before for before, after in pairwise([start, *(point.step for point in points)])]
        return fmean([point.loss for point in points], lengths) if points else None

    def has_validated(self, step: int) -> bool:
        return any(epoch.step == step for epoch in self.epochs)

    def has_stalled(self, patience: int | None) -> bool:
        """Neither a higher score, nor the same with a lower loss, has come for this many epochs."""
        if patience is None or not self.epochs:
            return False
        peak = max(self.epochs, key=lambda epoch: (round(epoch.score(self.metric), 6), -epoch.val_loss))
        return self.epochs[-1].epoch - peak.epoch >= patience
