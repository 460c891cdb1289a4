"""The frozen layers' outputs: for each image a file of them and its CRC-32, named by the normalised pixels' hash."""

import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sightmill.backbone import formats, neighbours
from sightmill.core import storage

# Left free for checkpoints, the export and their copies in DVC and MLflow.
SPARE_BYTES = 2 << 30
_ALONE = ".unshared"


@dataclass(frozen=True)
class FeatureCache:
    folder: Path
    # Of one image's features.
    shape: tuple[int, ...]
    bits: int = 16

    @cached_property
    def format(self) -> formats.Float16:
        return formats.of(self.shape, self.bits)

    @property
    def image_bytes(self) -> int:
        return self.format.size

    def has_room(self, images: int) -> bool:
        self.folder.mkdir(parents=True, exist_ok=True)
        # `prune` keeps the folder that was used last.
        self.folder.touch()
        neighbours.announce(self.folder.parent)
        return not images or self._fits(images)

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def checked(self, name: str) -> np.ndarray | None:
        return None if (packed := self.packed(name)) is None else self.format.unpack(packed)

    def packed(self, name: str) -> bytes | None:
        """One image's features, from here or else from another workspace. A damaged file here is deleted."""
        if (own := self.folder / name).exists():
            if packed := self._whole(own):
                return packed
            own.unlink(missing_ok=True)
        for theirs in (folder / name for folder in self._neighbours):
            if (packed := self._whole(theirs)) and self._adopt(theirs, packed):
                return packed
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

    def _whole(self, file: Path) -> bytes | None:
        try:
            content = file.read_bytes()
        except OSError:
            return None
        packed = content[: self.image_bytes]
        return packed if content[self.image_bytes :] == _checksum(packed) else None

    def _adopt(self, theirs: Path, packed: bytes) -> bool:
        """As a hard link, which takes no space, or from another disk as a copy."""
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                (self.folder / theirs.name).hardlink_to(theirs)
            except OSError:
                if self._fits(1):
                    self.store(theirs.name, packed)
        return self.has(theirs.name)

    def read(self, names: Sequence[str], rows: formats.Rows = slice(None)) -> np.ndarray:
        """For files that have been checked. Only these `rows` of each are unpacked, straight into the batch."""
        batch = np.empty([len(names), len(np.arange(self.shape[0])[rows]), *self.shape[1:]], self.format.dtype)
        for name, out in zip(names, batch, strict=True):
            self.format.unpack((self.folder / name).read_bytes(), rows, out)
        return batch

    def write(self, name: str, features: np.ndarray) -> None:
        self.store(name, self.format.pack(features))

    def store(self, name: str, packed: bytes) -> None:
        storage.write_bytes(self.folder / name, packed + _checksum(packed), durable=False)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
