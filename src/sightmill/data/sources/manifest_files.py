"""Find the files that a manifest names."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from sightmill.artifacts import Skipped
from sightmill.core import InputError
from sightmill.core.params.schema import DataParams
from sightmill.data.sources.listing import SPLIT_NAMES, Content, Listing, SourceFile
from sightmill.data.sources.manifest import Manifest, Row
from sightmill.data.sources.trees import Tree

IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|webp|bmp|gif|tiff?|hei[cf]|avif)$", re.IGNORECASE)


def read(tree: Tree, manifests: Mapping[str, Manifest], data: DataParams) -> Listing:
    """Several manifests are named after their splits, as train.csv and test.csv are."""
    columns = ", ".join(f"{role} from {name!r}" for role, name in next(iter(manifests.values())).columns.items())
    listing = Listing(layout=f"{' and '.join(manifests)} ({columns})")
    images = tree.under(data.images) if data.images else tree
    files: dict[tuple[str, str, str | None, str | None], SourceFile] = {}
    for name, manifest in manifests.items():
        listing.warnings.extend(manifest.warnings)
        listing.unlabelled.extend(Skipped(r.path, f"no label on line {r.line}") for r in manifest.rows if not r.label)
        rows = [row for row in manifest.rows if row.label]
        if len(manifests) > 1:
            rows = [replace(row, split=row.split or split_of(name)) for row in rows]
        for row, found in zip(rows, _Finder(images, tree.name(name)).find_all(rows), strict=True):
            if found is None:
                listing.skipped.append(Skipped(row.path, f"no such file (line {row.line})"))
            else:
                path = _inside(found[0])
                files[path, row.label, row.split, row.group] = SourceFile(
                    found[1], path, row.label, row.split, row.group
                )
    # In name order, so that sorting the rows changes nothing.
    listing.files.extend(files[key] for key in sorted(files, key=str))
    return listing


def split_of(name: str) -> str | None:
    return SPLIT_NAMES.get(posixpath.splitext(name)[0].lower())


class _Finder:
    def __init__(self, tree: Tree, manifest: str) -> None:
        self._tree, self._manifest = tree, manifest
        self._listed: dict[str, dict[str, list[str]]] = {}

    def find_all(self, rows: Sequence[Row]) -> list[tuple[str, Content] | None]:
        found = [self._at_its_path(row) for row in rows]
        # Only when no row is found there, so that a namesake never stands in for one missing file.
        if not any(found):
            found = [self._only(row, self._by_ending.get(_folded(_path(row)), [])) for row in rows]
        if not any(found):
            raise InputError(
                f"None of the files that {self._manifest} names, such as {rows[0].path!r} on line {rows[0].line}, is "
                f"under {self._tree.name()}. Name their folder with -S data.images=DIR, or the column that holds "
                "their paths with -S data.path_column=NAME."
            )
        return found

    def _at_its_path(self, row: Row) -> tuple[str, Content] | None:
        for path in (posixpath.normpath(row.path), _path(row)):
            if content := self._tree.get(path):
                return path, content
        # A folder at a time, since the manifest may be beside far more than the dataset.
        paths = [""]
        for part in _path(row).split("/"):
            if part in ("", ".."):
                paths = [posixpath.join(path, part or "/") for path in paths]
            else:
                paths = [posixpath.join(path, name) for path in paths for name in self._names(path)[_folded(part)]]
        return self._only(row, paths)

    def _only(self, row: Row, paths: Sequence[str]) -> tuple[str, Content] | None:
        files = [(path, content) for path in sorted(paths) if (content := self._tree.get(path))]
        if len(files) > 1:
            raise InputError(
                f"{self._manifest}, line {row.line}: {row.path!r} could be {files[0][0]} or {files[1][0]}. "
                "Write whole paths, or name the images' folder with -S data.images=DIR."
            )
        return files[0] if files else None

    def _names(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listed:
            self._listed[folder] = defaultdict(list)
            for name in self._tree.children(folder):
                for key in _spellings(name):
                    self._listed[folder][key].append(name)
        return self._listed[folder]

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self._tree.files:
            for key in _spellings(path):
                while key := key.partition("/")[2]:
                    paths[key].append(path)
        return paths


def _spellings(path: str) -> set[str]:
    """With and without the extension, in any letter case, as Windows and macOS would match it."""
    return {_folded(path), _folded(IMAGE_SUFFIX.sub("", path))}


def _path(row: Row) -> str:
    return posixpath.normpath(row.path.replace("\\", "/"))


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _inside(path: str) -> str:
    """A place in the snapshot for any path: never above it, and with no hidden part for DVC to pass over."""
    return "/".join(f"_{part}" if part.startswith(".") or not part else part for part in path.split("/"))
