"""Locks on files. The system frees one when its holder dies, so none is ever left behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

# Longer than `is_held` keeps a lock while it looks.
_MOMENT = 1.0


@contextmanager
def hold(path: Path, when_taken: Callable[[], None]) -> Iterator[None]:
    """If another process has it, call `when_taken`, and unless that raises, wait."""
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=_MOMENT)
    except filelock.Timeout:
        when_taken()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with filelock.FileLock(path, blocking=False):
            return False
    except filelock.Timeout:
        return True
