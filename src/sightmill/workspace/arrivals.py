"""Keep a scheduled run from training on a folder that is half written, or half gone."""

from collections.abc import Callable
from contextlib import suppress
from time import sleep

from sightmill.artifacts import Example, Index, by_class, count_classes
from sightmill.core import InputError, addresses, storage
from sightmill.core.params.schema import Params
from sightmill.data import rereading
from sightmill.data.files import archives, trees
from sightmill.data.files.content import Unreadable
from sightmill.evaluation import comparison
from sightmill.workspace import source
from sightmill.workspace.layout import Workspace

_MOST_LOOKS = 30
_IF_MEANT = "If that is meant, run `sightmill run` once; scheduled runs then go on from there."


def wait_until_quiet(workspace: Workspace, params: Params, say: Callable[[str], None]) -> None:
    """A source that only gains files, as from a camera, is never quiet. It is taken as it is in the end."""
    path, seconds = workspace.resolve(params.data.path), params.retrain.quiet_seconds
    if source.is_absent(params.data, workspace):
        raise InputError(f"{path} does not exist. Mount or restore it, or correct data.path.")
    memory, now = workspace.cache("quiet"), _stamps(workspace, params)
    if memory.is_file() and memory.read_text() == storage.digest(now):
        return
    say(f"Waiting until the images have not changed for {seconds} s")
    for _ in range(_MOST_LOOKS):
        sleep(seconds)
        before, now = now, _stamps(workspace, params)
        if before == now:
            storage.write_bytes(memory, storage.digest(now).encode())
            return
    if unsettled := [name for name, stamp in before.items() if now.get(name) != stamp]:
        raise InputError(
            f"{unsettled[0]} was still being written after {_MOST_LOOKS * seconds:,} s. The next run will try again."
        )
    say("Images keep arriving. Those that come from now on are left for the next run")


def remember_start(workspace: Workspace) -> None:
    """In a clone, no run has finished yet, so the snapshot that was pulled is the one to compare with."""
    if workspace.index.is_file() and not workspace.accepted.is_file():
        storage.write_bytes(workspace.accepted, workspace.index.read_bytes())


def check_source(workspace: Workspace, params: Params) -> None:
    """Before the snapshot is changed, since a later run may have nothing else to train on."""
    if workspace.accepted.is_file():
        index = source.snapshot_of(workspace).preview(source.scan(params.data, workspace))
        if notice := rereading.notice(Index.read(workspace.accepted), index):
            raise InputError(f"{notice} Nothing was trained. {_IF_MEANT}")
        _check_removed_images(workspace, index.files, params.retrain.max_removed)


def check_snapshot(workspace: Workspace, max_removed: float) -> None:
    """The source may have changed again while it was being copied."""
    if workspace.accepted.is_file():
        _check_removed_images(workspace, Index.read(workspace.index).files, max_removed)


def _check_removed_images(workspace: Workspace, files: list[Example], max_removed: float) -> None:
    """Compare them with those of the last run that finished. Renaming a file or a class loses nothing."""
    before = by_class((entry.digest, entry.label) for entry in Index.read(workspace.accepted).files)
    labels, known = {entry.digest: entry.label for entry in files}, set().union(*before.values())
    if vanished := comparison.follow_classes(
        before, labels, list(count_classes(entry.label for entry in files))
    ).removed:
        raise InputError(f"The class {vanished[0]} has vanished from the images, so nothing was trained. {_IF_MEANT}")
    if (gone := len(known - labels.keys())) > max_removed * len(known):
        raise InputError(
            f"{gone:,} of the {len(known):,} images ({gone / len(known):.0%}) are gone or changed, and "
            f"retrain.max_removed is {max_removed:.0%}, so nothing was trained. {_IF_MEANT}"
        )


def _stamps(workspace: Workspace, params: Params) -> dict[str, str]:
    top, stamps = workspace.resolve(params.data.path), {}
    if addresses.behind(top) and (found := trees.at(top)):
        if isinstance(found, trees.Folder):
            return {path: file.version()[0] for path, file in found.walk()}
        stamps[top.name] = found.version()[0]
    # What is half written may not parse, and what is being synced may go between listing and looking.
    with suppress(OSError, InputError):
        if top.is_file() and not stamps:
            stamps[top.name] = storage.stamp_of(top.stat())
        elif top.is_dir():
            stamps |= {path.name: storage.stamp_of(path.stat()) for path in top.glob("[!.]*") if path.is_file()}
        for file in () if archives.is_archive(top) else source.scan(params.data, workspace).files:
            with suppress(Unreadable):
                stamps[file.path] = file.content.stamp()
    return stamps
