"""Memory that threads share, by saying beforehand how much they will use."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_WORTH_RETURNING = 16 << 20
_libc = ctypes.CDLL(None)


class Budget:
    def __init__(self, total: int) -> None:
        self.total = self._free = total
        self._freed = threading.Condition()
        # Held by whoever is next, so that a stream of small needs cannot starve a large one.
        self._turn = threading.Lock()

    @contextmanager
    def using(self, amount: int, keep: bool = False) -> Iterator[None]:
        """Wait until that many bytes are free. Whoever needs more than the total has all of it.

        `keep` leaves the memory with the thread afterwards, for work that it will soon do again.
        """
        amount = min(amount, self.total)
        with self._turn, self._freed:
            self._freed.wait_for(lambda: amount <= self._free)
            self._free -= amount
        try:
            if amount > self.total / 2:
                return_freed()
            yield
        finally:
            if amount >= _WORTH_RETURNING and not keep:
                return_freed()
            with self._freed:
                self._free += amount
                self._freed.notify()


def return_freed() -> None:
    """glibc keeps what a thread frees for that thread alone, so the peaks of several threads would add up."""
    _libc.malloc_trim(0)
