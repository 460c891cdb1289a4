"""The description that travels with an exported model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sightmill.core import storage
from sightmill.core.params.schema import Metric

SAVED_MODEL = "servo"


@dataclass(frozen=True)
class PixelStatistics:
    """For red, green and blue, on a scale of 0 to 1."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]


@dataclass(frozen=True)
class Card:
    # Of the training: its data, params and code.
    fingerprint: str
    # Of all that determines the answers: the weights and the code around them.
    identity: str
    network: str
    metric: Metric
    classes: list[str]
    # The arguments of `normalise`.
    image: dict[str, Any]
    pixels: PixelStatistics
    temperature: float
    # A class that is answered from this probability up, even where another is likelier.
    thresholds: dict[str, float]
    # Content hashes by class. No comparison is fair on those seen, in training or validation.
    seen: dict[str, list[str]]
    tested: dict[str, list[str]]

    @staticmethod
    def read(export: Path) -> "Card":
        return storage.load(export / "card.json", Card)

    def write(self, export: Path) -> None:
        storage.save(export / "card.json", self)
