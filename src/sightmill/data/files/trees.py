"""Files by relative path, on disk, in a bucket or in an archive, so that one reader serves all."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO

from fsspec.implementations.local import LocalFileSystem

from sightmill.core import InputError, addresses
from sightmill.data.files.buckets import Listings, Object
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
    # In a bucket, what is downloaded to that path when it is opened.
    origin: Object | None = None
    position: int = 0

    def version(self) -> tuple[str, int]:
        """Its stamp and size. The time that fsspec calls created catches tools that restore the modification time."""
        if self.origin:
            return self.origin.stamp, self.origin.size or 0
        try:
            status = DISK.info(self.text)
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
        return DISK.open(str(self.fetch()))

    def fetch(self) -> Path:
        if self.origin:
            self.origin.fetch()
        return Path(self.text)

    def chunks(self) -> Iterator[bytes]:
        self.stamp()
        try:
            with self.open() as file:
                while chunk := file.read(CHUNK_BYTES):
                    yield chunk
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror}") from None


def origin_of(content: Content) -> Object | None:
    return content.origin if isinstance(content, File) else None


def on_disk(content: Content) -> Path | None:
    return content.fetch() if isinstance(content, File) else None


@dataclass(frozen=True)
class Folder:
    """It is listed only as far as is needed, since a manifest may lie beside far more than its dataset."""

    root: str
    # Real paths of folders never to search: those that Sightmill writes.
    avoid: frozenset[Path] = frozenset()
    listings: Listings = field(default_factory=Listings, compare=False)
    # Reached from a folder on disk, so that a manifest there may name files of both kinds.
    from_disk: bool = False

    @cached_property
    def files(self) -> dict[str, Content]:
        return {printable(path): file for path, file in self.walk()}

    def walk(self) -> Iterator[tuple[str, File]]:
        """The visible files, in name order."""
        if address := addresses.behind(self.root):
            for path, found in sorted(self.listings.under(self.root).items(), key=lambda item: item[0].split("/")):
                if not any(map(is_ignored, str(addresses.behind(found.path))[len(address) :].split("/"))):
                    yield path, File(found.path, found)
        else:
            start = len(self.root.rstrip("/")) + 1
            yield from ((path[start:], File(path)) for path in _walk(self.root, frozenset(map(str, self.avoid))))

    def get(self, path: str) -> Content | None:
        if place := self._in_bucket(path):
            return File(place, found) if (found := self.listings.get(place, self.root)) else None
        text = posixpath.join(self.root, path)
        return File(text) if self._sees_disk and DISK.isfile(text) else None

    def children(self, folder: str) -> Collection[str]:
        """The names of the files and folders directly in it."""
        if place := self._in_bucket(folder):
            return self.listings.children(place, self.root)
        with suppress(OSError, ValueError):
            if self._sees_disk:
                return list(map(posixpath.basename, DISK.ls(posixpath.join(self.root, folder), detail=False)))
        return []

    @property
    def _sees_disk(self) -> bool:
        return self.from_disk or not addresses.behind(self.root)

    def _in_bucket(self, path: str) -> str | None:
        """No path leads from one bucket to another."""
        if addresses.FOLDER not in (joined := posixpath.join(self.root, path)):
            return None
        bucket = addresses.bucket_of(place := posixpath.normpath(joined))
        return place if bucket and addresses.bucket_of(self.root) in (None, bucket) else None

    def under(self, folder: str) -> "Folder":
        root = posixpath.normpath(posixpath.join(self.root, folder))
        return replace(self, root=root, from_disk=self._sees_disk) if folder else self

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
        return printable(posixpath.normpath(posixpath.join(self.source, self._joined(path))))

    def _joined(self, path: str) -> str:
        joined = posixpath.normpath(posixpath.join(self.folder, path))
        return "" if joined == "." else joined


Tree = Folder | Listed


def at(path: Path, avoid: frozenset[Path] = frozenset(), listings: Listings | None = None) -> Folder | File | None:
    """What the user has named."""
    listings = listings or Listings()
    if addresses.behind(path):
        found = listings.at(str(path))
        return File(str(path), found) if found else Folder(str(path), avoid, listings)
    return Folder(str(path), avoid) if path.is_dir() else File(str(path)) if path.exists() else None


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


def _walk(folder: str, avoid: frozenset[str]) -> Iterator[str]:
    """The visible files, in name order, following links but not their loops."""
    if (real := os.path.realpath(folder)) in avoid:
        return
    try:
        # With details, fsspec would not say which links are to folders.
        paths = sorted(DISK.ls(folder, detail=False))
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Make it readable, or move it away.") from None
    for name in (name for name in map(posixpath.basename, paths) if not is_ignored(name)):
        path = posixpath.join(folder, name)
        yield from _walk(path, avoid | {real}) if DISK.isdir(path) else [path]


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER or name.lower() in _OF_FILE_SERVERS


def printable(name: str) -> str:
    """A file name as valid text, even if its bytes are not UTF-8. For a download, it is the address."""
    return (addresses.behind(name) or name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def walk(folder: Path) -> Iterator[Path]:
    return map(Path, _walk(str(folder), frozenset()))


def any_files_in(
    paths: Sequence[Path], avoid: frozenset[Path] = frozenset(), listings: Listings | None = None
) -> list[File]:
    """The files that a command is given, and those in the folders that it is given. None is downloaded yet."""
    files, listings = list[File](), listings or Listings()
    for path in paths:
        if (found := at(path, avoid, listings)) is None:
            raise InputError(f"{path} does not exist. Give image files, or a folder of them.")
        files += [file for _, file in found.walk()] if isinstance(found, Folder) else [found]
    return [file for file in files if file.origin or Path(file.text).is_file()]


def files_in(
    paths: Sequence[Path], avoid: frozenset[Path] = frozenset(), listings: Listings | None = None
) -> list[File]:
    """As `any_files_in`, where there must be at least one."""
    if not (files := any_files_in(paths, avoid, listings)):
        raise InputError(f"{printable(str(paths[0]))} holds no files. Give image files, or a folder of them.")
    return files
