"""The images that could be labelled next."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sightmill.core import storage
from sightmill.core.params import file as params_file
from sightmill.data.sources import archives, readers, trees
from sightmill.data.sources.listing import Content, Unreadable
from sightmill.workspace import source
from sightmill.workspace.layout import Workspace


def files(workspace: Workspace, paths: Sequence[Path]) -> Iterator[Path]:
    """Those in `paths`, or else those that `serve` kept and the source's unlabelled images. None is opened."""
    return trees.files_in(paths, workspace.owned) if paths else filter(Path.is_file, _waiting(workspace))


def _waiting(workspace: Workspace) -> Iterator[Path]:
    if workspace.kept.is_dir():
        yield from trees.walk(workspace.kept)
    data = params_file.load_part(workspace.params, "data.").data
    if data.path == source.SAMPLE or source.is_absent(data, workspace):
        return
    if archives.is_archive(top := workspace.resolve(data.path)):
        yield from _unpacked(workspace, top, readers.read(top, data).to_label)
    else:
        waiting = source.scan(data, workspace).to_label.values()
        yield from (file.location for file in waiting if isinstance(file, trees.DiskFile))


def _unpacked(workspace: Workspace, archive: Path, members: Mapping[str, Content]) -> Iterator[Path]:
    """As files in the cache."""
    folder = workspace.cache("unlabelled") / storage.digest(storage.stamp_of(archive.stat()))
    for name, member in sorted(members.items(), key=lambda item: item[1].position):
        with suppress(Unreadable):
            if not (file := folder / storage.digest(name) / Path(name).name).is_file():
                storage.write_bytes(file, b"".join(member.chunks()), durable=False)
            yield file
