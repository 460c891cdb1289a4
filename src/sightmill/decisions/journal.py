"""The record of every decision, one to a line, and the copies of picked images. Nothing in it is ever removed.

It has a lock of its own, so that deciding need not wait for a run.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from sightmill.artifacts import Decision
from sightmill.core import InputError, locks, storage
from sightmill.core.errors import DamagedFile

_LINE = TypeAdapter(Decision)


@dataclass(frozen=True)
class Journal:
    folder: Path

    @property
    def file(self) -> Path:
        return self.folder / "decisions.jsonl"

    @property
    def images(self) -> Path:
        return self.folder / "images"

    def lock(self) -> AbstractContextManager[None]:
        """To be held from reading what stands until appending to it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return locks.hold(self.folder / "lock", lambda: None)

    def read(self) -> list[Decision]:
        lines = _whole_lines(self.file.read_bytes()).split(b"\n") if self.file.exists() else []
        return [self._parse(line, number) for number, line in enumerate(lines, start=1) if line.strip()]

    def append(self, decisions: Sequence[Decision]) -> None:
        """They are on the disk when this returns, and not there if it raises."""
        kept = _whole_lines(self.file.read_bytes()) if self.file.exists() else b""
        lines = b"".join(_LINE.dump_json(decision) + b"\n" for decision in decisions)
        try:
            with _synced(self.folder), self.file.open("ab") as file:
                file.truncate(len(kept))
                file.write(b"\n" + lines if kept and not kept.endswith(b"\n") else lines)
                file.flush()
                os.fsync(file)
        except OSError:
            with suppress(OSError):
                os.truncate(self.file, len(kept))
            raise

    def keep(self, decision: Decision, image: bytes) -> None:
        """Before the decision is appended, so that none is without its image."""
        with _synced(self.images):
            storage.write_if_changed(self.images / decision.file_name, image)

    def _parse(self, line: bytes, number: int) -> Decision:
        try:
            return _LINE.validate_json(line)
        except ValidationError as error:
            if error.errors()[0]["type"] == "less_than_equal":
                raise InputError(f"{self.file} is from a later release. Upgrade Sightmill to read it.") from None
            raise DamagedFile(
                f"{self.file} is damaged at line {number:,}. It holds the decisions made in `sightmill review`, so "
                "restore it from a backup, or delete that line. The snapshot has those that the last run used."
            ) from None


def _whole_lines(content: bytes) -> bytes:
    """Without a line that a crash or a full disk cut short. Nobody was told that it had been saved."""
    last = content.rpartition(b"\n")[2]
    if last.startswith((b"{", b"\0")):
        try:
            _LINE.validate_json(last)
        except ValidationError as error:
            if error.errors()[0]["type"] == "json_invalid":
                return content.removesuffix(last)
    return content


@contextmanager
def _synced(folder: Path) -> Iterator[None]:
    """A new file's name survives a power cut only once its folder is on the disk too."""
    yield
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
