"""Files by relative path, on disk or in an archive, so that one reader serves both."""

import os
import posixpath
import stat
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from sightmill.core import InputError
from sightmill.core.storage import stamp_of
from sightmill.data.sources.listing import Content, Unreadable
from sightmill.inference.normalise import MOST_BYTES, TOO_LARGE

CHUNK_BYTES = 1 << 20
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}


@dataclass(frozen=True, slots=True)
class DiskFile:
    # Text, since a Path for each of many files would be much of ingest's memory.
    text: str
    position: int = 0

    @property
    def location(self) -> Path:
        return Path(self.text)

    def stamp(self) -> str:
        try:
            status = self.location.stat()
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror}") from None
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("not a regular file")
        if status.st_size > MOST_BYTES:
            raise Unreadable(TOO_LARGE)
        return stamp_of(status)

    def chunks(self) -> Iterator[bytes]:
        self.stamp()
        try:
            with self.location.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    yield chunk
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror}") from None


@dataclass(frozen=True)
class Folder:
    root: Path
    # Real paths of folders never to search: those that Sightmill writes.
    avoid: frozenset[Path] = frozenset()

    @cached_property
    def files(self) -> dict[str, Content]:
        start = len(str(self.root / "x")) - 1
        return {printable(path[start:]): DiskFile(path) for path in map(str, walk(self.root, self.avoid))}

    def get(self, path: str) -> Content | None:
        # Unlike Path.is_file, this is false for a name that is too long to be a file's.
        return DiskFile(str(self.root / path)) if os.path.isfile(self.root / path) else None  # noqa: PTH113

    def children(self, folder: str) -> list[str]:
        """The names of the files and folders directly in it."""
        try:
            return [path.name for path in (self.root / folder).iterdir()]
        except OSError:
            return []

    def under(self, folder: str) -> "Folder":
        if folder not in self._inner:
            self._inner[folder] = Folder(self.root / folder, self.avoid)
        return self._inner[folder]

    @cached_property
    def _inner(self) -> dict[str, "Folder"]:
        """Kept, so that each is walked once."""
        return {}

    def name(self, path: str = "") -> str:
        return printable(str(self.root / path))


@dataclass(frozen=True)
class Packed:
    archive: Path
    members: Mapping[str, Content]
    folder: str = ""

    @cached_property
    def files(self) -> dict[str, Content]:
        prefix = f"{self.folder}/" if self.folder else ""
        return {path.removeprefix(prefix): member for path, member in self.members.items() if path.startswith(prefix)}

    def get(self, path: str) -> Content | None:
        return self.members.get(self._joined(path))

    def children(self, folder: str) -> set[str]:
        return self._children[self._joined(folder)]

    def under(self, folder: str) -> "Packed":
        return Packed(self.archive, self.members, self._joined(folder))

    def name(self, path: str = "") -> str:
        inner = self._joined(path)
        return printable(f"{inner} in {self.archive}" if inner else str(self.archive))

    @cached_property
    def _children(self) -> dict[str, set[str]]:
        children = defaultdict(set)
        for path in self.members:
            while path:
                path, _, name = path.rpartition("/")
                children[path].add(name)
        return children

    def _joined(self, path: str) -> str:
        joined = posixpath.normpath(posixpath.join(self.folder, path))
        return "" if joined == "." else joined


Tree = Folder | Packed


def read(tree: Tree, path: str, most: int = MOST_BYTES) -> bytes:
    """A file without which the dataset cannot be understood."""
    try:
        if content := tree.get(path):
            whole = b"".join(islice(content.chunks(), most // CHUNK_BYTES + 1))
            if len(whole) > most:
                raise InputError(f"{tree.name(path)} is larger than the limit of {most >> 20} MiB. Make it smaller.")
            return whole
        reason = "there is no such file"
    except Unreadable as error:
        reason = str(error)
    raise InputError(f"{tree.name(path)} is needed, but: {reason}. Restore it, and run again.")


def start_of(tree: Tree, path: str) -> bytes:
    """Enough of a file to tell what it is, or nothing if it cannot be read."""
    try:
        return next(tree.files[path].chunks(), b"")[: 1 << 16]
    except Unreadable:
        return b""


def walk(folder: Path, avoid: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The visible files under `folder`, in name order, following links but not their loops."""
    real = folder.resolve()
    if real in avoid:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Make it readable, or move it away.") from None
    for entry in entries:
        if is_ignored(entry.name):
            continue
        path = folder / entry.name
        # The entry's own is_dir raises on a link that points at itself.
        if path.is_dir() if entry.is_symlink() else entry.is_dir():
            yield from walk(path, avoid | {real})
        else:
            yield path


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def printable(name: str) -> str:
    """A file name as valid text, even if its bytes are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def files_in(paths: Sequence[Path], avoid: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files that a command is given, and those in the folders that it is given. There is at least one."""
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Give image files, or a folder of them.")
    found = (file for path in paths for file in (walk(path, avoid) if path.is_dir() else [path]) if file.is_file())
    if (first := next(found, None)) is None:
        raise InputError(f"{paths[0]} holds no files. Give image files, or a folder of them.")
    return chain([first], found)
