"""Copy photos into a folder for each answer. A link would let an edit there change the original."""

import filecmp
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import quote

from sightmill.artifacts import Label, classes_in
from sightmill.core import InputError, locks, storage
from sightmill.data.files import trees

REVIEW, UNREADABLE, NO_LABEL = "_review", "_unreadable", "_none"
# What Windows, and so a shared drive, does not allow in a name, and what would hide a folder or lead out of it.
_UNSAFE = re.compile(r'[/\\:*?"<>|%]|^\.|[. ]$')
_LONGEST_NAME = 200
_NUMBERED = re.compile(r" \(\d+\)$")


class Sorter:
    def __init__(self, top: Path) -> None:
        self._top, self._present = top, defaultdict[tuple[str, int], list[Path]](list)
        self.copied = self.in_place = self.elsewhere = 0
        for file in filter(Path.is_file, trees.walk(top)):
            self._present[_key(file)].append(file)

    def add(self, photo: Path, label: Label, needs_review: bool) -> None:
        names = list(map(_folder_name, classes_in(label))) or [NO_LABEL]
        self._copy(photo, [self._top / REVIEW / names[0]] if needs_review else [self._top / name for name in names])

    def add_unreadable(self, photo: Path) -> None:
        if os.access(photo, os.R_OK):
            self._copy(photo, [self._top / UNREADABLE])

    def _copy(self, photo: Path, folders: Sequence[Path]) -> None:
        """A photo that is in another of the folders stays there, since a person may have moved it."""
        namesakes = self._present[_key(photo)]
        found = {file.parent for file in namesakes if file.is_file() and filecmp.cmp(photo, file, shallow=False)}
        if found - set(folders):
            self.elsewhere += 1
        elif not (missing := [folder for folder in folders if folder not in found]):
            self.in_place += 1
        else:
            for folder in missing:
                folder.mkdir(parents=True, exist_ok=True)
                # One name, so that the next job writes over whatever a kill left.
                shutil.copy2(photo, partial := self._top / ".partial")
                namesakes.append(partial.rename(_free_name(folder, photo)))
            self.copied += 1

    def __str__(self) -> str:
        parts = [
            f"Copied {self.copied:,} photo{'s' * (self.copied != 1)} into {self._top}.",
            f"Already there: {self.in_place:,}." * bool(self.in_place),
            f"Already there under another answer, and left so: {self.elsewhere:,}." * bool(self.elsewhere),
        ]
        return " ".join(filter(None, parts))


@contextmanager
def opened(top: Path) -> Iterator[Sorter]:
    def refuse() -> None:
        raise InputError(f"Another job is sorting into {top}. Run again when it has finished.")

    top.mkdir(parents=True, exist_ok=True)
    with locks.hold(top / ".lock", refuse):
        # It may be a copy of a read-only photo, which cannot be written over.
        (top / ".partial").unlink(missing_ok=True)
        yield Sorter(top)


def _folder_name(name: str) -> str:
    safe = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)
    if safe.lower() in (REVIEW, UNREADABLE, NO_LABEL) or trees.is_ignored(safe):
        safe = f"%{ord(safe[0]):02X}{safe[1:]}"
    return safe if len(os.fsencode(safe)) <= _LONGEST_NAME else f"{quote(name, '')[:60]}-{storage.digest(name)}"


def _key(file: Path) -> tuple[str, int]:
    return _NUMBERED.sub("", _stem(file)), file.stat().st_size


def _stem(file: Path) -> str:
    return os.fsdecode(os.fsencode(file.stem)[:_LONGEST_NAME])


def _free_name(folder: Path, photo: Path) -> Path:
    stem = _stem(photo)
    names = (f"{stem}{f' ({number})' * (number > 1)}{photo.suffix}" for number in count(1))
    return next(folder / name for name in names if not os.path.lexists(folder / name))
