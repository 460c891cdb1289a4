"""What the TFRecords hold. Test images are kept apart, so that a change to them trains nothing."""

import difflib
import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sightmill.artifacts.labels import ByClass, StoredTask, Task
from sightmill.artifacts.stored import Stored
from sightmill.core import InputError
from sightmill.core.params.schema import ExportParams

# Between the classes in a record's label. No class's name has a control character.
SEPARATOR = "\t"


@dataclass(frozen=True)
class Summary(Stored):
    FILE = "summary.json"
    # A hash of every training and validation record.
    fingerprint: str
    # The arguments of `normalise`.
    image: dict[str, Any]
    # Images by split, then by class.
    counts: dict[str, dict[str, int]]
    seen: ByClass
    # Those of `seen` that are in the validation split.
    validation: list[str]
    task: StoredTask
    # Images by split. One with several labels is in `counts` once for each.
    sizes: dict[str, int]
    # Of `seen`: the sets that must share a fold, none in two, and those that were picked.
    relatives: list[list[str]] = field(default_factory=list)
    picked: list[str] = field(default_factory=list)

    @property
    def units(self) -> dict[str, str]:
        """For each image that has relatives, the first of them."""
        return {digest: digests[0] for digests in self.relatives for digest in digests}

    def require_fitting(self, export: ExportParams) -> None:
        """That these images can give what the export params ask for."""
        name = export.recall_class
        if self.task is Task.GOOD_ONLY and (name or export.max_error):
            raise InputError(
                f"export.{'recall_class' if name else 'max_error'} needs mistakes to fit on, and this model learns "
                "from good images alone. Set it to null, and use export.false_alarms."
            )
        if name is not None and name not in self.counts["train"]:
            nearest = difflib.get_close_matches(name, self.counts["train"], n=1, cutoff=0)[0]
            raise InputError(
                f"export.recall_class is {name}, and no training image has that label. Did you mean {nearest}?"
            )
        if name is not None and name not in self.counts["val"]:
            raise InputError(
                f"export.recall_class is {name}, which has no validation image to fit on. Add images of it."
            )


def features(*names: str) -> dict[str, Any]:
    """What to parse these fields of a record with.

    `image` is the normalised PNG, and `key` its hash, which names it in caches of model outputs. `digest` is the
    hash of the user's file, and `label` its classes, joined by SEPARATOR.
    """
    import tensorflow as tf

    return {name: tf.io.FixedLenFeature([], tf.string) for name in names}


def shards(records: Path, split: str = "*") -> list[str]:
    return sorted(str(path) for path in records.glob(f"{split}-*.tfrecord"))


def key_of(png: bytes) -> str:
    """The name of a normalised image in caches of model outputs."""
    return hashlib.sha256(png).hexdigest()
