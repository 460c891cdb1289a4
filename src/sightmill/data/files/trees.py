"""Files by relative path, on any file system that fsspec has or in an archive, so that one reader serves all."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import IO

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from sightmill.core import InputError
from sightmill.data.files.content import Content, Unreadable
from sightmill.inference.normalise import MOST_BYTES, TOO_LARGE

CHUNK_BYTES = 1 << 20
DISK = LocalFileSystem()
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "lost+found", "system volume information", "$recycle.bin"}
_OF_FILE_SERVERS = {"@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"}


@dataclass(frozen=True, slots=True)
class File:
    # Text, since a Path for each of many files would be much of ingest's memory.
    text: str
    system: AbstractFileSystem = DISK
    position: int = 0

    def version(self) -> tuple[str, int]:
        """Its stamp and size. The time that fsspec calls created catches tools that restore the modification time."""
        try:
            status = self.system.info(self.text)
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror}") from None
        # Opening a pipe would wait for ever.
        if status["type"] != "file":
            raise Unreadable("not a regular file")
        return f"{status['size']}-{status.get('mtime')}-{status.get('created')}", status["size"]

    def stamp(self) -> str:
        stamp, size = self.version()
        if size > MOST_BYTES:
            raise Unreadable(TOO_LARGE)
        return stamp

    def open(self) -> IO[bytes]:
        return self.system.open(self.text)

    def chunks(self) -> Iterator[bytes]:
        self.stamp()
        try:
            with self.open() as file:
                while chunk := file.read(CHUNK_BYTES):
                    yield chunk
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror}") from None


def on_disk(content: Content) -> Path | None:
    return Path(content.text) if isinstance(content, File) and content.system is DISK else None


@dataclass(frozen=True)
class Folder:
    """It is listed only as far as is needed, since a manifest may lie beside far more than its dataset."""

    root: str
    # Real paths of folders never to search: those that Sightmill writes.
    avoid: frozenset[Path] = frozenset()
    system: AbstractFileSystem = DISK

    @cached_property
    def files(self) -> dict[str, Content]:
        start, found = len(self.root.rstrip("/")) + 1, _walk(self.system, self.root, frozenset(map(str, self.avoid)))
        return {printable(path[start:]): File(path, self.system) for path in found}

    def get(self, path: str) -> Content | None:
        return File(text, self.system) if self.system.isfile(text := posixpath.join(self.root, path)) else None

    def children(self, folder: str) -> Collection[str]:
        """The names of the files and folders directly in it."""
        with suppress(OSError, ValueError):
            return list(map(posixpath.basename, self.system.ls(posixpath.join(self.root, folder), detail=False)))
        return []

    def under(self, folder: str) -> "Folder":
        return replace(self, root=posixpath.normpath(posixpath.join(self.root, folder))) if folder else self

    def name(self, path: str = "") -> str:
        return printable(posixpath.normpath(posixpath.join(self.root, path)))


@dataclass(frozen=True)
class Listed:
    """A whole source, with its archives opened, as seen from one of its folders."""

    source: str
    files_in_source: Mapping[str, Content]
    # Where a manifest finds what the listing lacks, such as an absolute path. An archive has none.
    outside: Folder | None = None
    folder: str = ""
    _children: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @cached_property
    def files(self) -> dict[str, Content]:
        prefix = f"{self.folder}/" if self.folder else ""
        return {path[len(prefix) :]: file for path, file in self.files_in_source.items() if path.startswith(prefix)}

    def get(self, path: str) -> Content | None:
        path = self._joined(path)
        return self.files_in_source.get(path) or (self.outside.get(path) if self.outside else None)

    def children(self, folder: str) -> Collection[str]:
        for path in () if self._children else self.files_in_source:
            while path:
                path, _, name = path.rpartition("/")
                self._children[path].add(name)
        folder = self._joined(folder)
        return self._children.get(folder) or (self.outside.children(folder) if self.outside else ())

    def under(self, folder: str) -> "Listed | Folder":
        joined = self._joined(folder)
        if self.outside and joined.startswith(("/", "..")):
            return self.outside.under(joined)
        return replace(self, folder=joined) if joined != self.folder else self

    def name(self, path: str = "") -> str:
        inner = self._joined(path)
        return posixpath.normpath(posixpath.join(self.source, inner))

    def _joined(self, path: str) -> str:
        joined = posixpath.normpath(posixpath.join(self.folder, path))
        return "" if joined == "." else joined


Tree = Folder | Listed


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


def start_of(content: Content) -> bytes:
    """Enough of a file to tell what it is, or nothing if it cannot be read."""
    try:
        return next(content.chunks(), b"")
    except Unreadable:
        return b""


def _walk(system: AbstractFileSystem, folder: str, avoid: frozenset[str]) -> Iterator[str]:
    """The visible files, in name order, following links but not their loops."""
    if (real := os.path.realpath(folder)) in avoid:
        return
    try:
        # With details, fsspec would not say which links are to folders.
        paths = sorted(system.ls(folder, detail=False))
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Make it readable, or move it away.") from None
    for name in (name for name in map(posixpath.basename, paths) if not is_ignored(name)):
        path = posixpath.join(folder, name)
        yield from _walk(system, path, avoid | {real}) if system.isdir(path) else [path]


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER or name.lower() in _OF_FILE_SERVERS


def printable(name: str) -> str:
    """A file name as valid text, even if its bytes are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def walk(folder: Path, avoid: frozenset[Path] = frozenset()) -> Iterator[Path]:
    return map(Path, _walk(DISK, str(folder), frozenset(map(str, avoid))))


def any_files_in(paths: Sequence[Path], avoid: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files that a command is given, and those in the folders that it is given."""
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Give image files, or a folder of them.")
    return (file for path in paths for file in (walk(path, avoid) if path.is_dir() else [path]) if file.is_file())


def files_in(paths: Sequence[Path], avoid: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """As `any_files_in`, where there must be at least one."""
    if (first := next(found := any_files_in(paths, avoid), None)) is None:
        raise InputError(f"{paths[0]} holds no files. Give image files, or a folder of them.")
    return chain([first], found)
