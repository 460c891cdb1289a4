"""The README of an exported folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sightmill.artifacts import Card, Exported, Training, classes_by_image
from sightmill.evaluation import task
from sightmill.exporting.agreement import Agreement
from sightmill.networks import catalogue
from sightmill.reports import render
from sightmill.reports import task as views


@dataclass(frozen=True)
class Record:
    """What the store knows of a version."""

    created: datetime
    # Its scores and verdict among them.
    tags: Mapping[str, str]
    # The name of its dataset.
    source: str | None


def write(folder: Path, exported: Exported, record: Record, agreement: Agreement) -> None:
    card, training = Card.read(folder), Training.read(folder)
    render.write(
        folder / "README.md",
        "model_card.md",
        card=card,
        exported=exported,
        **vars(record),
        view=views.of(card.task),
        scores={name: float(record.tags[name]) for name in task.of(card.task).metrics},
        agreement=agreement,
        images=len(classes_by_image(card.seen)),
        weights=_weights(card.network, str(training.model.get("weights", "auto"))),
        thresholds=task.of(card.task).describe_thresholds(card.thresholds),
    )


def _weights(name: str, start: str) -> str:
    network = catalogue.find(name)
    if start.lower() == "none" or (start.lower() == "auto" and not network.hub):
        return "Trained from random weights, so no other licence applies."
    if start.lower() == "auto" and network.hub:
        return f"Trained from {network.hub[0]} on Hugging Face, whose licence is {network.licence}."
    published = f" The published {name} is under {network.licence}." if network.hub else ""
    return f"Trained from {Path(start).name}, whose licence applies.{published}"
