"""Hand batches to a Dask cluster. Dask chooses the worker, and gives a lost worker's batches to another."""

import pickle
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from typing import Any

from sightmill.core import Failure, InputError
from sightmill.core.errors import cause_of, some
from sightmill.data import visiting

try:
    import dask
    from dask import distributed
except ImportError:
    raise InputError(
        "A cluster needs Dask. Install Sightmill as sightmill[cluster], or set runtime.cluster=null."
    ) from None

_SECONDS_BETWEEN_COUNTS = 2


class Cluster:
    def __init__(self, work: Callable[[list[Any]], list[Any]], address: str, stack: ExitStack) -> None:
        self._address, self._name, self._numbers = address, f"sightmill-{uuid.uuid4().hex}", count()
        self._patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        try:
            with warnings.catch_warnings(action="ignore"):
                self._client = distributed.Client(address, set_as_default=False)
        # A wrong address, port or certificate each has its own kind of error.
        except Exception as error:
            cause = cause_of(error.__cause__ or error).rpartition(">: ")[2]
            raise InputError(
                f"Cannot reach a Dask scheduler at {address} ({cause}). Start one with `dask scheduler`. To work on "
                "this machine, set runtime.cluster=null, and give no --cluster."
            ) from error
        stack.callback(self._client.close)
        with self._explaining():
            self._count_threads()
            self._require_the_same_code()
            self._job, packed = visiting.pack(work)
            # As a task and not scattered: the scheduler then keeps it, so it outlasts any worker. Dask warns of that.
            with warnings.catch_warnings(action="ignore"):
                self._work = self._client.submit(bytes, packed, key=f"work-{self._name}")

    def start(self, batch: list[Any]) -> Callable[[], list[Any]]:
        # Dask would look through a list for tasks. With one name, they go to whichever worker is free.
        key, packed = (self._name, next(self._numbers)), pickle.dumps(batch)
        with self._explaining(), warnings.catch_warnings(action="ignore"):
            return partial(self._results, self._client.submit(visiting.run, self._job, self._work, packed, key=key))

    def _results(self, future: distributed.Future) -> list[Any]:
        with self._explaining():
            while True:
                if time.monotonic() - self._counted > _SECONDS_BETWEEN_COUNTS:
                    self._count_threads()
                try:
                    return pickle.loads(future.result(self._patience))
                except TimeoutError:
                    if future.status == "error":
                        raise

    def _count_threads(self) -> None:
        """Workers come and go. With none, Dask would wait for ever."""
        deadline = time.monotonic() + self._patience
        while not (threads := sum(self._client.nthreads().values())):
            if time.monotonic() > deadline:
                raise Failure(
                    f"The Dask scheduler at {self._address} has had no workers for {self._patience:g} seconds. "
                    f"Start some with `dask worker {self._address}`, and run again; finished work is reused."
                )
            time.sleep(0.1)
        self.threads, self._counted = threads, time.monotonic()

    def _require_the_same_code(self) -> None:
        """Before any work is sent. Each batch checks again, for the workers that join later."""
        found = self._client.run(visiting.versions, on_error="return")
        if lacking := sorted(worker for worker, theirs in found.items() if isinstance(theirs, ImportError)):
            raise InputError(f"The Dask worker {some(lacking)} lacks this Sightmill. Install it there, and restart it.")
        for worker, theirs in sorted(found.items()):
            if isinstance(theirs, dict):
                visiting.require_same(visiting.versions(), theirs, worker)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Failure:
            raise
        except distributed.KilledWorker as error:
            raise Failure(
                f"Several Dask workers at {self._address} died on the same images, perhaps for want of memory. "
                "Give each more, or fewer threads, and run again; finished work is reused."
            ) from error
        except Exception as error:
            raise Failure(
                f"The Dask cluster at {self._address} failed ({type(error).__name__}: {cause_of(error)}). See the "
                "logs of its scheduler and workers, and run again; finished work is reused."
            ) from error
