"""The images that could be labelled next."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from sightmill.artifacts import Index
from sightmill.core import InputError, storage
from sightmill.core.params import file as params_file
from sightmill.core.workspace import Workspace
from sightmill.data.labels import applying
from sightmill.data.sources import archives, trees
from sightmill.data.sources.listing import Unreadable
from sightmill.stages import labels, source

_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".heic", ".heif"}


def files(workspace: Workspace, paths: Sequence[Path]) -> Iterator[Path]:
    """Those in `paths`, or else those that `serve` kept and the source's unlabelled images. None is opened."""
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Give image files, or a folder of them.")
    if not paths:
        return filter(Path.is_file, _waiting(workspace))
    found = (file for path in paths for file in (trees.walk(path, workspace.owned) if path.is_dir() else [path]))
    if (first := next(remaining := filter(Path.is_file, found), None)) is None:
        raise InputError(f"{paths[0]} holds no files. Give image files, or a folder of them.")
    return chain([first], remaining)


def labelled(workspace: Workspace) -> set[str]:
    """The content hashes of the images that need no label."""
    index = Index.recall(workspace.index)
    decided = {digest for digest, d in labels.standing(workspace, index).items() if applying.needs_no_source(d)}
    return decided.union(entry.digest for entry in index.files) if index else decided


def _waiting(workspace: Workspace) -> Iterator[Path]:
    if workspace.kept.is_dir():
        yield from trees.walk(workspace.kept)
    data = params_file.check_part(params_file.read(workspace.params), "data.").data
    if data.path == source.SAMPLE or source.is_absent(data, workspace):
        return
    if archives.is_archive(top := workspace.resolve(data.path)):
        yield from _unpacked(workspace, top)
        return
    listed = {f.content.location for f in source.scan(data, workspace).files if isinstance(f.content, trees.DiskFile)}
    # A manifest may lie anywhere, so only the folders that it takes images from are its own.
    beside = (file for folder in sorted({file.parent for file in listed}) for file in sorted(folder.iterdir()))
    for file in trees.walk(top, workspace.owned) if top.is_dir() else beside:
        if file not in listed and file.suffix.lower() in _SUFFIXES and not trees.is_ignored(file.name):
            yield file


def _unpacked(workspace: Workspace, archive: Path) -> Iterator[Path]:
    """The archive's images that the snapshot has no label for, as files in the cache."""
    index = Index.recall(workspace.index)
    # The index leaves out a folder that wraps everything.
    known = {entry.path for entry in index.files} if index else set()
    folder = workspace.cache("unlabelled") / storage.digest(trees.stamp_of(archive.stat()))
    members = archives.open_archive(archive).files
    for name in sorted(members, key=lambda name: members[name].position):
        endings = (name.split("/", cut)[-1] for cut in range(name.count("/") + 1))
        if Path(name).suffix.lower() in _SUFFIXES and known.isdisjoint(endings):
            with suppress(Unreadable):
                if not (file := folder / storage.digest(name) / Path(name).name).is_file():
                    storage.write_bytes(file, b"".join(members[name].chunks()), durable=False)
                yield file
