"""A model that was trained before data.rename_labels was set, under today's names."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sightmill.artifacts import ANOMALY, Card
from sightmill.evaluation import task
from sightmill.inference.classifier import Scores


def names_today(card: Card, renames: Mapping[str, str]) -> dict[str, str]:
    """For each class that it answers or has seen. The answer for a defect is no label of the user's."""
    names = {name: renames.get(name, name) for name in (*card.classes, *card.seen)}
    return names | ({ANOMALY: ANOMALY} if card.good_label else {})


def merged(card: Card, scores: Mapping[str, Scores], renames: Mapping[str, str]) -> tuple[Card, dict[str, Scores]]:
    """For choosing what to label: a model that wavers between two classes that are now one is not unsure."""
    names, kind = names_today(card, renames), task.of(card.task)
    if all(old == new for old, new in names.items()):
        return card, dict(scores)
    columns: dict[str, list[int]] = {}
    for column, name in enumerate(card.classes):
        columns.setdefault(names[name], []).append(column)
    thresholds = {names[name]: least for name, least in sorted(card.thresholds.items(), key=lambda pair: -pair[1])}
    return replace(card, classes=list(columns), thresholds=thresholds), {
        digest: row._replace(probabilities=np.array([kind.either(row.probabilities[c]) for c in columns.values()]))
        for digest, row in scores.items()
    }
