"""The record of every decision and every pick, and the copies of picked images. Nothing in it is ever removed.

It has a lock of its own, so that deciding need not wait for a run. A snapshot has decisions too, and a clone has
only those. They are called `inherited` here.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from sightmill.artifacts import Decision, Pick, Picks
from sightmill.core import InputError, locks, storage
from sightmill.core.errors import DamagedFile

_LINE = TypeAdapter[Decision | list[Decision]](Decision | list[Decision])


class Outdated(InputError):
    """The page shows an image that can no longer be decided as it is shown."""


class Change(NamedTuple):
    decision: Decision
    # The time of the one that stood when the image was shown, or 0, so that no page overwrites another.
    replaces: int
    image: Callable[[], bytes]


class Journal:
    """A line is one decision, or a list of those that were made in one step. So a step is saved whole or not at all."""

    def __init__(self, folder: Path, picks_file: Path) -> None:
        self.folder, self.picks_file, self._reading = folder, picks_file, threading.RLock()
        # What has been read, and the file's bytes that it was read from.
        self._own, self._bytes, self._stamp = list[Decision](), b"", ""
        # Each image's last decision, for these inherited ones and so many of the journal's.
        self._last, self._merged = dict[str, Decision](), 0
        self._inherited: Sequence[Decision] | None = None

    @property
    def file(self) -> Path:
        return self.folder / "decisions.jsonl"

    @property
    def images(self) -> Path:
        return self.folder / "images"

    def read(self) -> list[Decision]:
        """Only what has been added since the last time is parsed."""
        with self._reading:
            if (stamp := storage.stamp_of(self.file.stat()) if self.file.exists() else "") != self._stamp:
                content = _whole_lines(self.file.read_bytes()) if stamp else b""
                if not content.startswith(self._bytes):
                    self._own, self._bytes, self._inherited = [], b"", None
                lines = enumerate(content[len(self._bytes) :].split(b"\n"), start=self._bytes.count(b"\n") + 1)
                self._own = self._own + [d for number, line in lines if line.strip() for d in self._parse(line, number)]
                self._bytes, self._stamp = content, stamp
            return self._own

    def standing(self, inherited: Sequence[Decision]) -> dict[str, Decision]:
        """By digest, the oldest first."""
        with self._reading:
            return {digest: last for digest, last in self._lasts(inherited).items() if not last.undone}

    def save(self, changes: Sequence[Change], inherited: Sequence[Decision]) -> list[int]:
        """Returns each decision's time."""
        with self._lock():
            lasts, step, times = self._lasts(inherited), list[Decision](), []
            for decision, replaces, image in changes:
                earlier = last if (last := lasts.get(decision.digest)) and not last.undone else None
                is_own = bool(last and last.page and last.page == decision.page)
                if (earlier.at if earlier else 0) != replaces:
                    if not is_own:
                        raise Outdated(f"{decision.name} has just been decided on another page, so nothing was saved.")
                    if earlier and earlier.label == decision.label:
                        times.append(earlier.at)
                        continue
                if earlier:
                    picked = decision.picked or earlier.picked
                    decision = replace(decision, name=earlier.name, picked=picked, split=earlier.split)
                decision = replace(decision, at=_after(last))
                # Before the decision is appended, so that none is without its image.
                if decision.picked and (decision.label is not None or earlier):
                    storage.write_if_changed(self.images / decision.file_name, image())
                # One that only the snapshot has would be gone after the next run, and undoing this one needs it.
                is_inherited = earlier and not any(d.at == earlier.at and d == earlier for d in reversed(self._own))
                step += [earlier, decision] if earlier and is_inherited else [decision]
                times.append(decision.at)
            if self.images.is_dir():
                _sync(self.images)
            self._append(step)
        return times

    def undo(self, times: Mapping[str, int], page: str, inherited: Sequence[Decision]) -> list[int]:
        """Take back these images' decisions of these times. Returns the time of each that then stands, or 0."""
        with self._lock():
            lasts, step = self._lasts(inherited), []
            before = _latest(d for d in (*inherited, *self._own) if d.at < times.get(d.digest, 0))
            for digest, at in times.items():
                last = lasts.get(digest)
                if not last or not ((last.at == at and not last.undone) or (page and last.page == page)):
                    raise Outdated("An image has been decided again on another page, so nothing was undone.")
                step.append(replace(before.get(digest, replace(last, undone=True)), at=_after(last), page=page))
            self._append(step)
        return [0 if restored.undone else restored.at for restored in step]

    def content(self) -> bytes:
        """The file's whole lines."""
        with self._reading:
            self.read()
            return self._bytes

    def merge(self, decisions: Sequence[Decision]) -> int:
        """Add those of another clone, whose images are here already. Returns how many were new."""
        with self._lock():
            known = {(own.digest, own.at, own.page, own.undone) for own in self.read()}
            self._append(new := [d for d in decisions if (d.digest, d.at, d.page, d.undone) not in known])
        return len(new)

    def merge_picks(self, other: Picks) -> None:
        with self._lock():
            own = self.picks() if self.picks_file.exists() else other
            replace(own, earlier=sorted({*own.earlier, *other.ever})).write(self.picks_file)

    def picks(self) -> Picks:
        return Picks.read(self.picks_file) if self.picks_file.exists() else Picks(0, [])

    def add_picks(self, version: int, picks: list[Pick]) -> None:
        with self._lock():
            Picks(version, picks, sorted(self.picks().ever)).write(self.picks_file)

    def _lasts(self, inherited: Sequence[Decision]) -> dict[str, Decision]:
        with self._reading:
            own = self.read()
            if inherited is not self._inherited:
                self._last, self._inherited, self._merged = _latest([*inherited, *own]), inherited, len(own)
            for decision in own[self._merged :]:
                if decision.at >= self._last.get(decision.digest, decision).at:
                    self._last.pop(decision.digest, None)
                    self._last[decision.digest] = decision
            self._merged = len(own)
            return self._last

    def _lock(self) -> AbstractContextManager[None]:
        """To be held from reading what stands until adding to it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return locks.hold(self.folder / "lock", lambda: None)

    def _append(self, decisions: Sequence[Decision]) -> None:
        """They are on the disk when this returns, and not there if it raises."""
        if not decisions:
            return
        kept, lines = self._bytes, _LINE.dump_json(list(decisions) if len(decisions) > 1 else decisions[0]) + b"\n"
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

    def _parse(self, line: bytes, number: int) -> list[Decision]:
        try:
            return found if isinstance(found := _LINE.validate_json(line), list) else [found]
        except ValidationError as error:
            if any(fault["type"] == "less_than_equal" for fault in error.errors()):
                raise InputError(f"{self.file} is from a later release. Upgrade Sightmill to read it.") from None
            raise DamagedFile(
                f"{self.file} is damaged at line {number:,}. It holds the decisions made in `sightmill review`, so "
                "restore it from a backup, or delete that line. The snapshot has those that the last run used."
            ) from None


def _latest(decisions: Iterable[Decision]) -> dict[str, Decision]:
    """The oldest first."""
    lasts = {decision.digest: decision for decision in sorted(decisions, key=lambda decision: decision.at)}
    return dict(sorted(lasts.items(), key=lambda pair: pair[1].at))


def _after(last: Decision | None) -> int:
    """Now, unless a clock is wrong."""
    return max(time.time_ns() // 10**6, last.at + 1 if last else 0)


def _whole_lines(content: bytes) -> bytes:
    """Without a line that a crash or a full disk cut short. Nobody was told that it had been saved."""
    last = content.rpartition(b"\n")[2]
    if last.startswith((b"{", b"[", b"\0")):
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
