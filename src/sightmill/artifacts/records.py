"""What a folder of TFRecords holds. Reading this needs no TensorFlow."""

from dataclasses import dataclass
from pathlib import Path

from sightmill.core import storage
from sightmill.core.params.schema import ImageParams


@dataclass(frozen=True)
class Summary:
    # A hash of every record, in all splits.
    fingerprint: str
    image: ImageParams
    # Images by split, then by class.
    counts: dict[str, dict[str, int]]
    # Content hashes by class: of the training and validation images, and of the test images.
    seen: dict[str, list[str]]
    tested: dict[str, list[str]]
    # Those of `seen` that are in the validation split.
    validation: list[str]

    @staticmethod
    def read(records: Path) -> "Summary":
        return storage.load(records / "summary.json", Summary)

    def write(self, records: Path) -> None:
        storage.save(records / "summary.json", self)

    def size(self, split: str) -> int:
        return sum(self.counts[split].values())


def shards(records: Path, split: str) -> list[str]:
    return sorted(str(path) for path in records.glob(f"{split}-*.tfrecord"))
