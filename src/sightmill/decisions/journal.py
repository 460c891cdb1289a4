"""The record of every decision and every pick, and the copies of picked images. Nothing in it is ever removed.

It has a lock of its own, so that deciding need not wait for a run. A snapshot has decisions too, and a clone has
only those. They are called `inherited` here.
"""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from sightmill.artifacts import Decision, Pick, Picks
from sightmill.core import InputError, locks, storage
from sightmill.core.errors import DamagedFile

_LINE = TypeAdapter(Decision)


class Outdated(InputError):
    """The page shows an image that can no longer be decided as it is shown."""


@dataclass(frozen=True)
class Journal:
    folder: Path
    picks_file: Path

    @property
    def file(self) -> Path:
        return self.folder / "decisions.jsonl"

    @property
    def images(self) -> Path:
        return self.folder / "images"

    def read(self) -> list[Decision]:
        lines = _whole_lines(self.file.read_bytes()).split(b"\n") if self.file.exists() else []
        return [self._parse(line, number) for number, line in enumerate(lines, start=1) if line.strip()]

    def standing(self, inherited: Sequence[Decision]) -> dict[str, Decision]:
        """By digest."""
        return {digest: last for digest, last in _latest([*inherited, *self.read()]).items() if not last.undone}

    def save(self, decision: Decision, image: bytes, replaces: int, inherited: Sequence[Decision]) -> int:
        """Returns the decision's time.

        `replaces` is that of the one that stood when the image was shown, or 0, so no page overwrites another.
        """
        with self._lock():
            last = _latest([*inherited, *(own := self.read())]).get(decision.digest)
            earlier = last if last and not last.undone else None
            if (earlier.at if earlier else 0) != replaces:
                raise Outdated(f"{decision.name} has just been decided on another page, so that decision stands.")
            if earlier:
                decision = replace(decision, name=earlier.name, picked=decision.picked or earlier.picked)
            decision = replace(decision, at=_after(last))
            # Before the decision is appended, so that none is without its image.
            if decision.picked and (decision.label is not None or earlier):
                storage.write_if_changed(self.images / decision.file_name, image)
                _sync(self.images)
            # One that only the snapshot has would be gone after the next run, and undoing this one needs it.
            self._append([earlier, decision] if earlier and earlier not in own else [decision])
        return decision.at

    def undo(self, digest: str, at: int, inherited: Sequence[Decision]) -> int:
        """Take back the decision of that time. Returns the time of the one that then stands, or 0."""
        with self._lock():
            history = [decision for decision in (*inherited, *self.read()) if decision.digest == digest]
            if not (last := _latest(history).get(digest)) or last.at != at or last.undone:
                raise Outdated("That image has been decided again on another page, so nothing was undone.")
            before = _latest(d for d in history if d.at < at).get(digest, replace(last, undone=True))
            self._append([restored := replace(before, at=_after(last))])
        return 0 if restored.undone else restored.at

    def picks(self) -> Picks:
        return Picks.read(self.picks_file) if self.picks_file.exists() else Picks(0, [])

    def add_picks(self, version: int, picks: list[Pick]) -> None:
        with self._lock():
            Picks(version, picks, sorted(self.picks().ever)).write(self.picks_file)

    def _lock(self) -> AbstractContextManager[None]:
        """To be held from reading what stands until adding to it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return locks.hold(self.folder / "lock", lambda: None)

    def _append(self, decisions: Sequence[Decision]) -> None:
        """They are on the disk when this returns, and not there if it raises."""
        kept = _whole_lines(self.file.read_bytes()) if self.file.exists() else b""
        lines = b"".join(_LINE.dump_json(decision) + b"\n" for decision in decisions)
        try:
            with self.file.open("ab") as file:
                file.truncate(len(kept))
                file.write(b"\n" + lines if kept and not kept.endswith(b"\n") else lines)
                file.flush()
                os.fsync(file)
            _sync(self.folder)
        except OSError:
            with suppress(OSError):
                os.truncate(self.file, len(kept))
            raise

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


def _latest(decisions: Iterable[Decision]) -> dict[str, Decision]:
    return {decision.digest: decision for decision in sorted(decisions, key=lambda decision: decision.at)}


def _after(last: Decision | None) -> int:
    """Now, unless a clock is wrong."""
    return max(time.time_ns() // 10**6, last.at + 1 if last else 0)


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


def _sync(folder: Path) -> None:
    """A new file's name survives a power cut only once its folder is on the disk too."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
