"""Register the model once, and end the run with its result."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from sightmill.artifacts import Card, Verdict
from sightmill.core import processes, progress, storage
from sightmill.core.params.schema import Metric, Params
from sightmill.workspace.backup import reminder
from sightmill.workspace.layout import Workspace
from sightmill.workspace.source import SAMPLE
from sightmill.workspace.versions.registration import Registration

_OUTCOMES = {
    "promoted": "promoted to champion",
    "rejected": "rejected, champion unchanged",
    "needs approval": "needs approval, champion unchanged",
}
_ON = "on {examples:,} test images"
_SCORES = {
    "accuracy": ("Accuracy", "{accuracy:.1%} " + _ON),
    "balanced_accuracy": ("Accuracy", "{balanced_accuracy:.1%} balanced ({accuracy:.1%} plain) " + _ON),
    "mean_average_precision": (
        "Score",
        "{mean_average_precision:.1%} mean average precision " + _ON + "; every label is right on {accuracy:.1%}",
    ),
}


def run(workspace: Workspace, params: Params) -> None:
    scores = storage.load(workspace.metrics, dict[str, int | float])
    verdict = Registration(workspace, params, scores).run()
    for source, copy in ((workspace.index, workspace.accepted), (workspace.ledger, workspace.accepted_ledger)):
        storage.write_if_changed(copy, source.read_bytes())
    verdict.write(workspace.verdict)
    lines = [*_scores(scores, Card.read(workspace.export).metric), *_outcome(verdict)]
    if verdict.new and verdict.version:
        # Imported late, so that a run with nothing to do need not load DVC.
        from sightmill.workspace import dvc_internals

        dvc_internals.protect_originals(workspace)
        if params.data.path != SAMPLE and (advice := reminder.due(workspace, _option(workspace))):
            lines.append(f"Backup    {advice}")
    progress.result("\n".join([*lines, *_next_steps(workspace, verdict)]))


def _scores(results: Mapping[str, float], metric: Metric) -> list[str]:
    def describe(suffix: str) -> str:
        if f"false_alarms{suffix}" in results:
            good = results[f"examples{suffix}"] - results[f"defects{suffix}"]
            return f"false on {results[f'false_alarms{suffix}']:.1%} of {good:,} good test images"
        # Images that have no class at all leave nothing but accuracy to measure.
        wording = _SCORES[metric if f"{metric}{suffix}" in results else "accuracy"][1]
        scores = {name.removesuffix(suffix): value for name, value in results.items() if name.endswith(suffix)}
        return wording.format(**scores)

    lines = [f"{'Alarms' if 'false_alarms' in results else _SCORES[metric][0]:10}{describe('')}"]
    if "mean_grade_error" in results:
        kappa = f"; quadratic kappa {results['quadratic_kappa']:.2f}" if "quadratic_kappa" in results else ""
        within, error = results["within_one_grade"], results["mean_grade_error"]
        lines.insert(0, f"Grades    {within:.1%} within one grade; mean error {error:.2f} grades{kappa}")
    if (fair := results.get("examples_without_leaks")) is not None:
        leaks = f"{results['examples'] - fair:,} that leak from other splits"
        lines.append(f"{'':10}{describe('_without_leaks')}, without the {leaks}" if fair else f"{'':10}all {leaks}")
    if "auroc" in results:
        recall, defects, auroc = (results[name] for name in ("recall", "defects", "auroc"))
        lines.append(f"Recall    {recall:.1%} of {defects:,} defects, with an AUROC of {auroc:.1%}")
    elif "defects" in results:
        lines.append("Recall    unknown, since there is no defect to test on")
    if "passed_share" in results:
        share, error = results["passed_share"], results["passed_error"]
        count = round(share * results["examples"])
        passed = f"{share:.1%} of the test answers need none, and {error:.1%} of those {count:,} are wrong"
        lines.append(f"Review    {passed if share else 'every test answer needs one; the report says why'}")
    return lines


def _outcome(verdict: Verdict) -> list[str]:
    if verdict.version is None:
        return [f"Version   none: {verdict.reason}"]
    version = f"Version   {verdict.version}"
    if verdict.scored_again:
        version += ", scored again on today's test images; nothing was trained"
    elif not verdict.new:
        version += ", from an earlier run with the same images, params and code"
    elif verdict.base:
        version += f", a short retraining of version {verdict.base}"
    champion = f"Champion  version {verdict.champion}" if verdict.champion else "Champion  none"
    if not verdict.new:
        return [version, f"Verdict   nothing new to register ({_since_then(verdict)})", champion]
    return [
        version,
        *([f"Classes   {verdict.classes}"] if verdict.classes and str(verdict.classes) else []),
        f"Verdict   {_OUTCOMES[verdict.outcome]}: {verdict.reason}",
        *([] if verdict.champion == verdict.version else [champion]),
        *([f"Change    {verdict.comparison}"] if verdict.comparison else []),
        *([f"New data  {verdict.drift}"] if verdict.drift else []),
    ]


def _since_then(verdict: Verdict) -> str:
    is_champion = verdict.champion == verdict.version
    if verdict.outcome == "needs approval" and is_champion:
        return "it has been approved"
    if verdict.outcome == "promoted" and not is_champion:
        return "it was promoted, and has since been replaced or rolled back"
    return f'the earlier verdict was "{verdict.outcome}": {verdict.reason}'


def _folder(workspace: Workspace) -> Path:
    """As seen from where the command was typed."""
    caller = Path(os.environ.get(processes.CALLER_VARIABLE, workspace.root))
    return workspace.root.relative_to(caller) if workspace.root.is_relative_to(caller) else workspace.root


def _option(workspace: Workspace) -> str:
    return "" if (folder := _folder(workspace)) == Path() else f" -w {shlex.quote(str(folder))}"


def _next_steps(workspace: Workspace, verdict: Verdict) -> list[str]:
    if verdict.version is None:
        return ["Next      dvc exp show --only-changed"]
    folder, option = _folder(workspace), _option(workspace)
    steps = [f"open {folder / workspace.report.relative_to(workspace.root)} in a browser"]
    if verdict.champion == verdict.version:
        steps.append(f"sightmill predict IMAGE_OR_FOLDER{option}")
    elif verdict.outcome == "needs approval":
        steps.append(f"sightmill promote {verdict.version}{option}")
    steps.append(f"sightmill models{option}")
    return [f"{'Next' if number == 0 else '':10}{step}" for number, step in enumerate(steps)]
