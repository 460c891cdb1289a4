"""Failures that a user sees as one message, with no traceback."""

import errno
from collections.abc import Sequence
from itertools import dropwhile, pairwise
from pathlib import Path

from sightmill.core.secrets import without_passwords


class Failure(Exception):
    """The work could not be done, and the input is not known to be at fault."""

    exit_code = 1


class InputError(Failure):
    """The user's data, params or command is at fault. The message gives the cause and the fix."""

    exit_code = 2


class DamagedFile(InputError):
    """The message names the file, and the way back."""


def with_exit_code(exit_code: int, message: str) -> Failure:
    """The failure that another process reported."""
    return (InputError if exit_code == InputError.exit_code else Failure)(message)


def disk_full(said: str) -> Failure | None:
    """Each library raises an error of its own for it, but all pass on the system's or SQLite's words."""
    if any(words in said for words in ("No space left on device", "Disk quota exceeded", "database or disk is full")):
        return Failure("The disk is full. Make room, with `sightmill prune` or otherwise, and run again.")
    return None


def is_read_only(error: OSError) -> bool:
    """Whether a write failed for want of permission, or on a read-only file system."""
    return error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)


def explain(error: Exception, log: Path | None = None) -> Failure:
    if isinstance(error, Failure):
        return error
    cause = f"{type(error).__name__}: {cause_of(error)}"
    return disk_full(str(error)) or Failure(f"{cause}. The details are in {log}." if log else cause)


def cause_of(error: BaseException) -> str:
    """The part of a library's message that says what went wrong, as one line."""
    text = without_passwords(str(error))
    # Beam passes on a worker's whole traceback, in which the error follows the indented frames.
    if (frames := text.rpartition("Traceback (most recent call last):\n"))[1]:
        text = "\n".join(dropwhile(lambda line: line.startswith(" "), frames[2].splitlines()))
    lines = [line.strip() for line in text.splitlines() if line.strip()] or [""]
    # TensorFlow gives the cause after the stack of the operation that failed, and before that operation's name.
    causes = [line for line, following in pairwise(lines) if following.startswith("[[")]
    # A first line that ends in a colon only introduces the others.
    return " ".join(causes[:1] or (lines if lines[0].endswith(":") else lines[:1]))[:300].rstrip(".")


def some(names: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    """For a message: the first few, and how many more there are."""
    return separator.join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
