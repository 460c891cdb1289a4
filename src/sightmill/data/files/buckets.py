"""List an address through fsspec, and download each object, when it is wanted, to the path that stands for it.

A listing is whole or it is an error, and so is a download: neither is ever taken for a missing or unreadable file.
"""

import os
import posixpath
import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec

from sightmill.core import Failure, InputError, addresses, storage
from sightmill.core.errors import cause_of, disk_full
from sightmill.data.files.content import Unreadable

# What each kind of store calls the thing that changes with an object's bytes, the best first.
_VERSIONS = ("ETag", "etag", "md5Hash", "sha", "LastModified", "last_modified", "Last-Modified", "mtime", "created")
# After this many folders have been listed side by side, the one above them is.
_MOST_SIBLINGS = 16
_CREDENTIALS = {"s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"}
_ENDPOINT = {"s3": " and AWS_ENDPOINT_URL"}


@dataclass(frozen=True, slots=True)
class Object:
    system: fsspec.AbstractFileSystem
    # Where it is downloaded to, and its name in `system`.
    path: str
    key: str
    stamp: str
    # None where a web server does not say.
    size: int | None

    @property
    def mark(self) -> int:
        """The modification time, in nanoseconds, that is given to a copy of this version. So copies need no index."""
        return 10**18 + int(storage.digest(addresses.behind(self.path), self.stamp), 16) % (5 * 10**14) * 1000

    def is_here(self) -> bool:
        with suppress(OSError):
            return (status := os.stat(self.path)).st_mtime_ns == self.mark and self.size in (None, status.st_size)  # noqa: PTH116
        return False

    def fetch(self) -> None:
        if self.is_here():
            return
        if any(len(os.fsencode(part)) > os.pathconf("/", "PC_NAME_MAX") for part in self.path.split("/")):
            raise Unreadable("its name is too long for this file system")
        try:
            with storage.replacing(Path(self.path), durable=False) as partial:
                self.system.get_file(self.key, str(partial))
                if self.size not in (None, size := partial.stat().st_size):
                    raise OSError(f"it has {size:,} bytes, and was listed with {self.size:,}")
                os.utime(partial, ns=(self.mark, self.mark))
        # Each plugin raises errors of its own.
        except Exception as error:
            said = f"Could not download {addresses.behind(self.path)} ({_cause(error)}). Run again to go on from there."
            raise disk_full(str(error)) or Failure(said) from None

    def keep_as(self, copy: Path) -> None:
        """A lasting copy has been made, so the download becomes a link to it."""
        os.utime(copy, ns=(self.mark, self.mark))
        if not (path := Path(self.path)).is_symlink():
            with storage.replacing(path, durable=False) as partial:
                partial.symlink_to(os.path.relpath(copy.resolve(), path.parent.resolve()))


