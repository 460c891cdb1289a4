"""The images that could be labelled next."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sightmill.artifacts import Pick
from sightmill.core import addresses, storage
from sightmill.core.params import file as params_file
from sightmill.data.files import archives, downloads, trees
from sightmill.data.files.buckets import Listings
from sightmill.data.files.content import Content, Unreadable
from sightmill.data.sources import readers
from sightmill.workspace import source
from sightmill.workspace.layout import Workspace


def files(workspace: Workspace, paths: Sequence[Path]) -> Iterator[Path]:
    """Those in `paths`, or else those that `serve` kept and the source's unlabelled images. None is opened."""
    if not paths:
        return filter(Path.is_file, _waiting(workspace))
    downloads.fetch(found := trees.files_in(paths, workspace.owned))
    return (Path(file.text) for file in found)


def of_picks(workspace: Workspace, picks: Sequence[Pick]) -> list[Path]:
    """One from a bucket is downloaded again if the cache has lost it, or if another clone picked it."""
    found = [workspace.resolve(at) if (at := addresses.behind(pick.file)) else pick.file for pick in picks]
    lost, listings = [file for file in found if addresses.behind(file) and not file.is_file()], Listings()
    downloads.fetch(filter(None, (trees.Folder(str(file.parent), listings=listings).get(file.name) for file in lost)))
    return found


def _waiting(workspace: Workspace) -> Iterator[Path]:
    if workspace.kept.is_dir():
        yield from trees.walk(workspace.kept)
    data = params_file.load_part(workspace.params, "data.").data
    if data.path == source.SAMPLE or source.is_absent(data, workspace):
        return
    top = workspace.resolve(data.path)
    waiting = (readers.read(top, data) if archives.is_archive(top) else source.scan(data, workspace)).to_label
    downloads.fetch(waiting.values())
    for name, content in sorted(waiting.items(), key=lambda item: item[1].position):
        with suppress(Unreadable):
            yield trees.on_disk(content) or _unpacked(workspace, name, content)


def _unpacked(workspace: Workspace, name: str, member: Content) -> Path:
    """As a file in the cache."""
    file = workspace.cache("unlabelled") / storage.digest(member.stamp()) / storage.digest(name) / Path(name).name
    if not file.is_file():
        storage.write_bytes(file, b"".join(member.chunks()), durable=False)
    return file
