"""Keep the terminal for Sightmill's own words, and send what libraries print to a log file."""

import os
import sys
from pathlib import Path
from typing import TextIO

from rich.console import Console

from sightmill.core.errors import is_read_only

_kept: dict[int, TextIO] = {}
_logs: list[Path] = []


def log_file() -> Path | None:
    return _logs[-1] if _logs else None


def stdout() -> TextIO:
    return _kept.get(1, sys.stdout)


def stderr() -> TextIO:
    return _kept.get(2, sys.stderr)


def console(stream: TextIO) -> Console:
    """A console on which file and class names are text, never markup."""
    width = None if stream.isatty() else 10_000
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=width)


def divert_libraries(log: Path) -> None:
    """For the rest of the process. It works on descriptors, because TensorFlow prints from C++.

    A read-only workspace gets no log.
    """
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        file = log.open("wb")
        _logs.append(log)
    except OSError as error:
        if not is_read_only(error):
            raise
        file = Path(os.devnull).open("wb")  # noqa: SIM115
    sys.stdout.flush()
    sys.stderr.flush()
    with file:
        for descriptor in (1, 2):
            if descriptor not in _kept:
                _kept[descriptor] = os.fdopen(os.dup(descriptor), "w", buffering=1, errors="backslashreplace")
            os.dup2(file.fileno(), descriptor)
