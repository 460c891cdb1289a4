"""Where a workspace's images and labels come from: the source that its params name, its snapshot, and its journal."""

import tempfile
from dataclasses import replace
from pathlib import Path

from sightmill.artifacts import Index
from sightmill.core import InputError, addresses, storage
from sightmill.core.params import file as params_file
from sightmill.core.params.schema import DataParams, Params
from sightmill.data.files import archives, trees
from sightmill.data.files.trees import File
from sightmill.data.snapshot import Snapshot
from sightmill.data.sources.listing import Listing
from sightmill.data.sources.readers import read
from sightmill.decisions.journal import Journal
from sightmill.workspace import fingerprints
from sightmill.workspace.layout import Workspace

SAMPLE = "sample:digits"
_NOT_FOR_READING = {"max_skipped", "label_order"}
_OVERWRITTEN = "is in a folder that Sightmill overwrites. Move the images, or use another -w DIR."


def snapshot_of(workspace: Workspace) -> Snapshot:
    # Under `root`: a queued experiment has a snapshot of its own.
    return Snapshot(workspace.images, workspace.index, workspace.root / ".sightmill/cache/copies.json")


def journal_of(workspace: Workspace) -> Journal:
    home = Workspace.at(workspace.home)
    return Journal(home.labels, home.picks)


def is_source(path: Path, workspace: Workspace) -> bool:
    own = workspace.resolve(params_file.load_part(workspace.params, "data.path").data.path)
    return (addresses.behind(own) or own.resolve()) == (addresses.behind(path) or path.resolve())


def is_absent(data: DataParams, workspace: Workspace) -> bool:
    """A bucket never is. One that cannot be read is an error, since it is likely to have images that are newer."""
    top = workspace.resolve(data.path)
    return data.path != SAMPLE and not addresses.behind(top) and not top.exists()


def snapshot_stands_in(data: DataParams, workspace: Workspace) -> bool:
    """The source is not here, as in a clone, and the snapshot is a whole copy of it under the same settings."""
    if not (is_absent(data, workspace) and workspace.ingested_params.is_file() and workspace.index.is_file()):
        return False
    # A param that did not exist yet had the effect of its default.
    ingested = Params().flat() | storage.load(workspace.ingested_params, dict)
    same = all(ingested.get(f"data.{key}") == value for key, value in data.model_dump(exclude=_NOT_FOR_READING).items())
    return same and all((workspace.images / e.path).is_file() for e in Index.read(workspace.index).files)


def scan(data: DataParams, workspace: Workspace, downloads: Path | None = None) -> Listing:
    """The dataset that a workspace's params name. `downloads` is for a workspace that has yet to be made."""
    if data.path == SAMPLE:
        write_digits(workspace.cache("digits"))
        return read(workspace.cache("digits"), data)
    downloads, owned = downloads or workspace.downloads, workspace.owned
    top = workspace.home / addresses.locate(data.path, downloads)
    if top.is_dir() and workspace.home.is_relative_to(top.resolve()):
        raise InputError(
            f"The workspace {workspace.home} would be inside the images, where Sightmill never writes. "
            "Choose a folder outside them with -w DIR."
        )
    _refuse_owned({top}, owned)
    if is_absent(data, workspace) and workspace.dvc_lock.is_file() and not workspace.index.is_file():
        raise InputError(f"{top} does not exist. In a clone, fetch the snapshot with `dvc pull`; or set data.path.")
    if archives.SUFFIX.search(top.name) and not data.unlabelled and isinstance(archive := trees.at(top), File):
        code = fingerprints.code("sightmill.data.sources.readers")
        stamp = (data.path, archive.origin.stamp) if archive.origin else storage.stamp_of(top.stat())
        key = storage.digest(stamp, data.model_dump(exclude=_NOT_FOR_READING), code)
        return snapshot_of(workspace).recall(key) or replace(read(top, data), key=key)
    refuse_workspace(top)
    listing = read(top, located(data, downloads), owned)
    folders = {Path(file.content.text).parent for file in listing.files if isinstance(file.content, File)}
    # A manifest from `review --export` names the copies of picked images, which are never overwritten.
    _refuse_owned(folders - {journal_of(workspace).images}, owned)
    return listing


def located(data: DataParams, downloads: Path) -> DataParams:
    """As a reader takes them, where data.images is an address."""
    if not data.images or not addresses.is_address(data.images):
        return data
    return data.model_copy(update={"images": str(addresses.locate(data.images, downloads))})


def refuse_workspace(source: Path) -> None:
    if Workspace.at(source).exists():
        raise InputError(f"{source} is a Sightmill workspace, not a dataset. Give the folder that holds your images.")


def _refuse_owned(places: set[Path], owned: frozenset[Path]) -> None:
    for place in sorted(places):
        real = place.resolve()
        if not addresses.behind(place) and any(real.is_relative_to(folder) for folder in owned):
            raise InputError(f"{place} {_OVERWRITTEN}")


def write_digits(folder: Path) -> None:
    """Write the digits as CLASS/*.png, unless they are there."""
    if folder.is_dir():
        return
    from PIL import Image
    from sklearn.datasets import load_digits

    digits = load_digits()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        partial = Path(temporary, "digits")
        for number, (ink, label) in enumerate(zip(digits.images, digits.target, strict=True)):
            path = partial / str(label) / f"{number:04d}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((255 - ink * 255 / 16).round().astype("uint8")).save(path)
        partial.rename(folder)
