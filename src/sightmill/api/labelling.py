"""`sightmill pick` and `sightmill review`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sightmill.api import outputs
from sightmill.artifacts import count_classes
from sightmill.core import InputError, addresses, ports, private, processes, tables
from sightmill.core.errors import some
from sightmill.core.params import file as params_file
from sightmill.core.params.file import Settings
from sightmill.core.params.schema import DataParams
from sightmill.data.files import archives, trees
from sightmill.data.sources import readers
from sightmill.review import importing, labels_csv, server
from sightmill.review.desk import Desk
from sightmill.workspace.layout import Workspace
from sightmill.workspace.setup import prepare
from sightmill.workspace.writer import upgrade_if_due

if TYPE_CHECKING:
    from sightmill.review.picking import Chosen


def workspace_for(folder: Path, given: Sequence[str | Path], overrides: Settings) -> None:
    """Make one if there is none, with these images as its source."""
    if Workspace.at(folder).exists():
        if overrides:
            prepare(folder, None, overrides)
        return
    with addresses.scratch() as downloads:
        _make_workspace(folder, [addresses.locate(path, downloads) for path in given], overrides)


def _make_workspace(folder: Path, paths: Sequence[Path], overrides: Settings) -> None:
    if len(paths) == 1 and (isinstance(trees.at(paths[0]), trees.Folder) or archives.is_archive(paths[0])):
        wanted = params_file.check_part(overrides, "data.").data
        is_unlabelled = wanted.unlabelled if "data.unlabelled" in overrides else _has_no_labels(paths[0], wanted)
        prepare(folder, addresses.behind(paths[0]) or str(paths[0]), overrides | {"data.unlabelled": is_unlabelled})
    elif paths:
        missing = [path for path in paths if not trees.at(path)]
        raise InputError(
            f"{missing[0]} does not exist."
            if missing
            else f"{folder} is no workspace yet. To make it, give one folder."
        )


def _has_no_labels(images: Path, data: DataParams) -> bool:
    """One folder inside another is no label, and several may be days or cameras."""
    try:
        listing = readers.read(images, data, to_train=False)
    except readers.NoLabels:
        return True
    except InputError as error:
        raise InputError(f"{error} If the images have no labels at all, add -S data.unlabelled=true.") from None
    if len(classes := count_classes(file.label for file in listing.files)) > 1 and not listing.to_label:
        raise InputError(
            f"Every image in {trees.printable(str(images))} has a label already, from {listing.layout}: "
            f"{some(list(classes))}. To train on those, use `sightmill run`. If they are no labels, "
            "add -S data.unlabelled=true."
        )
    return len(classes) < 2


def pick(workspace: Workspace, paths: Sequence[Path], count: int) -> "Chosen":
    # Imported late, so that the review page opens sooner.
    from sightmill.review import picking

    upgrade_if_due(workspace)
    return picking.pick(workspace, paths, count)


def review(workspace: Workspace, paths: Sequence[Path], port: int, host: str | None = None) -> None:
    """Serve the page until Ctrl-C. With a `host`, colleagues may use it too."""
    desk = Desk(workspace, paths)
    upgrade_if_due(workspace)
    with ports.listen(host or ports.LOOPBACK, port, "--port") as listener, suppress(KeyboardInterrupt):
        processes.interrupt_on_signals()
        login, url = server.login_for(desk, bool(host)), ports.address_of(host or ports.LOOPBACK, port)
        own = ports.address_of(ports.LOOPBACK, port) if listener.getsockname()[0] == "0.0.0.0" else url
        links = f"To review, open {login.link(own)}" + f"\nGive colleagues {login.guests_link(url)}" * bool(host)
        rest = f"The page is at {url}. Each decision is saved at once, and the next run uses it. Ctrl-C stops it."
        private.tell(workspace.logins / f"review-{port}.txt", links, rest)
        server.serve(desk, listener, login, url)


def import_labels(workspace: Workspace, table: Path, encoding: str | None = None) -> importing.Imported:
    params_file.check({"data.encoding": encoding})
    upgrade_if_due(workspace)
    return importing.take(Desk(workspace, []), table, encoding)


def export_labels(workspace: Workspace, target: Path) -> int:
    """Returns the number of rows."""
    if target.suffix.lower() != ".csv" or target.is_dir():
        raise InputError(f"--export {target} is not a CSV file's name. Give one such as labels.csv.")
    outputs.require_outside(target, workspace)
    outputs.require_writable(target)
    tables.write_csv(target, labels_csv.HEADER, rows := labels_csv.rows(workspace))
    return len(rows)