class Listings:
    """One look at any buckets. Nothing is remembered from one to the next, here or in fsspec."""

    def __init__(self) -> None:
        self._systems, self._objects = dict[str | None, fsspec.AbstractFileSystem](), dict[str, Object]()
        self._listed, self._siblings, self._children = set[str](), Counter[str](), defaultdict[str, set[str]](set)

    def at(self, path: str) -> Object | None:
        """The object that the user has named, or None for a folder."""
        with _explained(path, InputError):
            system, key = self._open(path)
            # A lone file needs no right to list, and a web server has no listing.
            if path != addresses.bucket_of(path) and re.search(r"\.\w+$", path):
                with suppress(FileNotFoundError, PermissionError):
                    if (info := system.info(key))["type"] == "file":
                        return self._add(system, path, key, info)
            self._list(path)
        if not (path in self._objects or path in self._children):
            raise InputError(f"There is nothing at {addresses.behind(path)}. Check the address.")
        return self._objects.get(path)

    def under(self, folder: str) -> dict[str, Object]:
        """By their paths from it."""
        self._require(folder)
        start = f"{folder}/"
        return {path[len(start) :]: found for path, found in self._objects.items() if path.startswith(start)}

    def get(self, path: str, root: str) -> Object | None:
        """All of `root` is listed at once, and elsewhere only what is near."""
        if path not in self._objects and path not in (root, addresses.bucket_of(path)):
            self._require(root if root in _upwards(path) else posixpath.dirname(path))
        return self._objects.get(path)

    def children(self, folder: str, root: str) -> Collection[str]:
        """Outside `root`, only those that have been come across."""
        if root in _upwards(folder):
            self._require(root)
        return self._children.get(folder, ())

    def _require(self, folder: str) -> None:
        if self._listed.isdisjoint(above := list(_upwards(folder))):
            while len(above) > 1 and self._siblings[above[1]] >= _MOST_SIBLINGS:
                del above[0]
            # No InputError, which a reader would take for a table that does not fit, and go on without.
            with _explained(above[0], Failure):
                self._list(above[0])

    def _list(self, folder: str) -> None:
        system, key = self._open(folder)
        start = f"{key.rstrip('/')}/"
        # Where a plugin has no `find` of its own, fsspec's would pass over a folder that it fails to list.
        options = {"on_error": "raise"} if _walks(system) else {}
        for name, info in system.find(key, detail=True, **options).items():
            if name == key and not name.endswith("/"):
                self._add(system, folder, name, info or system.info(name))
            elif name == start:
                # It marks a folder that is there, though it may be empty.
                self._children.setdefault(folder, set())
            elif name.startswith(start) and not name.endswith("/") and info["type"] != "directory":
                self._add(system, f"{folder}/{addresses.escaped(name[len(start) :])}", name, info)
        for path in self._objects.keys() & self._children.keys():
            # Some tools mark a folder with an empty object of its name.
            if self._objects.pop(path).size:
                raise InputError(f"{addresses.behind(path)} is both a file and a folder. Rename one.")
        self._listed.add(folder)
        self._siblings[posixpath.dirname(folder)] += 1
        self._forget_the_deleted(folder)

    def _add(self, system: fsspec.AbstractFileSystem, path: str, key: str, info: Mapping[str, Any]) -> Object:
        # With nothing to tell one version from the next, it is downloaded every time.
        version = next((str(info[name]).strip('"') for name in _VERSIONS if info.get(name)), None) or uuid.uuid4().hex
        self._objects[path] = Object(system, path, key, f"{info['size']}-{version}", info["size"])
        child = path
        while addresses.behind(parent := posixpath.dirname(child)):
            is_known = bool(self._children.get(parent))
            self._children[parent].add(posixpath.basename(child))
            if is_known:
                break
            child = parent
        return self._objects[path]

    def _forget_the_deleted(self, top: str) -> None:
        for folder, _, names in os.walk(top, topdown=False):
            with suppress(OSError):
                for name in names:
                    if f"{folder}/{name}" not in self._objects and not name.startswith(".partial-"):
                        Path(folder, name).unlink()
                if folder not in self._children:
                    Path(folder).rmdir()

    def _open(self, path: str) -> tuple[fsspec.AbstractFileSystem, str]:
        address = str(addresses.behind(path))
        if (bucket := addresses.bucket_of(path)) not in self._systems:
            scheme = address.partition(":")[0]
            try:
                fsspec.get_filesystem_class(scheme)
            except ImportError as error:
                remedy = "Install Sightmill as sightmill[s3]." if scheme.startswith("s3") else f"{error}."
                raise InputError(f"{address} needs a plugin that is not installed. {remedy}") from None
            except ValueError:
                raise InputError(f"{address} begins with {scheme}://, which fsspec does not know. Check it.") from None
            options = {"skip_instance_cache": True, "use_listings_cache": False}
            self._systems[bucket] = fsspec.url_to_fs(address, **options)[0]
        return self._systems[bucket], fsspec.core.strip_protocol(address)


def _walks(system: fsspec.AbstractFileSystem) -> bool:
    name = "_find" if system.async_impl else "find"
    return getattr(type(system), name).__module__ in ("fsspec.spec", "fsspec.asyn")


def _upwards(folder: str) -> Iterator[str]:
    while addresses.behind(folder):
        yield folder
        folder = posixpath.dirname(folder)


@contextmanager
def _explained(path: str, kind: type[Failure]) -> Iterator[None]:
    """`kind` is for what trying again would not cure."""
    try:
        yield
    except Failure as error:
        raise kind(str(error)) from None
    except Exception as error:
        address, cause = str(addresses.behind(path)), _cause(error)
        scheme = address.partition(":")[0]
        if isinstance(error, FileNotFoundError) and not isinstance(error.__cause__, OSError):
            cause = "not found" if cause == address else cause
            raise kind(f"Cannot list {address} ({cause}). Check the address{_ENDPOINT.get(scheme, '')}.") from None
        if isinstance(error, PermissionError) or re.search("Credential|Profile|Token", type(error).__name__):
            where = f", in {_CREDENTIALS[scheme]}" if scheme in _CREDENTIALS else ""
            raise kind(f"No access to {address} ({cause}). Check the credentials{where}.") from None
        raise Failure(
            f"Cannot list {address} ({cause}). Check the network{_ENDPOINT.get(scheme, '')}, and run again."
        ) from None


def _cause(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return cause_of(OSError(error.strerror))
    return cause_of(error) or type(error).__name__
