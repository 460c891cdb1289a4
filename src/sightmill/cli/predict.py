"""`sightmill predict`."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer
from rich.table import Column

from sightmill.cli.options import FormatOption, ModelOption, WorkspaceOption, open_for_model, print_table
from sightmill.core import InputError, addresses, progress, tables, terminal

if TYPE_CHECKING:
    from sightmill.api.daily import Job

Row = dict[str, Any]
_CONFIDENCE = "CONFIDENCE", "confidence", "10.1%"


def predict(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Images or folders, here or in a bucket.")],
    folder: WorkspaceOption = Path(),
    model: ModelOption = "champion",
    output: FormatOption = "table",
    min_confidence: Annotated[
        float | None, typer.Option(metavar="P", help="Mark answers less sure than this, such as 0.9, for review.")
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(metavar="K", min=1, help="Show K classes for each image: the answer and its runners-up."),
    ] = None,
    explain: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Also write a page of heat maps and the nearest training images."),
    ] = None,
    sheet: Annotated[
        Path | None,
        typer.Option("--append", metavar="SHEET.csv", help="Classify only the photos that it lacks, and add them."),
    ] = None,
    sort: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also copy each photo into a folder there for its answer.")
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Classify on this Dask scheduler's workers.", show_default="runtime.cluster"
        ),
    ] = None,
) -> None:
    """Classify images. A file that cannot be read is named and passed over."""
    workspace = open_for_model(folder, model, "predict")
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"--min-confidence is {min_confidence:g}. It must be a number from 0 to 1 (0.9 is 90%).")
    if explain and (sheet or sort):
        raise InputError("--explain is for a few photos. Use it apart from --append and --sort.")
    from sightmill.api import daily, prediction
    from sightmill.api.predictor import Asked

    asked = Asked(model, top, min_confidence, cluster)
    if not sheet and not sort:
        _print(_counted(prediction.predict(paths, workspace, asked, explain)), output)
        return
    with addresses.scratch() as downloads:
        places = [addresses.locate(path, downloads) for path in paths]
        job = daily.Job(places, workspace, sheet and sheet.expanduser(), sort and sort.expanduser())
        if sheet and output == "table":
            deque(job.answers(asked), 0)
        else:
            _print(job.answers(asked), output)
    _print_totals(job, sheet, terminal.stdout() if output == "table" else terminal.stderr())


def _counted(rows: Iterable[Row]) -> Iterator[Row]:
    marks = []
    for row in rows:
        marks += [row["review"]] if "review" in row else []
        yield row
    if marks:
        progress.heading(f"{sum(marks):,} of {len(marks):,} images are marked for review")


def _print(rows: Iterator[Row], output: str) -> None:
    if first := next(rows, None):
        {"table": _print_table, "csv": _print_csv, "json": _print_json}[output](first, chain([first], rows))
    elif output == "json":
        progress.result("[]")


def _print_totals(job: "Job", sheet: Path | None, stream: TextIO) -> None:
    from sightmill.artifacts import written

    columns = {"NEW": job.new, "IN THE SHEET": job.in_sheet} if sheet else {"PHOTOS": job.new}
    names = sorted(job.new.by_class | job.in_sheet.by_class)
    rows = [(written(name or ()), [totals.by_class[name] for totals in columns.values()]) for name in names]
    for title, name in {"(to review)": "to_review", "(unreadable)": "unreadable", "(all)": "photos"}.items():
        rows.append((title, [getattr(totals, name) for totals in columns.values()]))
    added = f"Added {job.new.photos:,} row{'s' * (job.new.photos != 1)} to {sheet}." * bool(sheet)
    lines = [added, job.sorted] if job.new.photos else ["There are no new photos."]
    print("\n" * (not sheet) + "\n".join(filter(None, lines)) + "\n", file=stream)
    headings = [Column("ANSWER"), *(Column(title, justify="right") for title in columns)]
    print_table(headings, ([title, *(f"{count:,}" for count in counts)] for title, counts in rows), stream)


def _print_table(first: Row, rows: Iterable[Row]) -> None:
    from sightmill.artifacts import written
    from sightmill.inference.classifier import label_in

    # Rows are printed as they come, so with several labels there is room for the two longest.
    title, count = ("LABELS", 2) if "labels" in first else ("LABEL", 1)
    width = max(len(title), len(", ".join(sorted(first["probabilities"], key=len)[-count:])))
    headings = f"{'FAMILIAR  ' * (first['familiar'] is not None)}{'REVIEW  ' * ('review' in first)}"
    measure, key, form = ("ANOMALY SCORE", "anomaly_score", "13.2f") if "anomaly_score" in first else _CONFIDENCE
    print(f"{title:{width}}  {measure}  {headings}PATH", file=terminal.stdout())
    for row in rows:
        marks = "" if row["familiar"] is None else f"{'yes' if row['familiar'] else 'NO':10}"
        marks += f"{'review' * row['review']:8}" if "review" in row else ""
        label = label_in(row)
        print(f"{written(label):{width}}  {row[key]:{form}}  {marks}{row['path']}", file=terminal.stdout())
        for other in row.get("top", ()):
            if other["label"] != label:
                # Set in, since with several labels it may also be part of the answer above.
                name = "  " * ("labels" in row) + other["label"]
                print(f"{name:{width}}  {other['confidence']:10.1%}", file=terminal.stdout())


def _print_csv(first: Row, rows: Iterable[Row]) -> None:
    from sightmill.api.predictor import cells

    tables.write_rows(terminal.stdout(), list(cells(first)), (list(cells(row).values()) for row in rows))


def _print_json(first: Row, rows: Iterable[Row]) -> None:
    for row in rows:
        print("[\n" if row is first else ",\n", json.dumps(row), sep="", end="", file=terminal.stdout())
    print("\n]", file=terminal.stdout())
