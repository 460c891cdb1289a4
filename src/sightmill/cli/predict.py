"""`sightmill predict`."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from sightmill.cli.options import FormatOption, ModelOption, WorkspaceOption, open_for_model
from sightmill.core import InputError, progress, tables, terminal

Row = dict[str, Any]
_CONFIDENCE = "CONFIDENCE", "confidence", "10.1%"


def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Images, or folders to search for them.")],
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
) -> None:
    """Classify images. A file that cannot be read is named and passed over."""
    workspace = open_for_model(folder, model, "predict")
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"--min-confidence is {min_confidence:g}. It must be a number from 0 to 1 (0.9 is 90%).")
    from sightmill.api import prediction

    rows = prediction.predict(paths, workspace, model, top, explain)
    rows = _mark(rows, min_confidence)
    first = next(rows)
    {"table": _print_table, "csv": _print_csv, "json": _print_json}[output](first, chain([first], rows))


def _mark(rows: Iterable[Row], least: float | None) -> Iterator[Row]:
    """Besides those that the model marks itself."""
    marks = []
    for row in rows:
        if least is not None:
            row["review"] = row.get("review", False) or row["confidence"] < least
        marks += [row["review"]] if "review" in row else []
        yield row
    if marks:
        progress.heading(f"{sum(marks):,} of {len(marks):,} images are marked for review")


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
    def cells(row: Row) -> Row:
        own = {name: value for name, value in row.items() if name not in ("probabilities", "top", "familiar")}
        # With one label, the first of them is the answer, which has its columns already.
        others = list(enumerate(row.get("top", ()), start=1))["labels" not in row :]
        flat = own | {f"{name}_{place}": value for place, other in others for name, value in other.items()}
        flat["familiar"] = row["familiar"]
        return {name: round(value, 6) if isinstance(value, float) else value for name, value in flat.items()}

    tables.write_rows(terminal.stdout(), list(cells(first)), (list(cells(row).values()) for row in rows))


def _print_json(first: Row, rows: Iterable[Row]) -> None:
    for row in rows:
        print("[\n" if row is first else ",\n", json.dumps(row), sep="", end="", file=terminal.stdout())
    print("\n]", file=terminal.stdout())
