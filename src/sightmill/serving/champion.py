"""The model in service, replaced between requests when another is promoted."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sightmill.core import InputError, background, progress
from sightmill.core.errors import explain
from sightmill.inference.classifier import Classifier
from sightmill.registry.location import CHAMPION
from sightmill.registry.store import Store
from sightmill.serving.decoding import return_freed

_SECONDS_BETWEEN_LOOKS = 2


@dataclass(frozen=True)
class Model:
    version: int
    classifier: Classifier


class Champion:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.serving = self._load(int(store.find(CHAMPION).version))
        # The files of the champion that would not load, as they were then.
        self._damaged: object = None
        self._complaint: str | None = None

    @contextmanager
    def following(self) -> Iterator[Callable[[], Model]]:
        """Yield what gives the one in service."""
        with background.repeating(self.look, _SECONDS_BETWEEN_LOOKS):
            yield lambda: self.serving

    def look(self) -> None:
        """Take up a new champion. One that fails is tried again only when its files have changed."""
        try:
            number = self._store.champion()
            if number is None or number == self.serving.version:
                self._damaged = self._complaint = None
                return
            if (files := (number, _state(self._store.export_of(number)))) == self._damaged:
                return
        # Whatever is wrong with the store or the new model, the one in memory still answers.
        except Exception as error:
            self._complain(error)
            return
        try:
            self.serving, self._damaged, self._complaint = self._load(number), None, None
            progress.aside(f"Now serving version {number}")
        except Exception as error:
            self._damaged = files if isinstance(error, InputError) else None
            self._complain(error)
        # A TensorFlow model, whole or half loaded, is full of cycles.
        gc.collect()
        return_freed()

    def _load(self, number: int) -> Model:
        return Model(number, self._store.load(number))

    def _complain(self, error: Exception) -> None:
        if self._complaint != (complaint := str(explain(error))):
            self._complaint = complaint
            logging.error("Cannot follow the champion", exc_info=error)
            progress.aside(f"Still serving version {self.serving.version}. The champion cannot be read: {complaint}")


def _state(folder: Path) -> dict[Path, tuple[int, int, int]]:
    """It differs after any repair: a restored file may have its old modification time, but not its change time."""
    state = {}
    for path in folder.rglob("*"):
        with suppress(OSError):
            status = path.stat()
            state[path] = (status.st_ino, status.st_size, status.st_ctime_ns)
    return state
