"""Read .zip and .tar archives in place. Nothing is unpacked, so a member cannot make a link or a device."""

import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from sightmill.core import InputError
from sightmill.data.sources.listing import Content, Unreadable
from sightmill.data.sources.trees import CHUNK_BYTES, Packed, is_ignored, printable, stamp_of
from sightmill.inference.normalise import MOST_BYTES, TOO_LARGE

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MOST_MEMBERS = 5_000_000
# An archive may expand to the larger of these.
MOST_EXPANSION = 100
FREE_BYTES = 1 << 30
_DEEPEST = 100


@dataclass(frozen=True, slots=True)
class _Member:
    archive: Path
    version: str
    size: int
    position: int
    open: Callable[[], IO[bytes] | None] | None

    def stamp(self) -> str:
        if self.open is None:
            raise Unreadable("not a regular file, or a link to one in the archive")
        if self.size > MOST_BYTES:
            raise Unreadable(TOO_LARGE)
        return self.version

    def chunks(self) -> Iterator[bytes]:
        self.stamp()
        with _explained(self.archive):
            if self.open and (file := self.open()):
                with file:
                    while chunk := file.read(CHUNK_BYTES):
                        yield chunk


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and path.is_file()


def open_archive(path: Path, encoding: str | None = None) -> Packed:
    """`encoding` is that of the names. One such as UTF-16, which no archive uses, is meant for a table inside."""
    names = encoding if encoding and "/".encode(encoding) == b"/" else "utf-8"
    entries = _zip if path.suffix.lower() == ".zip" else _tar
    members: dict[str, Content] = {}
    allowed, total = max(FREE_BYTES, MOST_EXPANSION * path.stat().st_size), 0
    with _explained(path):
        for count, (name, member) in enumerate(entries(path, names), start=1):
            total += member.size
            if total > allowed or count > MOST_MEMBERS:
                raise InputError(
                    f"{path} expands past the limit: {MOST_EXPANSION} times its size (or 1 GiB), and "
                    f"{MOST_MEMBERS:,} files. If you trust it, unpack it and give the folder."
                )
            parts = [part for part in printable(name).split("/") if part not in ("", ".")]
            if name.startswith("/") or ".." in parts:
                raise InputError(
                    f"{path} has a member, {printable(name)!r}, that points outside the archive. "
                    "Pack it again with relative paths."
                )
            if len(parts) > _DEEPEST:
                raise InputError(f"{path} has folders over {_DEEPEST} deep. Pack it again with fewer.")
            if parts and not any(map(is_ignored, parts)):
                members["/".join(parts)] = member
    if clashes := members.keys() & {folder for name in members for folder in _parents(name)}:
        raise InputError(f"{path} has both a file and a folder called {min(clashes)}. Pack it again.")
    return Packed(path, dict(sorted(members.items())))


def _parents(name: str) -> Iterator[str]:
    while name := posixpath.dirname(name):
        yield name


def _zip(path: Path, encoding: str) -> Iterator[tuple[str, _Member]]:
    # macOS writes UTF-8 names without saying so.
    archive, version = zipfile.ZipFile(path, metadata_encoding=encoding), stamp_of(path.stat())
    for info in archive.infolist():
        if info.flag_bits & 1:
            raise InputError(f"{path} has a password. Unpack it, and give the folder.")
        name = info.filename.replace("\\", "/")
        if not name.endswith("/"):
            yield name, _Member(path, version, info.file_size, info.header_offset, partial(archive.open, info))


def _tar(path: Path, encoding: str) -> Iterator[tuple[str, _Member]]:
    # It stays open for as long as its members are in use.
    archive, version = tarfile.open(path, encoding=encoding), stamp_of(path.stat())  # noqa: SIM115
    files: dict[str, _Member] = {}
    others = []
    for info in archive:
        if info.isfile():
            member = _Member(path, version, info.size, info.offset, partial(archive.extractfile, info))
            files[posixpath.normpath(info.name)] = member
            yield info.name, member
        elif not info.isdir():
            others.append(info)
    # tarfile takes a cut or damaged header for the end. A true end is followed by zeros alone.
    ending = archive.fileobj.read(16 * CHUNK_BYTES) if archive.fileobj else b""
    if not ending or ending.strip(b"\0"):
        raise tarfile.ReadError("it ends early")
    nothing = _Member(path, version, 0, 0, None)
    for info in others:
        target = posixpath.join(posixpath.dirname(info.name), info.linkname) if info.issym() else info.linkname
        yield info.name, files.get(posixpath.normpath(target), nothing)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} has file names that are not {error.encoding.upper()}. Name their encoding with "
            "-S data.encoding=NAME: gbk if it was made on a Chinese Windows, shift_jis on a Japanese one, or cp850 in "
            "western Europe."
        ) from None
    except NotImplementedError as error:
        raise InputError(f"{path} cannot be read here: {error}. Unpack it, and give the folder.") from None
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{path} cannot be read as an archive ({cause}). Download or pack it again.") from None
