"""What tf.Transform found, stored beside its graph."""

from dataclasses import dataclass
from pathlib import Path

from sightmill.artifacts.card import PixelStatistics
from sightmill.core import storage


@dataclass(frozen=True)
class Analysis:
    # In the order of the model's outputs. That is by frequency, so it changes as images arrive.
    classes: list[str]
    pixels: PixelStatistics

    @staticmethod
    def read(transform: Path) -> "Analysis":
        return storage.load(transform / "analysis.json", Analysis)

    def write(self, transform: Path) -> None:
        storage.save(transform / "analysis.json", self)
