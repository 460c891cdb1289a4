"""Read .zip and .tar archives in place. Nothing is unpacked, so a member cannot make a link or a device.

fsspec opens the file. Its own archive readers set no limits, and would not notice a tar that was cut short.
"""

import lzma
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from sightmill.core import InputError
from sightmill.data.files import trees
from sightmill.data.files.content import Unreadable
from sightmill.data.files.trees import CHUNK_BYTES, File, is_ignored, printable
from sightmill.inference.normalise import MOST_BYTES, TOO_LARGE

SUFFIX = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)
MOST_MEMBERS = 5_000_000
# An archive may expand to the larger of these.
MOST_EXPANSION = 100
FREE_BYTES = 1 << 30
_DEEPEST = 100
# A member's name, size and offset, and how to open it. A link that leads nowhere cannot be opened.
_Entry = tuple[str, int, int, Callable[[], Any] | None]


@dataclass(frozen=True, slots=True)
class Member:
    archive: str
    version: str
    size: int
    position: int
    opener: Callable[[], Any] | None

    def stamp(self) -> str:
        if self.size > MOST_BYTES:
            raise Unreadable(TOO_LARGE)
        self._require_file()
        return self.version

    def open(self) -> IO[bytes]:
        return self._require_file()()

    def chunks(self) -> Iterator[bytes]:
        self.stamp()
        with _explained(self.archive), self.open() as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def _require_file(self) -> Callable[[], Any]:
        if self.opener is None:
            raise Unreadable("not a regular file, or a link to one in the archive")
        return self.opener


def is_archive(path: Path) -> bool:
    return bool(SUFFIX.search(path.name)) and isinstance(trees.at(path), File)


def members(archive: File | Member, path: str, encoding: str | None) -> dict[str, Member]:
    """`encoding` is that of the names. One such as UTF-16, which no archive uses, is meant for a table inside."""
    names = encoding if encoding and "/".encode(encoding) == b"/" else "utf-8"
    entries, found, total = _zip if path.lower().endswith(".zip") else _tar, {}, 0
    with _explained(path):
        version, size = (archive.version, archive.size) if isinstance(archive, Member) else archive.version()
        # It stays open for as long as its members are in use.
        for count, (name, length, offset, opener) in enumerate(entries(archive.open(), names), start=1):
            total += length
            if total > max(FREE_BYTES, MOST_EXPANSION * size) or count > MOST_MEMBERS:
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
                found["/".join(parts)] = Member(path, version, length, archive.position + offset, opener)
    if clashes := found.keys() & {folder for name in found for folder in _parents(name)}:
        raise InputError(f"{path} has both a file and a folder called {min(clashes)}. Pack it again.")
    return dict(sorted(found.items()))


def _parents(name: str) -> Iterator[str]:
    while name := posixpath.dirname(name):
        yield name


def _zip(file: IO[bytes], encoding: str) -> Iterator[_Entry]:
    # macOS writes UTF-8 names without saying so.
    archive = zipfile.ZipFile(file, metadata_encoding=encoding)
    for info in archive.infolist():
        if info.flag_bits & 1:
            raise NotImplementedError("it has a password")
        if not (name := info.filename.replace("\\", "/")).endswith("/"):
            yield name, info.file_size, info.header_offset, partial(archive.open, info)


def _tar(file: IO[bytes], encoding: str) -> Iterator[_Entry]:
    archive, files, links = tarfile.open(fileobj=file, encoding=encoding), {}, []  # noqa: SIM115
    for info in archive:
        if info.isfile():
            files[posixpath.normpath(info.name)] = entry = info.size, info.offset, partial(archive.extractfile, info)
            yield info.name, *entry
        elif not info.isdir():
            links.append(info)
    # tarfile takes a cut or damaged header for the end. A true end is followed by zeros alone.
    ending = archive.fileobj.read(16 * CHUNK_BYTES) if archive.fileobj else b""
    if not ending or ending.strip(b"\0"):
        raise tarfile.ReadError("it ends early")
    for info in links:
        target = posixpath.join(posixpath.dirname(info.name), info.linkname) if info.issym() else info.linkname
        size, offset, opener = files.get(posixpath.normpath(target), (0, 0, None))
        yield info.name, size, offset, opener


@contextmanager
def _explained(path: str) -> Iterator[None]:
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
    except (OSError, Unreadable, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{path} cannot be read as an archive ({cause}). Download or pack it again.") from None
