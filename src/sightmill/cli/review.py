"""`sightmill review`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sightmill.cli.options import WorkspaceOption, port_option
from sightmill.core import InputError, ports, processes, progress, terminal
from sightmill.workspace.layout import Workspace

if TYPE_CHECKING:
    from sightmill.inference.classifier import Classifier
    from sightmill.review.desk import Desk

_PATHS = "Images to label, or folders of them. One file alone is shown even if it has a label."


def review(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help=_PATHS, show_default="the picks and the suspects")
    ] = None,
    folder: WorkspaceOption = Path(),
    port: Annotated[int, port_option("The port.")] = 5002,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Only write the labels, with the decisions, as a manifest.")
    ] = None,
) -> None:
    """Label new images, and decide the suspected wrong labels, on a local page."""
    from sightmill.review import labels_csv, server
    from sightmill.workspace.writer import upgrade_if_due

    workspace = Workspace.open(folder)
    if export:
        if paths:
            raise InputError("--export writes every label of the workspace, so it takes no PATH. Leave that out.")
        progress.result(f"Wrote {labels_csv.write(workspace, export):,} rows to {export}")
        return
    desk = desk_for(workspace, paths or [])
    upgrade_if_due(workspace)
    with ports.listen(ports.LOOPBACK, port, "--port") as listener, suppress(KeyboardInterrupt):
        terminal.divert_libraries(workspace.log(f"review-{port}"))
        processes.interrupt_on_signals()
        # A run may be training on it.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        progress.result(
            f"Open http://{ports.LOOPBACK}:{port} to review. Each decision is saved at once, and the next run uses it. "
            "Ctrl-C stops it."
        )
        server.serve(desk, lambda: (labels_csv.HEADER, labels_csv.rows(workspace)), listener)


def desk_for(workspace: Workspace, paths: list[Path]) -> "Desk":
    from sightmill.artifacts import Picks
    from sightmill.review import candidates
    from sightmill.review.desk import Desk
    from sightmill.review.suggestions import Suggester

    def load() -> "Classifier":
        from sightmill.exporting import loading
        from sightmill.workspace.versions import models

        champion = models.locate(workspace, "champion")
        return loading.load(champion.folder, champion.version)

    files, chosen = candidates.files(workspace, paths), Picks.recall(workspace.picks)
    if paths:
        return Desk(
            workspace, Suggester(load), files, (), "any" if len(paths) == 1 and paths[0].is_file() else "unlabelled"
        )
    return Desk(workspace, Suggester(load), files, chosen.picks if chosen else ())
