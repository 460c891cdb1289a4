"""The README of an exported folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sightmill.artifacts import Card, Exported, Task, Training, classes_by_image
from sightmill.evaluation import task
from sightmill.exporting import example
from sightmill.exporting.agreement import TOLERANCE, Agreement
from sightmill.exporting.folder import reads_dicom
from sightmill.exporting.trial import Output, Speed
from sightmill.networks import catalogue
from sightmill.reports import render
from sightmill.reports import task as views


@dataclass(frozen=True)
class Quantised:
    """The scores of a model in 8 bits and of its original, by name, on the same test images."""

    images: int
    # How many the version was tested on.
    tested: int
    original: dict[str, float]
    exported: dict[str, float]

    def __str__(self) -> str:
        scores = (
            f"{name.replace('_', ' ')} {score:.1%} (the original: {self.original[name]:.1%})"
            for name, score in self.exported.items()
        )
        part = f"{self.images:,} of " * (self.images < self.tested)
        return f"{' and '.join(scores)}, on {part}the version's {self.tested:,} test images"


@dataclass(frozen=True)
class Measured:
    """Of the exported model's own file."""

    bytes: int
    speed: Speed
    agreement: Agreement
    scores: Quantised | None
    outputs: Sequence[Output]


def write(
    folder: Path, exported: Exported, created: datetime, tags: Mapping[str, str], source: str | None, measured: Measured
) -> None:
    """`tags` are the version's, with its scores and verdict among them. `source` is the name of its dataset."""
    card, training = Card.read(folder), Training.read(folder)
    render.write(
        folder / "README.md",
        "model_card.md",
        card=card,
        exported=exported,
        created=created,
        tags=tags,
        source=source,
        view=views.of(card.task),
        measured=measured,
        meanings=_meanings(card, named=exported.model_format == "savedmodel"),
        example=example,
        # Rounding to 8 bits magnifies the differences between processors.
        tolerance=0.05 if exported.int8 else TOLERANCE,
        reads_dicom=reads_dicom(folder),
        images=len(classes_by_image(card.seen)),
        weights=_weights(card.network, str(training.model.get("weights", "auto"))),
        thresholds=task.of(card.task).describe_thresholds(card.thresholds) + task.of(card.task).describe_fitting(card),
    )


def _meanings(card: Card, named: bool) -> dict[str, str]:
    """Of each output that a model may have. A SavedModel's answers are `named`, and the others' are numbered."""
    probabilities = {
        Task.ONE_LABEL: "The probability of each class, in the order of `labels.txt`. They add up to 1",
        Task.SEVERAL_LABELS: "The probability that the image has each class, in the order of `labels.txt`",
        Task.GOOD_ONLY: "For each line of `labels.txt`, how far the score is on its side of the threshold, 0 to 1",
    }
    label = "The answer, as a class's name" if named else "The answer, as a line of `labels.txt`, counting from 0"
    if card.task is Task.SEVERAL_LABELS:
        label = "The name of the likeliest class in the answer, or empty if it has none"
    labels = "its name if it is given, and otherwise empty" if named else "whether it is given"
    return {
        "probabilities": probabilities[card.task],
        "label": label,
        "labels": f"The answer. For each class in `labels.txt`, {labels}",
        "classes": "The names of the classes, as in `labels.txt`",
        "familiar": "False if the image is unlike the training images, so that its answer may be wrong",
        "familiarity": f"How like the training images it is, at most 1. Familiar from {card.familiar_from or 0:.4g}",
        "review": "True if a person should check the answer",
        "anomaly_score": "How far the image is from the good ones. Above 1 it is an anomaly",
        "heat": "Where it differs from the good ones, from 0 to 1, by row and column from the top left",
    }


def _weights(name: str, start: str) -> str:
    network = catalogue.find(name)
    if start.lower() == "none" or (start.lower() == "auto" and not network.hub):
        return "Trained from random weights, so no other licence applies."
    if start.lower() == "auto" and network.hub:
        return f"Trained from {network.hub[0]} on Hugging Face, whose licence is {network.licence}."
    published = f" The published {name} is under {network.licence}." if network.hub else ""
    return f"Trained from {Path(start).name}, whose licence applies.{published}"
