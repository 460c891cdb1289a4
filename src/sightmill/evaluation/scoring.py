"""A model's answers for labelled images, cached so that it sees each image once."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sightmill.artifacts.card import Card
from sightmill.artifacts.examples import Example
from sightmill.artifacts.results import Answer
from sightmill.core import progress, storage
from sightmill.inference.classifier import Classifier, choose


def score(export: Path, examples: Sequence[Example], images: Path, cache: Path) -> list[Answer]:
    card = Card.read(export)
    path = cache / f"{card.identity}.npz"
    known: dict[str, np.ndarray] = {}
    if path.is_file():
        # `prune` keeps those that were used last.
        path.touch()
        with np.load(path) as stored:
            known = dict(zip(stored["digests"].tolist(), stored["probabilities"], strict=True))
    if missing := {example.digest: images / example.path for example in examples if example.digest not in known}:
        answers = progress.track(Classifier(export).probabilities(missing.values()), "Scoring", len(missing))
        for answer, digest in zip(answers, missing, strict=True):
            known[digest] = np.zeros(len(card.classes), np.float32) if isinstance(answer, str) else answer
        with storage.replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, digests=list(known), probabilities=list(known.values()))
    return [_answer(example, known[example.digest], card) for example in examples]


def _answer(example: Example, probabilities: np.ndarray, card: Card) -> Answer:
    chosen = choose(probabilities, card.classes, card.thresholds)
    predicted = card.classes[chosen] if probabilities.any() else ""
    return Answer(example.path, example.digest, example.label, predicted, round(float(probabilities[chosen]), 6))
