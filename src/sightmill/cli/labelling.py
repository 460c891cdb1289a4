"""`sightmill pick` and `sightmill review`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column

from sightmill.cli.options import (
    FormatOption,
    WorkspaceOption,
    open_quietly,
    overrides_option,
    port_option,
    print_table,
)
from sightmill.core import InputError, addresses, progress, tables, terminal
from sightmill.core.errors import some
from sightmill.workspace.layout import Workspace

if TYPE_CHECKING:
    from sightmill.review.picking import Chosen

_COLUMNS = ("path", "label", "confidence", "reason")
_Overrides = Annotated[list[str] | None, overrides_option("Change a param in params.yaml first.")]
_PATHS = "Images to label, or folders of them. If you name only files, they are shown even if they have labels."


def pick(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Unlabelled images, or folders of them.",
            show_default="those that `serve` kept, and the source's unlabelled images",
        ),
    ] = None,
    folder: WorkspaceOption = Path(),
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=10_000, metavar="COUNT", help="How many.")] = 50,
    output: FormatOption = "table",
    overrides: _Overrides = None,
) -> None:
    """Choose the images to label next: typical ones at first, and then those that the model is unsure of."""
    workspace, places = _open(folder, paths or [], _parsed(overrides), "pick")
    from sightmill.api import labelling
    from sightmill.data.files.trees import printable

    chosen = labelling.pick(workspace, places, count)
    # A pick that has no answer still has every column.
    blank = dict.fromkeys(max((p.answer for p in chosen.picks), key=len, default=()))
    rows = [{"path": printable(str(p.file)), **blank, **p.answer, "reason": p.reason} for p in chosen.picks]
    for row in rows:
        row["confidence"] = row["confidence"] and round(row["confidence"], 6)
    if output == "json":
        progress.result(json.dumps(rows, indent=1))
    elif output == "csv":
        tables.write_rows(terminal.stdout(), list(rows[0] if rows else _COLUMNS), [list(row.values()) for row in rows])
    elif rows:
        here = f"{Path.cwd()}/"
        print_table(
            ["LABEL", "CONFIDENCE", "REASON", Column("PATH", overflow="fold")],
            ([*_answer(r), r["reason"], r["path"].removeprefix(here)] for r in rows),
        )
    unread = [printable(file.name) for file in chosen.unreadable]
    progress.heading(_summary(chosen, unread, _option(folder)))


def review(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help=_PATHS, show_default="the picks and the suspects")
    ] = None,
    folder: WorkspaceOption = Path(),
    port: Annotated[int, port_option("The port.")] = 5002,
    host: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Let colleagues label too. 0.0.0.0 opens it to the network.", show_default=False
        ),
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Only write the labels, with the decisions, as a manifest.")
    ] = None,
    table: Annotated[
        Path | None, typer.Option("--import", metavar="FILE.csv", help="Only take decisions from rows of path,label.")
    ] = None,
    overrides: _Overrides = None,
) -> None:
    """Label new images, and decide the suspected wrong labels, on a local page. It makes the workspace if need be."""
    if export and (paths or table):
        raise InputError("--export writes every label of the workspace, so it takes no PATH or --import.")
    if host and (export or table):
        raise InputError("--host is for the page, which --export and --import do not serve. Leave it out.")
    settings = _parsed(overrides)
    # It is for that table alone. Saved, it would garble the next.
    encoding = settings.pop("data.encoding", None) if table else None
    workspace, places = _open(folder, paths or [], settings, f"review-{port}")
    from sightmill.api import labelling

    if table:
        done = labelling.import_labels(workspace, table.expanduser(), encoding)
        same = f", and {done.unchanged:,} known already" * bool(done.unchanged)
        classes = f" New classes: {some(done.new_classes, 8)}." * bool(done.new_classes)
        new = f"{done.new:,} label{'s' * (done.new != 1)}"
        progress.result(f"Imported {new}{same}.{classes} To train: sightmill run{_option(folder)}")
    elif export:
        progress.result(f"Wrote {labelling.export_labels(workspace, export):,} rows to {export}")
    else:
        labelling.review(workspace, places, port, host)


def _parsed(overrides: list[str] | None) -> dict[str, Any]:
    from sightmill.core.params.file import parse_overrides

    return parse_overrides(overrides or ())


def _open(folder: Path, paths: list[str], settings: dict[str, Any], log: str) -> tuple[Workspace, list[Path]]:
    places = [addresses.locate(path, Workspace.at(folder).downloads) for path in paths]
    if settings or not Workspace.at(folder).exists():
        from sightmill.api import labelling

        labelling.workspace_for(folder, paths, settings)
    return open_quietly(folder, log), places


def _option(folder: Path) -> str:
    return "" if folder == Path() else f" -w {shlex.quote(str(folder))}"


def _answer(row: dict[str, Any]) -> tuple[str, str]:
    from sightmill.artifacts import written
    from sightmill.inference.classifier import label_in

    return ("", "") if row["confidence"] is None else (written(label_in(row)), f"{row['confidence']:10.1%}")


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
