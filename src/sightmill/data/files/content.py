"""What every kind of file offers."""

from collections.abc import Iterator
from typing import Protocol


class Unreadable(Exception):
    """One file cannot be read, though the others may be. The message is the reason."""


class Content(Protocol):
    """A file's bytes, wherever they are."""

    @property
    def position(self) -> int:
        """Reading in this order never rewinds a compressed archive."""

    def stamp(self) -> str:
        """Changes whenever the bytes do."""

    def chunks(self) -> Iterator[bytes]: ...
