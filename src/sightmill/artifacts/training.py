"""What the train stage starts from, and what it hands on. Reading it needs no TensorFlow."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AliasChoices, Field

from sightmill.artifacts.card import BackboneInfo, PixelStatistics
from sightmill.artifacts.history import History
from sightmill.artifacts.labels import Label
from sightmill.artifacts.stored import Stored


@dataclass(frozen=True)
class Analysis(Stored):
    """What tf.Transform found, stored beside its graph."""

    FILE = "analysis.json"
    # In the order of the model's outputs. That is by frequency, so it changes as images arrive.
    classes: list[str]
    pixels: PixelStatistics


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


CHECKPOINT = "model.ckpt"
# The `logits` for validation images that the model did not learn from, their `labels`, and their `digests` as rows of
# ASCII. After cross-validation they are for every image that it scores, with their `units` of relatives and `folds`.
# `by_share` then has the logits of heads that learned from fewer images, and `learned` from how many.
# Good only, the one logit of each good image is its distance from the bank.
VALIDATION = "validation.safetensors"
# For a sample of each of `train` and `val`: the fields of a `reference.Sample`.
EMBEDDINGS = "embeddings.safetensors"


@dataclass(frozen=True)
class SuspectLabel:
    digest: str
    # The label's probability less the strongest other class's, averaged over the first epochs. With several
    # labels, it is for the class that was believed least, which the alternative adds or takes away.
    margin: float
    alternative: Label


@dataclass(frozen=True)
class Origin:
    """What a later training must know in order to go on from this one."""

    # The fingerprint of the records, and a hash of all else that determines a full training.
    data: str
    recipe: str
    # Content hashes.
    validation: list[str]
    # The version that this one went on from, or None if it was trained in full.
    base: int | None
    # As in the card.
    inherited: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Training(Stored):
    """Stored beside the best checkpoint, and in the export."""

    FILE = "training.json"
    fingerprint: str
    origin: Origin
    # The model params, for the record.
    model: dict[str, Any]
    history: History
    # Format 1 called them doubts.
    suspects: Annotated[list[SuspectLabel], Field(validation_alias=AliasChoices("suspects", "doubts"))]
    backbone: BackboneInfo | None = None
