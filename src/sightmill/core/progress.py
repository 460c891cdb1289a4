"""Tell the user what is happening.

Everything is an `Event`. A process shows its own events, unless a flow started it: then it prints
them as JSON lines, and the flow shows them and adds them to Prefect's log.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import cache
from typing import Literal, TypeVar

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from sightmill.core import Failure, terminal

T = TypeVar("T")

RELAY_VARIABLE = "SIGHTMILL_RELAY"
_PREFIX = "sightmill-event "
_SECONDS_BETWEEN_UPDATES = 0.25
_SECONDS_BETWEEN_LINES = 10


@dataclass(frozen=True)
class Event:
    kind: Literal["note", "progress", "result", "failure"]
    text: str
    fraction: float = 0.0
    # A progress event that is worth a line where a bar cannot be redrawn.
    milestone: bool = False
    exit_code: int = 0

    @staticmethod
    def parse(line: str) -> "Event | None":
        return Event(**json.loads(line.removeprefix(_PREFIX))) if line.startswith(_PREFIX) else None


@cache
def _bar() -> Live:
    console = terminal.console(terminal.stderr())
    return Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)


def emit(event: Event) -> None:
    if RELAY_VARIABLE in os.environ:
        print(_PREFIX + json.dumps(asdict(event)), file=terminal.stdout(), flush=True)
    elif event.kind == "progress" and terminal.stderr().isatty():
        row = Table.grid(padding=(0, 1))
        row.add_row(" ", ProgressBar(total=1, completed=event.fraction, width=20), event.text)
        _bar().start()
        _bar().update(row, refresh=True)
        if event.fraction >= 1:
            _clear_bar()
    elif event.kind != "progress" or event.milestone:
        _clear_bar()
        stream = terminal.stdout() if event.kind == "result" else terminal.stderr()
        print(f"  {event.text}" if event.kind == "progress" else event.text, file=stream, flush=True)


def _clear_bar() -> None:
    _bar().stop()
    _bar.cache_clear()


def note(text: str) -> None:
    emit(Event("note", f"  {text}"))


def aside(text: str) -> None:
    """For a server, whose work must not depend on anyone's reading it."""
    with suppress(OSError):
        heading(text)


def heading(text: str) -> None:
    emit(Event("note", text))


def result(text: str) -> None:
    emit(Event("result", text))


def failure(error: Failure) -> None:
    text = str(error) if RELAY_VARIABLE in os.environ else f"Error: {error}"
    emit(Event("failure", text, exit_code=error.exit_code))


class Meter:
    """Counts towards a total, and estimates the time left. Quick work shows nothing."""

    def __init__(self, label: str, total: int, done: int = 0) -> None:
        self._label, self._total, self._first = label, total, done
        self._started = self._updated = self._lined = time.monotonic()

    def update(self, done: int, detail: str = "") -> None:
        now = time.monotonic()
        finishing = done >= self._total and self._updated > self._started
        if done <= self._first or (now - self._updated < _SECONDS_BETWEEN_UPDATES and not finishing):
            return
        self._updated = now
        milestone = now - self._lined >= _SECONDS_BETWEEN_LINES
        if milestone:
            self._lined = now
        left = timedelta(seconds=round((now - self._started) / (done - self._first) * (self._total - done)))
        parts = [f"{self._label} {done:,}/{self._total:,}", detail, f"{left} left"]
        emit(Event("progress", ", ".join(filter(None, parts)), done / self._total, milestone))


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    meter = Meter(label, total)
    for done, item in enumerate(items, start=1):
        yield item
        meter.update(done)
