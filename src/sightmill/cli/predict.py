"""`sightmill predict`."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import chain, tee
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sightmill.cli.options import WorkspaceOption
from sightmill.core import InputError, progress, tables, terminal
from sightmill.core.workspace import Workspace

if TYPE_CHECKING:
    from sightmill.inference.classifier import Classifier

Row = dict[str, Any]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Images, or folders to search for them.")],
    folder: WorkspaceOption = Path(),
    model: Annotated[str, typer.Option(metavar="champion|N", help="The version to use.")] = "champion",
    output: Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print.")] = Format.table,
    min_confidence: Annotated[
        float | None, typer.Option(metavar="P", help="Mark answers less sure than this, such as 0.9, for review.")
    ] = None,
) -> None:
    """Classify images. A file that cannot be read is named and passed over."""
    workspace = Workspace.open(folder)
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"--min-confidence is {min_confidence:g}. It must be a number from 0 to 1 (0.9 is 90%).")
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Give image files, or a folder of them.")
    if not (count := sum(1 for _ in _files(paths))):
        raise InputError(f"{paths[0]} holds no files. Give image files, or a folder of them.")
    terminal.divert_libraries(workspace.log("predict"))
    # On the CPU, as in evaluation, so that the two agree and a training keeps its card.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from sightmill.registry.versions import require_working
    from sightmill.stages.store import trained_store

    store = trained_store(workspace)
    rows = _classify(require_working(store, int(store.find(model).version)), _files(paths), count)
    if min_confidence is not None:
        rows = _mark(rows, min_confidence)
    first = next(rows, None)
    if first is None:
        raise InputError("None of the files is an image that can be read. Give image files, or a folder of them.")
    {"table": _print_table, "csv": _print_csv, "json": _print_json}[output](first, chain([first], rows))


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    from sightmill.data.sources.trees import walk

    return (file for path in paths for file in (walk(path) if path.is_dir() else [path]) if file.is_file())


def _classify(classifier: "Classifier", files: Iterable[Path], count: int) -> Iterator[Row]:
    from sightmill.data.sources.trees import printable

    ahead, behind = tee(files)
    answers = classifier.probabilities(ahead)
    # On a terminal the rows themselves show the progress.
    if not terminal.stdout().isatty():
        answers = progress.track(answers, "Classifying", count)
    for answer, file in zip(answers, behind, strict=True):
        if isinstance(answer, str):
            progress.heading(f"Skipped {printable(str(file))}: {answer}")
        else:
            yield {"path": printable(str(file)), **classifier.describe(answer)}


def _mark(rows: Iterable[Row], least: float) -> Iterator[Row]:
    marked = total = 0
    for row in rows:
        review = row["confidence"] < least
        marked, total = marked + review, total + 1
        yield row | {"review": review}
    if total:
        progress.heading(f"{marked:,} of {total:,} images are below {least:g}, and marked for review")


def _print_table(first: Row, rows: Iterable[Row]) -> None:
    width = max(map(len, ["LABEL", *first["probabilities"]]))
    print(f"{'LABEL':{width}}  CONFIDENCE  {'REVIEW  ' * ('review' in first)}PATH", file=terminal.stdout())
    for row in rows:
        review = f"{'review' * row['review']:8}" if "review" in row else ""
        print(f"{row['label']:{width}}  {row['confidence']:10.1%}  {review}{row['path']}", file=terminal.stdout())


def _print_csv(first: Row, rows: Iterable[Row]) -> None:
    header = [name for name in first if name != "probabilities"]
    cells = ([round(row[name], 6) if name == "confidence" else row[name] for name in header] for row in rows)
    tables.write_rows(terminal.stdout(), header, cells)


def _print_json(first: Row, rows: Iterable[Row]) -> None:
    for row in rows:
        print("[\n" if row is first else ",\n", json.dumps(row), sep="", end="", file=terminal.stdout())
    print("\n]", file=terminal.stdout())
