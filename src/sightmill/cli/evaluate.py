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
    from sightmill.api.evaluation import Evaluation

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
    from sightmill.artifacts import Card, Task
    from sightmill.core.params import file as params_file
    from sightmill.workspace.versions import models

    workspace, data = models.workspace_of(folder, model), data.expanduser()
    if report:
        check_report(report, data)
    # A manifest's columns are likely to be named as in the one that was trained on.
    own = params_file.read(workspace.params) if workspace else {}
    columns = {key: own[key] for key in own.keys() & {"data.path_column", "data.label_column"}}
    params_file.check(given := columns | params_file.parse_overrides(overrides or ()))
    terminal.divert_libraries(None)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    card = Card.read((located := models.locate(workspace, model)).folder)
    settings = params_file.check({"data.multi_label": card.task is Task.SEVERAL_LABELS or "auto"} | given).data
    from sightmill.api import evaluation as evaluating

    with tempfile.TemporaryDirectory(prefix="sightmill-evaluate-") as scratch:
        result = evaluating.evaluate(evaluating.read(data, settings, Path(scratch)), located, Path(scratch))
        if report and result.results.classes:
            evaluating.write_report(report, result, located, data, Path(scratch), workspace)
    if as_json:
        progress.result(json.dumps({"version": located.version, **_plain(result)}, indent=1))
    elif result.metrics:
        _print(result, located.version)
    lines = result.left_out() + result.never_labelled()
    if result.unknown_classes:
        lines.append(f"The model knows {some(sorted(card.classes), 8)}.")
    if not result.metrics:
        lines.append("No image is left to score" + (f", so {report} was not written." if report else "."))
    elif report and not result.results.classes:
        lines.append(f"No image has any of the classes, so {report} was not written.")
    if lines:
        (progress.heading if as_json else progress.result)("\n" * bool(result.metrics) + "\n".join(lines))
    if report and result.results.classes:
        progress.heading(f"Wrote {report}")


def _plain(result: "Evaluation") -> dict[str, Any]:
    return {
        **dict.fromkeys([*result.wanted, "macro_f1", "calibration_error"]),
        **(result.metrics or {"examples": 0}),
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
    from sightmill.artifacts import written

    console, scores, mistakes = terminal.console(terminal.stdout()), result.metrics, result.results.mistakes()
    console.print(f"Version {version}, on {scores['examples']:,} images")
    figures = {
        name: f"{scores[name]:.1%} (95% interval {low:.1%} to {high:.1%})"
        for name, (low, high) in result.intervals.items()
    } | {name: f"{scores[name]:.3f}" for name in ("macro_f1", "calibration_error") if name in scores}
    for name, figure in figures.items():
        title = name.replace("_", " ").capitalize().replace("f1", "F1")
        console.print(f"{title:{2 + max(map(len, figures))}}{figure}")
    console.print()
    table = Table("CLASS, WORST FIRST", box=None, pad_edge=False)
    for heading in ("IMAGES", "PRECISION", "RECALL"):
        table.add_column(heading, justify="right")
    for row in result.results.classes:
        table.add_row(row.name, f"{row.images:,}", f"{row.precision:.1%}", f"{row.recall:.1%}")
    console.print(table)
    if mistakes:
        shown = mistakes[:_MISTAKES_ON_SCREEN]
        lines = [
            f"  {m.path} is labelled {written(m.label)}, answered {written(m.predicted)} ({m.confidence:.0%})"
            for m in shown
        ]
        rest = [f"  and {len(mistakes) - len(shown):,} more, which --json lists"] * (len(mistakes) > len(shown))
        progress.result("\n".join(["", f"Mistakes: {len(mistakes):,}, the most confident first", *lines, *rest]))
