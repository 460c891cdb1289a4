"""Find the file that a row names, even if the path was written on another machine."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from urllib.parse import unquote

from sightmill.artifacts import Label
from sightmill.core import InputError, addresses
from sightmill.core.secrets import without_passwords
from sightmill.data.files.content import Content
from sightmill.data.files.trees import Tree
from sightmill.data.sources import words
from sightmill.data.sources.listing import IMAGE_SUFFIX, NAMES_IMAGE, is_image, is_notes

Found = tuple[str, Content] | None

_FOREIGN = re.compile(r"[/\\~]|[a-z][a-z0-9+-]*:[/\\]", re.IGNORECASE)
# How Label Studio names a file on its own disk, and one that was uploaded to it.
_LOCAL_FILE = re.compile(r"/(?:data/local-files/?\?d|storage-data/uploaded/?\?filepath)=([^&]*)")
_UPLOAD = re.compile(r"(?:^|/data/)upload/\d+/(?:[0-9a-f]{8}-)?([^/]+)$")


@dataclass(frozen=True, slots=True)
class Row:
    # Such as "line 7".
    place: str
    path: str
    # None where the image has not been labelled.
    label: Label | None = None
    split: str | None = None
    group: str | None = None
    # A folder or a split that the file is likely to be in, to tell it from its namesakes.
    within: str | None = None


class Finder:
    def __init__(self, tree: Tree, aside: Container[str]) -> None:
        self.tree, self._aside = tree, aside
        self._listed: dict[str, dict[str, list[str]]] = {}

    def knows(self, cell: str) -> bool:
        """Whether an image has this name. It is a quick test of a column, so the folders do not count."""
        path = self._at_address(cell) or _path(Row("", cell))
        if (self.tree.get(path) and is_image(path) and path not in self._aside) or _UPLOAD.search(path):
            return True
        return any(p not in self._aside for p in self._by_ending.get(_folded(posixpath.basename(path)), ()))

    def names_image(self, line: str) -> bool:
        """By its extension, or else at the start of the line."""
        return bool(NAMES_IMAGE.search(line)) or self.knows(re.split(r"[\s,;|]", line.strip())[0].strip("\"'"))

    def find_all(self, rows: Sequence[Row]) -> list[Found]:
        found = [self._at_its_path(row) for row in rows]
        for is_foreign in (False, True):
            alike = [n for n, row in enumerate(rows) if bool(_FOREIGN.match(row.path)) == is_foreign]
            # Only when no such row is found there, so that a namesake never stands in for one missing file.
            if not any(found[n] for n in alike) and (is_foreign or not any(found)):
                for number, file in zip(alike, self._by_endings([rows[n] for n in alike], is_foreign), strict=True):
                    found[number] = file
        return found

    def _at_address(self, cell: str) -> str | None:
        """The path of an address in the tree's own bucket."""
        return addresses.relative(cell, self.tree.name()) if "://" in cell else None

    def _at_its_path(self, row: Row) -> Found:
        for path in dict.fromkeys((self._at_address(row.path) or posixpath.normpath(row.path), _path(row))):
            if content := self.tree.get(path):
                return path, content
        # A folder at a time, since the manifest may be beside far more than the dataset.
        paths = [""]
        for part in _path(row).split("/"):
            if part in ("", ".."):
                paths = [posixpath.join(path, part or "/") for path in paths]
            else:
                paths = [posixpath.join(p, name) for p in paths for name in self._names(p).get(_folded(part), ())]
        return self._only(row, paths)

    def _by_endings(self, rows: Sequence[Row], is_foreign: bool) -> list[Found]:
        matches = [self._longest_ending(row, is_foreign) for row in rows]
        starts = {start for start, paths in matches if paths}
        # Where other rows match from a folder further up, this row's file is missing and the match is a namesake.
        true_starts = {start for start in starts if not any(start[:cut] in starts for cut in range(len(start)))}
        found, owners = [], dict[str, tuple[tuple[str, ...], Row]]()
        for row, (start, paths) in zip(rows, matches, strict=True):
            found.append(file := self._only(row, paths) if start in true_starts else None)
            if file and row.label is not None and (first := owners.setdefault(file[0], (start, row)))[0] != start:
                raise InputError(
                    f"{row.place}: both {row.path!r} and {first[1].path!r} could be {file[0]}. "
                    "Write the paths as they are on this machine."
                )
        return found

    def _longest_ending(self, row: Row, is_foreign: bool) -> tuple[tuple[str, ...], list[str]]:
        """The folders before the ending, and the files that have it."""
        start, paths = _folded(_path(row)).split("/"), list[str]()
        if (upload := _UPLOAD.search(_path(row))) and start[-1] not in self._by_ending:
            return ("upload",), self._by_upload_name.get(_as_uploaded(upload[1]), [])
        ending: list[str] = []
        while start and (longer := self._by_ending.get("/".join([start[-1], *ending]))):
            paths, ending = longer, [start.pop(), *ending]
        if start and len(ending) == 1:
            # A name alone is weak evidence: train/1.jpg is not test/1.jpg.
            if not is_foreign:
                paths = [path for path in paths if "/" not in path]
            elif split := words.split_in(start[-1]):
                paths = [path for path in paths if _split_of(path) in (split, None)]
        return tuple(start), paths

    def _only(self, row: Row, paths: Sequence[str]) -> Found:
        for fits in (
            lambda path: path not in self._aside,
            lambda path: row.within in path.split("/"),
            lambda path: _split_of(path) == (row.split or row.within or ""),
            lambda path: row.label in path.split("/"),
        ):
            paths = list(filter(fits, paths)) or paths if len(paths) > 1 else paths
        if len(paths) > 1 and row.label is None and not row.within:
            return None
        files = [(path, content) for path in sorted(paths) if (content := self.tree.get(path))]
        if len(files) > 1:
            raise InputError(
                f"{row.place}: {row.path!r} could be {files[0][0]} or {files[1][0]}. "
                "Write whole paths, or name the images' folder with -S data.images=DIR."
            )
        return files[0] if files else None

    def _names(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listed:
            self._listed[folder] = defaultdict(list)
            for name in self.tree.children(folder):
                for key in _spellings(name):
                    self._listed[folder][key].append(name)
        return self._listed[folder]

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in filterfalse(is_notes, self.tree.files):
            for key in _spellings(path):
                while key:
                    paths[key].append(path)
                    key = key.partition("/")[2]
        return paths

    @cached_property
    def _by_upload_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self.tree.files:
            paths[_as_uploaded(posixpath.basename(path))].append(path)
        return paths


def without_secrets(cell: str) -> str:
    """A web address without its login and its signed query, since reports quote the rows that are not found."""
    if not addresses.is_address(cell):
        return cell
    cell = re.sub(r"^(https?://)[^/]*@", r"\1", without_passwords(cell), flags=re.IGNORECASE)
    if local := _LOCAL_FILE.search(cell):
        return cell[: local.end()]
    return cell.partition("?")[0] if cell.lower().startswith("http") else cell


def _split_of(path: str) -> str | None:
    return words.split_in(posixpath.dirname(path))


def _as_uploaded(name: str) -> str:
    """Label Studio turns spaces into underscores, and drops other punctuation."""
    return re.sub(r"[^-\w.]", "", _folded(name).replace(" ", "_"))


def _spellings(path: str) -> set[str]:
    """With and without the extension, in any letter case, as Windows and macOS would match it."""
    return {_folded(path), _folded(IMAGE_SUFFIX.sub("", path))}


def _path(row: Row) -> str:
    path = row.path
    if local := _LOCAL_FILE.search(path):
        path = unquote(local[1])
    elif path.lower().startswith(("http://", "https://", "file://", "/data/upload/")):
        path = unquote(path.partition("?")[0]).removeprefix("file://")
    return posixpath.normpath(path.replace("\\", "/"))


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()
