"""`sightmill evaluate`."""

import json
import os
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from sightmill.cli.options import DataArgument, ModelOption, ReportOption, WorkspaceOption, check_report
from sightmill.core import progress, terminal
from sightmill.core.errors import some

if TYPE_CHECKING:
    from sightmill.operations.evaluate import Evaluation

_METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "calibration_error")
_MISTAKES_ON_SCREEN = 10


def evaluate(
    data: DataArgument,
    folder: WorkspaceOption = Path(),
    model: ModelOption = "champion",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every mistake.")] = False,
    report: ReportOption = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set-param", "-S", metavar="KEY=VALUE", help="A data param, for reading DATA. Repeatable."),
    ] = None,
) -> None:
    """Score a model on labelled images, such as last week's. It changes nothing in the workspace."""
    from sightmill.artifacts import Card
    from sightmill.core.params import file as params_file
    from sightmill.operations import models

    workspace, data = models.workspace_of(folder, model), data.expanduser()
    if report:
        check_report(report, data)
    # A manifest's columns are likely to be named as in the one that was trained on.
    own = params_file.read(workspace.params) if workspace else {}
    columns = {key: own[key] for key in own.keys() & {"data.path_column", "data.label_column"}}
    settings = params_file.check(columns | params_file.parse_overrides(overrides or ())).data
    terminal.divert_libraries(None)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    located = models.locate(workspace, model)
    from sightmill.operations import evaluate as evaluating

    with tempfile.TemporaryDirectory(prefix="sightmill-evaluate-") as scratch:
        result = evaluating.evaluate(evaluating.read(data, settings, Path(scratch)), located, Path(scratch))
        if report and result.metrics:
            evaluating.write_report(report, result, located, data, Path(scratch), workspace)
    if as_json:
        progress.result(json.dumps({"version": located.version, **_plain(result)}, indent=1))
    elif result.metrics:
        _print(result, located.version)
    lines = result.left_out()
    if result.unknown_classes:
        lines.append(f"The model knows {some(sorted(Card.read(located.folder).classes), 8)}.")
    if not result.metrics:
        lines.append("No image is left to score" + (f", so {report} was not written." if report else "."))
    if lines:
        (progress.heading if as_json else progress.result)("\n" * bool(result.metrics) + "\n".join(lines))
    if report and result.metrics:
        progress.heading(f"Wrote {report}")


def _plain(result: "Evaluation") -> dict[str, Any]:
    return {
        **(result.metrics or dict.fromkeys(_METRICS) | {"examples": 0}),
        "intervals": result.intervals,
        "trained_on": result.trained_on,
        "unknown_classes": list(result.unknown_classes),
        "skipped": list(map(asdict, result.skipped)),
        "classes": list(map(asdict, result.results.classes)),
        "mistakes": [
            {"path": answer.path, "label": answer.label, "predicted": answer.predicted, "confidence": answer.confidence}
            for answer in result.results.mistakes()
        ],
    }


def _print(result: "Evaluation", version: int) -> None:
    console, scores, mistakes = terminal.console(terminal.stdout()), result.metrics, _plain(result)["mistakes"]
    console.print(f"Version {version}, on {scores['examples']:,} images")
    for name, (low, high) in result.intervals.items():
        title = name.replace("_", " ").capitalize()
        console.print(f"{title:19}{scores[name]:.1%} (95% interval {low:.1%} to {high:.1%})")
    console.print(
        f"{'Macro F1':19}{scores['macro_f1']:.3f}\n{'Calibration error':19}{scores['calibration_error']:.3f}\n"
    )
    table = Table("CLASS, WORST FIRST", box=None, pad_edge=False)
    for heading in ("IMAGES", "PRECISION", "RECALL"):
        table.add_column(heading, justify="right")
    for row in result.results.classes:
        table.add_row(row.name, f"{row.images:,}", f"{row.precision:.1%}", f"{row.recall:.1%}")
    console.print(table)
    if mistakes:
        shown = mistakes[:_MISTAKES_ON_SCREEN]
        lines = [
            f"  {m['path']} is labelled {m['label']}, answered {m['predicted']} ({m['confidence']:.0%})" for m in shown
        ]
        rest = [f"  and {len(mistakes) - len(shown):,} more, which --json lists"] * (len(mistakes) > len(shown))
        progress.result("\n".join(["", f"Mistakes: {len(mistakes):,}, the most confident first", *lines, *rest]))
