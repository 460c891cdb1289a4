"""Register the model once, and end the run with its result."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from sightmill.artifacts import Card, Examples, Verdict
from sightmill.core import processes, progress, storage
from sightmill.core.params.schema import Metric, Params
from sightmill.registry import location, receipts
from sightmill.registry.mlflow_internals import follow_move
from sightmill.reports import banner
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import champion_of
from sightmill.workspace.versions.tags import Tags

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
    card, name = Card.read(workspace.export), params.registry.name
    scores = storage.load(workspace.metrics, dict[str, int | float])
    tested = Examples.read(workspace.examples).by_class("test")
    follow_move(location.database(workspace.store), location.artifacts(workspace.store))
    verdict = earlier = receipts.find(workspace.store, name, card.fingerprint)
    basis = (storage.digest(tested, scores), storage.digest(params.gate.model_dump()))
    if not verdict or (verdict.evaluation, verdict.rules) != basis or not _is_recorded(workspace, name, verdict):
        # Imported late: with nothing to do, this stage needs neither MLflow nor TensorFlow.
        from sightmill.workspace.versions.registration import Registration

        verdict = Registration(workspace, params, scores, tested, *basis).run()
        if verdict.version is not None:
            verdict.write(receipts.path(workspace.store, name, card.fingerprint))
    for source, copy in ((workspace.index, workspace.accepted), (workspace.ledger, workspace.accepted_ledger)):
        storage.write_if_changed(copy, source.read_bytes())
    is_new = earlier is None or (earlier.outcome, earlier.reason) != (verdict.outcome, verdict.reason)
    verdict = replace(verdict, accuracy=scores["accuracy"], champion=champion_of(workspace, name), new=is_new)
    verdict.write(workspace.verdict)
    banner.update(workspace.report, verdict)
    lines = [*_scores(scores, card.metric), *_outcome(verdict, earlier), *_next_steps(workspace, verdict)]
    progress.result("\n".join(lines))


def _is_recorded(workspace: Workspace, name: str, verdict: Verdict) -> bool:
    """In the report, which names the run in its last line, and in git, which a change made in MLflow's UI misses."""
    marked = Tags(workspace.home, name).champion()
    return (
        workspace.report.is_file()
        and verdict.run_id.encode() in workspace.report.read_bytes()
        and Verdict.recall(workspace.verdict) == verdict
        and (marked and marked.version) == champion_of(workspace, name)
    )


def _scores(results: Mapping[str, float], metric: Metric) -> list[str]:
    def describe(suffix: str) -> str:
        # Images that have no class at all leave nothing but accuracy to measure.
        wording = _SCORES[metric if f"{metric}{suffix}" in results else "accuracy"][1]
        scores = {name.removesuffix(suffix): value for name, value in results.items() if name.endswith(suffix)}
        return wording.format(**scores)

    lines = [f"{_SCORES[metric][0]:10}{describe('')}"]
    if (fair := results.get("examples_without_leaks")) is not None:
        leaks = f"{results['examples'] - fair:,} that leak from other splits"
        lines.append(f"{'':10}{describe('_without_leaks')}, without the {leaks}" if fair else f"{'':10}all {leaks}")
    return lines


def _outcome(verdict: Verdict, earlier: Verdict | None) -> list[str]:
    if verdict.version is None:
        return [f"Version   none: {verdict.reason}"]
    origin = f", a short retraining of version {verdict.base}" if verdict.base else ""
    if earlier and earlier.evaluation != verdict.evaluation:
        origin = ", scored again on today's test images; nothing was trained"
    elif earlier:
        origin = ", from an earlier run with the same images, params and code"
    serving, champion = (
        verdict.champion == verdict.version,
        f"version {verdict.champion}" if verdict.champion else "none",
    )
    if not verdict.new:
        approved = serving and verdict.outcome == "needs approval"
        then = "it has been approved" if approved else f'the earlier verdict was "{verdict.outcome}": {verdict.reason}'
        if verdict.outcome == "promoted" and not serving:
            then = "it was promoted, and has since been replaced or rolled back"
        return [
            f"Version   {verdict.version}{origin}",
            f"Verdict   nothing new to register ({then})",
            f"Champion  {champion}",
        ]
    return [
        f"Version   {verdict.version}{origin}",
        *([f"Classes   {verdict.classes}"] if verdict.classes and str(verdict.classes) else []),
        f"Verdict   {_OUTCOMES[verdict.outcome]}: {verdict.reason}",
        *([] if serving else [f"Champion  {champion}"]),
        *([f"Change    {verdict.comparison}"] if verdict.comparison else []),
        *([f"New data  {verdict.drift}"] if verdict.drift else []),
    ]


def _next_steps(workspace: Workspace, verdict: Verdict) -> list[str]:
    if verdict.version is None:
        return ["Next      dvc exp show --only-changed"]
    caller = Path(os.environ.get(processes.CALLER_VARIABLE, workspace.root))
    folder = workspace.root.relative_to(caller) if workspace.root.is_relative_to(caller) else workspace.root
    option = "" if folder == Path() else f" -w {shlex.quote(str(folder))}"
    steps = [f"open {folder / workspace.report.relative_to(workspace.root)} in a browser"]
    if verdict.champion == verdict.version:
        steps.append(f"sightmill predict IMAGE_OR_FOLDER{option}")
    elif verdict.outcome == "needs approval":
        steps.append(f"sightmill promote {verdict.version}{option}")
    steps.append(f"sightmill models{option}")
    return [f"{'Next' if number == 0 else '':10}{step}" for number, step in enumerate(steps)]
