"""The page of `predict --explain`."""

from collections.abc import Mapping
from pathlib import Path

from sightmill.artifacts import Card, classes_in
from sightmill.core import InputError, progress
from sightmill.data.sources.trees import printable
from sightmill.inference.classifier import Scores, is_familiar, rule_of
from sightmill.reports import render
from sightmill.reports.explaining import Illustrator
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import explanation
from sightmill.workspace.versions.models import Located

_RUNNERS_UP = 2


def require_able(model: Located) -> None:
    if not explanation.can_explain(model.folder):
        raise InputError(
            f"Version {model.version} is from an earlier release, and cannot explain its answers. "
            "Train a new version with `sightmill run`."
        )


def write(page: Path, workspace: Workspace, model: Located, answers: Mapping[Path, Scores]) -> None:
    card, explanations = Card.read(model.folder), explanation.explain(model.folder, list(answers))
    illustrate = Illustrator(card, workspace.index, workspace.images, len(answers))
    rule = rule_of(vars(card))
    cases = [
        (
            printable(str(file)),
            answer := rule.answer(scores.probabilities),
            [row for row in rule.ranked(scores.probabilities) if row[0] not in classes_in(answer[0])][:_RUNNERS_UP],
            is_familiar(scores.familiarity, card.familiar_from),
            illustrate(file, why),
        )
        for (file, scores), why in progress.track(
            zip(answers.items(), explanations, strict=True), "Making pictures", len(answers)
        )
    ]
    render.write(page, "explain.html", model=model, cases=cases)
