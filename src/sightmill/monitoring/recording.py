"""Record answers in the background. A request or a daily job never waits for it, and never fails through it."""

import hashlib
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sightmill.artifacts import Said, Served
from sightmill.core import background, progress, storage
from sightmill.core.errors import explain
from sightmill.core.params import file as params_file
from sightmill.core.params.schema import MonitorParams
from sightmill.inference.normalise import format_of
from sightmill.monitoring import served
from sightmill.workspace.layout import Workspace

_SECONDS_BETWEEN_WRITES = 0.5
# What may wait for a slow disk. More is dropped.
_MOST_ANSWERS, _MOST_BYTES = 20_000, 64 << 20
_SECONDS_TO_FINISH = 5
# Of the cap. Making more room than one image needs spares listing the folder for each.
_AFTER_MAKING_ROOM = 0.9


class Recorder:
    def __init__(self, database: Path, images: Path, settings: MonitorParams) -> None:
        self._database, self._settings = database, settings
        self._kept = Kept(images, settings.max_megabytes * 10**6)
        self._answers, self._files = deque[Served](maxlen=_MOST_ANSWERS), deque[bytes]()
        self._waiting_bytes, self._counting = 0, threading.Lock()
        self._complaint: str | None = None

    def add(self, version: int, said: Said, image: bytes | Path) -> None:
        if self._settings.record:
            self._answers.append(Served(time.time(), version, said))
        if self._settings.keep_images and (said.familiar is False or said.confidence < self._settings.unsure_below):
            with suppress(OSError), self._counting:
                file = image if isinstance(image, bytes) else image.read_bytes()
                if self._waiting_bytes + len(file) <= _MOST_BYTES:
                    self._waiting_bytes += len(file)
                    self._files.append(file)

    @contextmanager
    def running(self) -> Iterator["Recorder"]:
        with background.repeating(self.write, _SECONDS_BETWEEN_WRITES, _SECONDS_TO_FINISH):
            yield self

    def write(self) -> None:
        """What is waiting. If the disk will not take it, it is dropped, and that is said once."""
        answers = [self._answers.popleft() for _ in range(len(self._answers))]
        files = [self._files.popleft() for _ in range(len(self._files))]
        try:
            if answers:
                served.add(self._database, answers)
            for file in files:
                self._kept.add(file)
        except Exception as error:
            if self._complaint != (complaint := str(explain(error))):
                self._complaint = complaint
                logging.error("Cannot record", exc_info=error)
                progress.aside(f"Still answering, but `monitor` and `pick` will miss these answers: {complaint}")
        finally:
            with self._counting:
                self._waiting_bytes -= sum(map(len, files))


def recorder_of(workspace: Workspace) -> Recorder | None:
    settings = params_file.load_part(workspace.params, "monitor.").monitor
    if not storage.can_write_in(workspace.served.parent):
        progress.heading("The workspace is read-only, so no answers are recorded for `monitor`")
        return None
    return Recorder(workspace.served, workspace.kept, settings)


class Kept:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most = folder, most_bytes
        # What may be written before the folder is measured again. Another server may be adding to it too.
        self._allowance = 0

    def add(self, file: bytes) -> None:
        """As it was sent, and named by its hash, so that a client chooses no name here."""
        path = self._folder / f"{hashlib.sha256(file).hexdigest()[:16]}.{format_of(file).lower()}"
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
