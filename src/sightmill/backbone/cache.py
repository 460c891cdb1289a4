"""The frozen layers' outputs: for each image a file of float16 and its CRC-32, named by the normalised pixels' hash."""

import math
import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sightmill.backbone import neighbours
from sightmill.core import storage

# Left free for checkpoints, the export and their copies in DVC and MLflow.
SPARE_BYTES = 2 << 30
_ALONE = ".unshared"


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
        neighbours.announce(self.folder.parent)
        return not images or self._fits(images)

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def checked(self, name: str) -> np.ndarray | None:
        """One image's features, from here or else from another workspace. A damaged file here is deleted."""
        if (own := self.folder / name).exists():
            if (features := self._whole(own)) is not None:
                return features
            own.unlink(missing_ok=True)
        for theirs in (folder / name for folder in self._neighbours):
            if (features := self._whole(theirs)) is not None and self._adopt(theirs, features):
                return features
        return None

    def discard(self) -> None:
        """For features that are wrong. Other workspaces may have the same ones, so none is taken from them again."""
        shutil.rmtree(self.folder)
        storage.write_bytes(self.folder / _ALONE, b"")

    @cached_property
    def _neighbours(self) -> list[Path]:
        folders = (other / self.folder.name for other in neighbours.others(self.folder.parent))
        return [] if self.has(_ALONE) else [folder for folder in folders if folder.is_dir()]

    def _fits(self, images: int) -> bool:
        return images * self.image_bytes + SPARE_BYTES <= shutil.disk_usage(self.folder).free

    def _whole(self, file: Path) -> np.ndarray | None:
        try:
            content = memoryview(file.read_bytes())
        except OSError:
            return None
        if content[self.image_bytes :] != _checksum(content[: self.image_bytes]):
            return None
        return np.frombuffer(content[: self.image_bytes], np.float16).reshape(self.shape)

    def _adopt(self, theirs: Path, features: np.ndarray) -> bool:
        """As a hard link, which takes no space, or from another disk as a copy."""
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                (self.folder / theirs.name).hardlink_to(theirs)
            except OSError:
                if self._fits(1):
                    self.write(theirs.name, features)
        return self.has(theirs.name)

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
