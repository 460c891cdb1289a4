"""Repeat a job in a thread that no failure ends."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(job: Callable[[], object], seconds: float, seconds_to_finish: float = 0) -> Iterator[None]:
    """With `seconds_to_finish`, it runs once more after the block, and is waited for that long."""

    def attempt() -> None:
        try:
            job()
        except Exception:
            logging.exception("A background job failed, and will be tried again")

    def work() -> None:
        while not stop.wait(seconds):
            attempt()
        if seconds_to_finish:
            attempt()

    stop = threading.Event()
    (thread := threading.Thread(target=work, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join(seconds_to_finish)
