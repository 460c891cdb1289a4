"""`sightmill pick` and `sightmill review`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Column

from sightmill.cli.options import FormatOption, WorkspaceOption, open_quietly, port_option, print_table
from sightmill.core import InputError, progress, tables, terminal
from sightmill.core.errors import some

if TYPE_CHECKING:
    from sightmill.review.picking import Chosen

_COLUMNS = ("path", "label", "confidence", "reason")
_PATHS = "Images to label, or folders of them. If you name only files, they are shown even if they have labels."


def pick(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Unlabelled images, or folders of them.",
            show_default="those that `serve` kept, and the source's unlabelled images",
        ),
    ] = None,
    folder: WorkspaceOption = Path(),
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=10_000, metavar="COUNT", help="How many.")] = 50,
    output: FormatOption = "table",
) -> None:
    """Choose the images to label next: those that the champion is unsure of, or has seen nothing like."""
    workspace = open_quietly(folder, "pick")
    from sightmill.api import labelling
    from sightmill.artifacts import written
    from sightmill.data.files.trees import printable
    from sightmill.inference.classifier import label_in

    chosen = labelling.pick(workspace, paths or (), count)
    rows = [
        {"path": printable(str(p.file)), **p.answer, "confidence": round(p.answer["confidence"], 6), "reason": p.reason}
        for p in chosen.picks
    ]
    if output == "json":
        progress.result(json.dumps(rows, indent=1))
    elif output == "csv":
        tables.write_rows(terminal.stdout(), list(rows[0] if rows else _COLUMNS), [list(row.values()) for row in rows])
    elif rows:
        here = f"{Path.cwd()}/"
        print_table(
            ["LABEL", "CONFIDENCE", "REASON", Column("PATH", overflow="fold")],
            (
                [written(label_in(r)), f"{r['confidence']:10.1%}", r["reason"], r["path"].removeprefix(here)]
                for r in rows
            ),
        )
    unread = [printable(file.name) for file in chosen.unreadable]
    progress.heading(_summary(chosen, unread, "" if folder == Path() else f" -w {shlex.quote(str(folder))}"))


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
    workspace = open_quietly(folder, f"review-{port}")
    from sightmill.api import labelling

    if export and paths:
        raise InputError("--export writes every label of the workspace, so it takes no PATH. Leave that out.")
    if export:
        progress.result(f"Wrote {labelling.export_labels(workspace, export):,} rows to {export}")
    else:
        labelling.review(workspace, paths or [], port)


def _summary(chosen: "Chosen", unread: list[str], option: str) -> str:
    if not chosen.files:
        return (
            "No images are waiting for a label. Give a folder of them, or set monitor.keep_images to true so that "
            "`serve` keeps some."
        )
    kinds = {
        "already labelled": chosen.labelled,
        "near copies": chosen.copies,
        f"unreadable ({some(unread)})": len(unread),
    }
    passed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    lines = [f"Picked {len(chosen.picks):,} of {chosen.files:,} files." + f" Passed over: {passed}." * bool(passed)]
    if chosen.is_trial:
        lines.append("All of them are test images, which have labels. So this was a trial, and nothing was saved.")
    elif chosen.picks:
        lines.append(f"To label them: sightmill review{option}")
    return "\n".join(lines)
