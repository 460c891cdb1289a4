"""The one way to work through many images: a batch at a time, on this machine's threads or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Protocol, TypeVar

from sightmill.inference import cores

T = TypeVar("T")
R = TypeVar("R")

# Of the files in one batch, and in all that are under way. One file alone may be larger.
_BATCH_BYTES, _MOST_BYTES = 16 << 20, 1 << 30
# Results are taken in order, so a thread needs some batches in hand while an earlier one is slow.
_BATCHES_A_THREAD = 4


class _Place(Protocol):
    threads: int

    def start(self, batch: list[Any]) -> Callable[[], list[Any]]:
        """Returns what waits for the results."""


def apply(
    work: Callable[[list[T]], list[R]], batches: Iterable[list[T]], cluster: str | None, threads: int | None = None
) -> Iterator[list[R]]:
    """What `work` makes of each batch, in order. Only a few batches for each thread are in memory at a time.

    `cluster` is a scheduler's address, or None for `threads` threads here, by default one a core. Its workers share no
    disk with this process, so `work` is pickled, and a batch must hold files' contents and not their paths.
    An empty batch costs nothing, so a cluster is not even asked for unless there is work for it.
    """
    with ExitStack() as stack:
        place: _Place | None = None
        waiting, held = deque[tuple[Callable[[], list[R]], int]](), 0
        for batch in batches:
            if batch and not place:
                place = _there(work, cluster, stack) if cluster else _Here(work, threads or cores.usable(), stack)
            waiting.append((place.start(batch) if place and batch else list, size := sum(map(_bytes, batch))))
            held += size
            while len(waiting) > (_BATCHES_A_THREAD * place.threads if place else 0) or held > _MOST_BYTES:
                results, size = waiting.popleft()
                held -= size
                yield results()
        while waiting:
            yield waiting.popleft()[0]()


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """A batch of large files is smaller."""
    batch, held = list[T](), 0
    for item in items:
        batch.append(item)
        held += _bytes(item)
        if len(batch) == size or held >= _BATCH_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def _bytes(item: object) -> int:
    return len(item) if isinstance(item, bytes) else 0


class _Here:
    """Pillow and TensorFlow let other threads run while they work."""

    def __init__(self, work: Callable[[list[Any]], list[Any]], threads: int, stack: ExitStack) -> None:
        self._work, self.threads, self._pool = work, threads, ThreadPoolExecutor(threads)
        stack.callback(self._pool.shutdown, cancel_futures=True)

    def start(self, batch: list[Any]) -> Callable[[], list[Any]]:
        return self._pool.submit(self._work, batch).result


def _there(work: Callable[[list[Any]], list[Any]], address: str, stack: ExitStack) -> _Place:
    # Imported late: Dask takes a second, and is optional.
    from sightmill.data.cluster import Cluster

    return Cluster(work, address, stack)
