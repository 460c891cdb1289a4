"""The unsure and unfamiliar images that a server keeps for labelling, under a cap. The oldest make way."""

import hashlib
import io
from contextlib import suppress
from pathlib import Path

from PIL import Image

from sightmill.core import storage
from sightmill.inference.normalise import FORMATS

# Of the cap. Making more room than one image needs spares listing the folder for each.
_AFTER_MAKING_ROOM = 0.9


class Kept:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most = folder, most_bytes
        # What may be written before the folder is measured again. Another server may be adding to it too.
        self._allowance = 0

    def add(self, file: bytes) -> None:
        """As it was sent, and named by its hash, so that a client chooses no name here."""
        with Image.open(io.BytesIO(file), formats=FORMATS) as image:
            path = self._folder / f"{hashlib.sha256(file).hexdigest()[:16]}.{str(image.format).lower()}"
        if path.exists() or len(file) > self._most:
            return
        if len(file) > self._allowance:
            self._make_room(len(file))
        storage.write_bytes(path, file, durable=False)
        self._allowance -= len(file)

    def _make_room(self, needed: int) -> None:
        files = []
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                files.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
        used, spare = sum(size for _, size, _ in files), max(needed, round((1 - _AFTER_MAKING_ROOM) * self._most))
        for _, size, path in sorted(files):
            if used + spare <= self._most:
                break
            path.unlink(missing_ok=True)
            used -= size
        self._allowance = spare
