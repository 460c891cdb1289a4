"""The frozen layers' outputs: for each image a file of float16 and its CRC-32, named by the normalised pixels' hash."""

import math
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sightmill.core import storage

# Left free for checkpoints, the export and their copies in DVC and MLflow.
SPARE_BYTES = 2 << 30


@dataclass(frozen=True)
class FeatureCache:
    folder: Path
    # Of one image's features.
    shape: tuple[int, ...]

    @property
    def image_bytes(self) -> int:
        return 2 * math.prod(self.shape)

    def has_room(self, images: int) -> bool:
        self.folder.mkdir(parents=True, exist_ok=True)
        # `prune` keeps the folder that was used last.
        self.folder.touch()
        return not images or images * self.image_bytes + SPARE_BYTES <= shutil.disk_usage(self.folder).free

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def checked(self, name: str) -> np.ndarray | None:
        """One image's features. A file that is damaged is deleted."""
        if not self.has(name):
            return None
        content = memoryview((self.folder / name).read_bytes())
        if content[self.image_bytes :] != _checksum(content[: self.image_bytes]):
            (self.folder / name).unlink(missing_ok=True)
            return None
        return np.frombuffer(content[: self.image_bytes], np.float16).reshape(self.shape)

    def read(self, names: Sequence[str]) -> np.ndarray:
        """For files that have been checked. Each image's features are one read, straight into the batch."""
        batch = np.empty([len(names), *self.shape], np.float16)
        for name, row in zip(names, batch, strict=True):
            with (self.folder / name).open("rb") as file:
                file.readinto(row.data)
        return batch

    def write(self, name: str, features: np.ndarray) -> None:
        storage.write_bytes(self.folder / name, features.tobytes() + _checksum(features.tobytes()), durable=False)


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)
