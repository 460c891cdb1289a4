"""The README of an exported folder."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from sightmill.artifacts import Card, Exported, Training, classes_by_image
from sightmill.evaluation import task
from sightmill.exporting.agreement import Agreement
from sightmill.exporting.folder import reads_dicom
from sightmill.networks import catalogue
from sightmill.reports import render
from sightmill.reports import task as views


def write(
    folder: Path, exported: Exported, created: datetime, tags: Mapping[str, str], source: str | None, agreed: Agreement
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
        agreement=agreed,
        reads_dicom=reads_dicom(folder),
        images=len(classes_by_image(card.seen)),
        weights=_weights(card.network, str(training.model.get("weights", "auto"))),
        thresholds=task.of(card.task).describe_thresholds(card.thresholds) + task.of(card.task).describe_fitting(card),
    )


def _weights(name: str, start: str) -> str:
    network = catalogue.find(name)
    if start.lower() == "none" or (start.lower() == "auto" and not network.hub):
        return "Trained from random weights, so no other licence applies."
    if start.lower() == "auto" and network.hub:
        return f"Trained from {network.hub[0]} on Hugging Face, whose licence is {network.licence}."
    published = f" The published {name} is under {network.licence}." if network.hub else ""
    return f"Trained from {Path(start).name}, whose licence applies.{published}"
