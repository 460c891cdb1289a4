"""`sightmill pick` and `sightmill review`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sightmill.api import outputs
from sightmill.core import InputError, ports, processes, progress, tables
from sightmill.review import labels_csv, server
from sightmill.review.desk import Desk
from sightmill.workspace.layout import Workspace
from sightmill.workspace.writer import upgrade_if_due

if TYPE_CHECKING:
    from sightmill.review.picking import Chosen


def pick(workspace: Workspace, paths: Sequence[Path], count: int) -> "Chosen":
    # Imported late, so that the review page opens sooner.
    from sightmill.review import picking

    upgrade_if_due(workspace)
    return picking.pick(workspace, paths, count)


def review(workspace: Workspace, paths: Sequence[Path], port: int) -> None:
    """Serve the page until Ctrl-C."""
    desk = Desk(workspace, paths)
    upgrade_if_due(workspace)
    with ports.listen(ports.LOOPBACK, port, "--port") as listener, suppress(KeyboardInterrupt):
        processes.interrupt_on_signals()
        progress.result(
            f"Open http://{ports.LOOPBACK}:{port} to review. Each decision is saved at once, and the next run uses it. "
            "Ctrl-C stops it."
        )
        server.serve(desk, listener)


def export_labels(workspace: Workspace, target: Path) -> int:
    """Returns the number of rows."""
    if target.suffix.lower() != ".csv" or target.is_dir():
        raise InputError(f"--export {target} is not a CSV file's name. Give one such as labels.csv.")
    outputs.require_outside(target, workspace)
    outputs.require_writable(target)
    tables.write_csv(target, labels_csv.HEADER, rows := labels_csv.rows(workspace))
    return len(rows)
