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


def divert_libraries(log: Path | None) -> None:
    """For the rest of the process. It works on descriptors, because TensorFlow prints from C++.

    With no log, or in a read-only workspace, it is dropped.
    """
    try:
        if log:
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_bytes(b"")
            _logs.append(log)
    except OSError as error:
        if not is_read_only(error):
            raise
        log = None
    sys.stdout.flush()
    sys.stderr.flush()
    with (log or Path(os.devnull)).open("wb") as file:
        for descriptor in (1, 2):
            if descriptor not in _kept:
                _kept[descriptor] = os.fdopen(os.dup(descriptor), "w", buffering=1, errors="backslashreplace")
            os.dup2(file.fileno(), descriptor)
