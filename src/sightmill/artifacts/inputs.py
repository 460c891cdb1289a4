"""Where a training starts from."""

from dataclasses import dataclass

from sightmill.artifacts.card import PixelStatistics
from sightmill.artifacts.stored import Stored


@dataclass(frozen=True)
class StartingWeights(Stored):
    """It holds no path, so it is the same on every machine."""

    source: str
    identity: str
    # What the weights were trained with. None means that they are measured on the training split.
    pixels: PixelStatistics | None


@dataclass(frozen=True)
class BaseVersion(Stored):
    """The last version that was trained in full, as of when the images with this hash arrived."""

    version: int | None = None
    images: str = ""
