"""The commands that read labelled images without training: `check` and `evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Column

from sightmill.cli.options import (
    DATA_HELP,
    ModelOption,
    ReportOption,
    WorkspaceOption,
    open_for_model,
    overrides_option,
    print_table,
)
from sightmill.core import InputError, progress, terminal
from sightmill.core.errors import some

if TYPE_CHECKING:
    from sightmill.api.evaluation import Evaluation
    from sightmill.artifacts import Findings

# Of each kind of fault, and of the mistakes.
_NAMED_ON_SCREEN = 10
_WORKSPACE = "Show what the next run there would find, with its params, decisions and splits."


def check(
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help=DATA_HELP, show_default="the workspace's own")
    ] = None,
    folder: Annotated[Path | None, typer.Option("--workspace", "-w", metavar="DIR", help=_WORKSPACE)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding as JSON.")] = False,
    report: ReportOption = None,
    overrides: Annotated[list[str] | None, overrides_option("A data, split or image param.")] = None,
) -> None:
    """Audit a dataset without training: classes, bad files, duplicates and leaks."""
    from sightmill.api import audit
    from sightmill.core.params.file import parse_overrides

    findings = audit.check(data, folder, parse_overrides(overrides or ()), report)
    if as_json:
        progress.result(json.dumps(asdict(findings), indent=1))
    else:
        _print_findings(findings)
    if report:
        progress.heading(f"Wrote {report}")
    elif not as_json:
        progress.heading("For the pictures, add --report FILE.html.")


def evaluate(
    data: Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)],
    folder: WorkspaceOption = Path(),
    model: ModelOption = "champion",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every mistake.")] = False,
    report: ReportOption = None,
    overrides: Annotated[list[str] | None, overrides_option("A data param, for reading DATA.")] = None,
) -> None:
    """Score a model on labelled images, such as last week's, with the decisions made in review."""
    workspace = open_for_model(folder, model, None)
    from sightmill.api import evaluation
    from sightmill.core.params.file import parse_overrides

    result = evaluation.evaluate(data, workspace, model, parse_overrides(overrides or ()), report)
    if as_json:
        progress.result(json.dumps(result.plain(), indent=1))
    elif result.metrics:
        _print_scores(result)
    lines = result.not_scored() + result.never_labelled()
    if result.unknown_classes:
        lines.append(f"The model knows {some(result.classes, 8)}.")
    if result.metrics and report and not result.results.classes:
        lines.append(f"No image has any of the classes, so {report} was not written.")
    if lines:
        (progress.heading if as_json else progress.result)("\n" * bool(result.metrics) + "\n".join(lines))
    if report and result.results.classes:
        progress.heading(f"Wrote {report}")
    if not result.metrics:
        raise InputError("No image is left to score" + (f", so {report} was not written." if report else "."))


def _print_findings(findings: "Findings") -> None:
    from sightmill.data.audit import text

    counts = {"images": findings.classes, **findings.splits}
    rows = ([name, *(f"{column.get(name, 0):,}" for column in counts.values())] for name in findings.classes)
    print_table(["CLASS", *_numeric(*map(str.upper, counts))], rows)
    faults = [*text.faults(findings, _NAMED_ON_SCREEN), *(f"A run would stop: {error}" for error in findings.errors)]
    progress.result("\n".join(["", text.sizes(findings), *(faults or ["No bad files, duplicates or leaks found."])]))


def _print_scores(result: "Evaluation") -> None:
    from sightmill.artifacts import written

    console, scores, mistakes = terminal.console(terminal.stdout()), result.metrics, result.results.mistakes()
    console.print(f"Version {result.version}, on {scores['examples']:,} images")
    figures = {
        name: f"{scores[name]:.1%} (95% interval {low:.1%} to {high:.1%})"
        for name, (low, high) in result.intervals.items()
    } | {name: f"{scores[name]:.3f}" for name in ("macro_f1", "calibration_error") if name in scores}
    figures |= {name: f"{scores[name]:.1%}" for name in ("auroc", "passed_share", "passed_error") if name in scores}
    by_distance = {"mean_grade_error": ".3f", "within_one_grade": ".1%", "quadratic_kappa": ".3f"}
    figures = {name: format(scores[name], form) for name, form in by_distance.items() if name in scores} | figures
    for name, figure in figures.items():
        title = name.replace("_", " ").capitalize().replace("f1", "F1").replace("Auroc", "AUROC")
        console.print(f"{title:{2 + max(map(len, figures))}}{figure}")
    console.print()
    rows = (
        [
            r.name,
            f"{r.images:,}",
            f"{r.f1:.2f}",
            f"{r.precision:.1%}",
            *_with_interval(r.recall, r.recall_low, r.recall_high),
        ]
        for r in result.results.classes
    )
    print_table(["CLASS, WORST FIRST", *_numeric("IMAGES", "F1", "PRECISION", "RECALL", "95% INTERVAL")], rows)
    if slices := result.results.slices:
        console.print()
        rows = ([r.column, r.value, f"{r.examples:,}", *_with_interval(r.accuracy, r.low, r.high)] for r in slices)
        print_table(["COLUMN", "VALUE, WORST FIRST", *_numeric("IMAGES", "ACCURACY", "95% INTERVAL")], rows)
    if mistakes:
        shown = mistakes[:_NAMED_ON_SCREEN]
        marks = (f"{m.confidence:.0%}" if m.anomaly_score is None else f"score {m.anomaly_score:.2f}" for m in shown)
        lines = [
            f"  {m.name} is labelled {written(m.label)}, answered {written(m.predicted)} ({mark})"
            for m, mark in zip(shown, marks, strict=True)
        ]
        rest = [f"  and {len(mistakes) - len(shown):,} more, which --json lists"] * (len(mistakes) > len(shown))
        worst = "furthest" if result.results.order else "most confident"
        progress.result("\n".join(["", f"Mistakes: {len(mistakes):,}, the {worst} first", *lines, *rest]))


def _with_interval(score: float, low: float, high: float) -> tuple[str, str]:
    return f"{score:.1%}", f"{low:.0%} to {high:.0%}"


def _numeric(*headings: str) -> list[Column]:
    return [Column(heading, justify="right") for heading in headings]
