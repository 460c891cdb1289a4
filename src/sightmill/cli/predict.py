"""`sightmill predict`."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, tee
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sightmill.cli.options import Format, FormatOption, ModelOption, WorkspaceOption, check_report
from sightmill.core import InputError, progress, tables, terminal

if TYPE_CHECKING:
    from sightmill.inference.classifier import Classifier, Scores

Row = dict[str, Any]
_MOST_EXPLAINED = 200


def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Images, or folders to search for them.")],
    folder: WorkspaceOption = Path(),
    model: ModelOption = "champion",
    output: FormatOption = Format.table,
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
    familiar: Annotated[
        bool, typer.Option("--familiar", help="Add the `familiar` column to CSV. The other formats always have it.")
    ] = False,
) -> None:
    """Classify images. A file that cannot be read is named and passed over."""
    from sightmill.workspace.versions import models

    workspace = models.workspace_of(folder, model)
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"--min-confidence is {min_confidence:g}. It must be a number from 0 to 1 (0.9 is 90%).")
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Give image files, or a folder of them.")
    if not (count := sum(1 for _ in _files(paths))):
        raise InputError(f"{paths[0]} holds no files. Give image files, or a folder of them.")
    if explain:
        _check_explain(explain, paths, count, workspace is not None)
    terminal.divert_libraries(workspace.log("predict") if workspace else None)
    # On the CPU, as in evaluation, so that the two agree and a training keeps its card.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from sightmill.exporting import loading

    located = models.locate(workspace, model)
    if explain:
        from sightmill.api import prediction as explaining

        explaining.require_able(located)
    kept: dict[Path, Scores] = {}
    rows = _classify(
        loading.load(located.folder, located.version), _files(paths), count, top, kept if explain else None
    )
    if min_confidence is not None:
        rows = _mark(rows, min_confidence)
    first = next(rows, None)
    if first is None:
        raise InputError("None of the files is an image that can be read. Give image files, or a folder of them.")
    printers: dict[str, Callable[[Row, Iterable[Row]], None]]
    printers = {"table": _print_table, "csv": partial(_print_csv, familiar), "json": _print_json}
    printers[output](first, chain([first], rows))
    if explain and workspace:
        explaining.write(explain, workspace, located, kept)
        progress.heading(f"Wrote {explain}")


def _check_explain(page: Path, paths: Sequence[Path], count: int, has_workspace: bool) -> None:
    check_report(page, *paths, option="--explain")
    if not has_workspace:
        raise InputError("--explain shows training images, which an exported folder lacks. Use its workspace, with -w.")
    if count > _MOST_EXPLAINED:
        raise InputError(
            f"--explain takes {_MOST_EXPLAINED} images at most, and there are {count:,} files. Give fewer."
        )


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    from sightmill.data.sources.trees import walk

    return (file for path in paths for file in (walk(path) if path.is_dir() else [path]) if file.is_file())


def _classify(
    classifier: "Classifier", files: Iterable[Path], count: int, top: int | None, kept: "dict[Path, Scores] | None"
) -> Iterator[Row]:
    """Each file's scores also go into `kept`."""
    from sightmill.data.sources.trees import printable

    ahead, behind = tee(files)
    answers = classifier.answers(ahead)
    # On a terminal the rows themselves show the progress.
    if not terminal.stdout().isatty():
        answers = progress.track(answers, "Classifying", count)
    for answer, file in zip(answers, behind, strict=True):
        if isinstance(answer, str):
            progress.heading(f"Skipped {printable(str(file))}: {answer}")
        else:
            if kept is not None:
                kept[file] = answer
            yield {"path": printable(str(file)), **classifier.describe(answer, top)}


def _mark(rows: Iterable[Row], least: float) -> Iterator[Row]:
    marked = total = 0
    for row in rows:
        review = row["confidence"] < least
        marked, total = marked + review, total + 1
        yield row | {"review": review}
    if total:
        progress.heading(f"{marked:,} of {total:,} images are below {least:g}, and marked for review")


def _print_table(first: Row, rows: Iterable[Row]) -> None:
    from sightmill.artifacts import written
    from sightmill.inference.classifier import label_in

    # Rows are printed as they come, so with several labels there is room for the two longest.
    title, count = ("LABELS", 2) if "labels" in first else ("LABEL", 1)
    width = max(len(title), len(", ".join(sorted(first["probabilities"], key=len)[-count:])))
    headings = f"{'FAMILIAR  ' * (first['familiar'] is not None)}{'REVIEW  ' * ('review' in first)}"
    print(f"{title:{width}}  CONFIDENCE  {headings}PATH", file=terminal.stdout())
    for row in rows:
        marks = "" if row["familiar"] is None else f"{'yes' if row['familiar'] else 'NO':10}"
        marks += f"{'review' * row['review']:8}" if "review" in row else ""
        label = label_in(row)
        print(f"{written(label):{width}}  {row['confidence']:10.1%}  {marks}{row['path']}", file=terminal.stdout())
        for other in row.get("top", ()):
            if other["label"] != label:
                # Set in, since with several labels it may also be part of the answer above.
                name = "  " * ("labels" in row) + other["label"]
                print(f"{name:{width}}  {other['confidence']:10.1%}", file=terminal.stdout())


def _print_csv(familiar: bool, first: Row, rows: Iterable[Row]) -> None:
    def cells(row: Row) -> Row:
        own = {name: value for name, value in row.items() if name not in ("probabilities", "top", "familiar")}
        # With one label, the first of them is the answer, which has its columns already.
        others = list(enumerate(row.get("top", ()), start=1))["labels" not in row :]
        flat = own | {f"{name}_{place}": value for place, other in others for name, value in other.items()}
        # Only on request, since scripts may count on the number of columns.
        flat |= {"familiar": row["familiar"]} if familiar else {}
        return {name: round(value, 6) if isinstance(value, float) else value for name, value in flat.items()}

    tables.write_rows(terminal.stdout(), list(cells(first)), (list(cells(row).values()) for row in rows))


def _print_json(first: Row, rows: Iterable[Row]) -> None:
    for row in rows:
        print("[\n" if row is first else ",\n", json.dumps(row), sep="", end="", file=terminal.stdout())
    print("\n]", file=terminal.stdout())
