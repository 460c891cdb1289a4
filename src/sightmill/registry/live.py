"""Log to MLflow while training runs. It is best-effort: `register` fills any gaps from the history."""

import logging
import time
import traceback
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from threading import Thread

from mlflow.entities import Run

from sightmill.artifacts import Epoch, StepMetrics
from sightmill.core import progress, secrets
from sightmill.registry import location, runs
from sightmill.registry.store import Store

_SECONDS_FOR_SERVER = 5
_LATER = "MLflow cannot be written to now; the training will be logged when it is registered"


class LiveRun:
    """It writes in the background, so that training never waits for a busy disk or a slow server."""

    def __init__(self, open_store: Callable[[], Store], begin: Callable[[Store], Run]) -> None:
        self._run_id: str | None = None
        self._writes: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._writes.put(lambda: self._begin(open_store(), begin))
        self._abandoned = False
        # A daemon, since a process must be able to end while a request hangs.
        self._writer = Thread(target=self._work, daemon=True)
        self._writer.start()

    def log(self, record: StepMetrics | Epoch) -> None:
        self._writes.put(partial(self._write, record, time.time()))

    def _write(self, record: StepMetrics | Epoch, moment: float) -> None:
        if self._run_id:
            runs.log_records(self._store, self._run_id, [record], moment)

    def close(self) -> None:
        self._writes.put(None)
        self._writer.join(_SECONDS_FOR_SERVER if location.server_uri() else None)
        if self._writer.is_alive():
            self._abandoned = True
            progress.note(_LATER)

    def _begin(self, store: Store, begin: Callable[[Store], Run]) -> None:
        # A finished run is the record of an earlier, identical training.
        if (run := begin(store).info).status != "FINISHED":
            self._store, self._run_id = store, run.run_id

    def _work(self) -> None:
        try:
            while (write := self._writes.get()) and not self._abandoned:
                write()
        except Exception:
            logging.error("Live logging failed\n%s", secrets.without_passwords(traceback.format_exc()))
            if not self._abandoned:
                progress.note(_LATER)
