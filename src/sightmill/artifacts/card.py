"""The descriptions that travel with an exported model."""

from array import array
from dataclasses import dataclass, field
from typing import Any, Literal

from sightmill.artifacts.labels import ByClass, StoredTask, Task
from sightmill.artifacts.stored import Stored
from sightmill.core.params.schema import Metric

SAVED_MODEL = "servo"
# Where layers are frozen, a second SavedModel holds the rest, and takes the tensor of this name in the first.
HEAD_MODEL, FEATURES = "head", "features"
# Tensors that are in no signature. For each image: a grid of what each place adds to the answer,
# and the content hashes of the nearest training images with their cosines.
EXPLAINING = ("heat", "nearest", "cosines")
# Nor is this one: for each image, the vector that the last layer classifies.
EMBEDDED = "embedded"
ModelFormat = Literal["onnx", "tflite", "savedmodel"]


@dataclass(frozen=True)
class PixelStatistics:
    """For red, green and blue, on a scale of 0 to 1."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    def in_float32(self) -> "PixelStatistics":
        """As tf.Transform gives them back. They are part of the features' name in the cache."""
        return PixelStatistics(tuple(array("f", self.mean)), tuple(array("f", self.deviation)))


@dataclass(frozen=True)
class BackboneInfo:
    """The frozen layers, as the feature cache knows them."""

    # A hash of their operations in float32, their weights and the pixel statistics. It names the cache's folder.
    key: str
    # Of one image's features.
    shape: tuple[int, ...]
    # Marks the files that training made in bfloat16. Test scores never use those.
    suffix: str
    # Of each value. Tokens for a head have 6; all others, and all of earlier releases, are float16.
    bits: int = 16


@dataclass(frozen=True)
class Alarm:
    """How a model of good images alone decides."""

    # The distance above which an image is an anomaly. `anomaly_score` is in units of this.
    threshold: float
    # In the logarithm of that score, how far it takes for the odds of an anomaly to rise by a factor of e.
    softness: float
    # What was asked, and how many independent good images the threshold is from.
    false_alarms: float
    images: int


@dataclass(frozen=True)
class Card(Stored):
    FILE = "card.json"
    # Of the version: its training, the export params and the export's code.
    fingerprint: str
    # Of all that determines the probabilities: the weights and the code around them.
    identity: str
    network: str
    metric: Metric
    classes: list[str]
    # The arguments of `normalise`.
    image: dict[str, Any]
    pixels: PixelStatistics
    temperature: float
    # A class that is answered from this probability up, even where another is likelier. With several labels, each.
    thresholds: dict[str, float]
    # No comparison is fair on the images that were seen, in training or validation.
    seen: ByClass
    # Format 1 alone. Test images can change under a model, so they are now kept with its MLflow run.
    tested: dict[str, list[str]] = field(default_factory=dict)
    backbone: BackboneInfo | None = None
    # The least familiarity of an image that is `familiar`. Models of earlier releases measure none.
    familiar_from: float | None = None
    task: StoredTask = Task.ONE_LABEL
    # With several labels an image, in place of a temperature: the slope and the shift of each class's logit.
    scaling: dict[str, tuple[float, float]] = field(default_factory=dict)
    # The content hashes, beyond `seen`, that were learned by the version whose weights it started from.
    inherited: list[str] = field(default_factory=list)
    # The least brightness and contrast of a familiar image. The model in HEAD_MODEL sees no pixels, and ignores them.
    dullest: tuple[float, float] | None = None
    # With export.max_error: that, the least confidence that needs no review, and a sentence on how it was found.
    max_error: float | None = None
    review_below: float | None = None
    promise: str = ""
    # Good only. The classes are then the good label and ANOMALY.
    alarm: Alarm | None = None

    @property
    def good_label(self) -> str | None:
        return self.classes[0] if self.alarm else None

    @property
    def learned(self) -> set[str]:
        """The content hashes of `seen`."""
        return set().union(*self.seen.values())

    @property
    def exposed_to(self) -> set[str]:
        """All that has shaped its weights."""
        return self.learned.union(self.inherited)


@dataclass(frozen=True)
class Exported(Stored):
    FILE = "export.json"
    # Of the registered model.
    name: str
    version: int
    model_format: ModelFormat
    int8: bool
    # All that was written, so that nothing else is ever replaced.
    files: list[str]
    # Their hashes, so that none is replaced once it has been edited. Earlier releases kept none.
    digests: dict[str, str] = field(default_factory=dict)
