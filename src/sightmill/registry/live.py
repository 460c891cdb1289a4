"""Log to MLflow while training runs. It is best-effort: `register` fills any gaps from the history."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from mlflow.entities import Run

from sightmill.artifacts import Epoch, StepMetrics
from sightmill.core import progress
from sightmill.registry import runs
from sightmill.registry.store import Store


class LiveRun:
    """It writes in the background, so that training never waits for a busy disk or a slow server."""

    def __init__(self, open_store: Callable[[], Store], begin: Callable[[Store], Run]) -> None:
        self._run_id: str | None = None
        self._writer = ThreadPoolExecutor(1)
        self._writer.submit(self._attempt, lambda: self._begin(open_store(), begin))

    def log(self, record: StepMetrics | Epoch) -> None:
        self._writer.submit(self._attempt, partial(self._write, record, time.time()))

    def _write(self, record: StepMetrics | Epoch, moment: float) -> None:
        if self._run_id:
            runs.log_records(self._store, self._run_id, [record], moment)

    def close(self) -> None:
        self._writer.shutdown()

    def _begin(self, store: Store, begin: Callable[[Store], Run]) -> None:
        # A finished run is the record of an earlier, identical training.
        if (run := begin(store).info).status != "FINISHED":
            self._store, self._run_id = store, run.run_id

    def _attempt(self, write: Callable[[], object]) -> None:
        try:
            write()
        except Exception:
            logging.exception("Live logging failed")
            progress.note("MLflow cannot be written to now; training goes on, and is logged at the end")
            self._run_id = None
