"""The page of `predict --explain`."""

from collections.abc import Mapping
from pathlib import Path

from sightmill.artifacts import Card
from sightmill.core import InputError, progress
from sightmill.core.workspace import Workspace
from sightmill.data.sources.trees import printable
from sightmill.evaluation import explanation
from sightmill.inference.classifier import Scores, is_familiar, ranked
from sightmill.operations.models import Located
from sightmill.reports import render
from sightmill.reports.explaining import Illustrator

_CLASSES_SHOWN = 3


def require_able(model: Located) -> None:
    if not explanation.can_explain(model.folder):
        raise InputError(
            f"Version {model.version} is from an earlier release, and cannot explain its answers. "
            "Train a new version with `sightmill run`."
        )


def write(page: Path, workspace: Workspace, model: Located, answers: Mapping[Path, Scores]) -> None:
    card, explanations = Card.read(model.folder), explanation.explain(model.folder, list(answers))
    illustrate = Illustrator(card, workspace.index, workspace.images, len(answers))
    cases = [
        (
            printable(str(file)),
            ranked(scores.probabilities, card.classes, card.thresholds)[:_CLASSES_SHOWN],
            is_familiar(scores.familiarity, card.familiar_from),
            illustrate(file, why),
        )
        for (file, scores), why in progress.track(
            zip(answers.items(), explanations, strict=True), "Making pictures", len(answers)
        )
    ]
    render.write(page, "explain.html", model=model, cases=cases)
