"""Record a server's answers in the background. A request never waits for it, and never fails through it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sightmill.artifacts import Said, Served
from sightmill.core import progress
from sightmill.core.errors import explain
from sightmill.core.params.schema import MonitorParams
from sightmill.data import served
from sightmill.web.kept import Kept

_SECONDS_BETWEEN_WRITES = 0.5
# What may wait for a slow disk. More is dropped.
_MOST_ANSWERS, _MOST_BYTES = 20_000, 64 << 20
_SECONDS_TO_FINISH = 5


class Recorder:
    def __init__(self, database: Path, images: Path, settings: MonitorParams) -> None:
        self._database, self._settings = database, settings
        self._kept = Kept(images, settings.max_megabytes * 10**6)
        self._answers, self._files = deque[Served](maxlen=_MOST_ANSWERS), deque[bytes]()
        self._waiting_bytes, self._counting = 0, threading.Lock()
        self._complaint: str | None = None

    def add(self, version: int, said: Said, file: bytes) -> None:
        if self._settings.record:
            self._answers.append(Served(time.time(), version, said))
        if self._settings.keep_images and (said.familiar is False or said.confidence < self._settings.unsure_below):
            with self._counting:
                if self._waiting_bytes + len(file) <= _MOST_BYTES:
                    self._waiting_bytes += len(file)
                    self._files.append(file)

    @contextmanager
    def running(self) -> Iterator["Recorder"]:
        def work() -> None:
            while not stop.wait(_SECONDS_BETWEEN_WRITES):
                self.write()
            self.write()

        stop = threading.Event()
        (writer := threading.Thread(target=work, daemon=True)).start()
        try:
            yield self
        finally:
            stop.set()
            writer.join(_SECONDS_TO_FINISH)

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
                progress.heading(f"Still serving, but `monitor` and `pick` will miss these answers: {complaint}")
        with self._counting:
            self._waiting_bytes -= sum(map(len, files))
