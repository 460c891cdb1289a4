"""What tf.Transform found, stored beside its graph."""

from dataclasses import dataclass

from sightmill.artifacts.card import PixelStatistics
from sightmill.artifacts.stored import Stored


@dataclass(frozen=True)
class Analysis(Stored):
    FILE = "analysis.json"
    # In the order of the model's outputs. That is by frequency, so it changes as images arrive.
    classes: list[str]
    pixels: PixelStatistics
