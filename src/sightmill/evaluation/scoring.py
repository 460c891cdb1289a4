"""A model's answers for labelled images, cached so that it sees each image once."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sightmill.artifacts import Answer, Card, Example
from sightmill.core import progress
from sightmill.data.arrays import cached
from sightmill.inference.classifier import Classifier, choose


def score(export: Path, examples: Sequence[Example], images: Path, cache: Path) -> list[Answer]:
    card, files = Card.read(export), {example.digest: images / example.path for example in examples}

    def ask(missing: list[str]) -> Iterator[np.ndarray]:
        answers = progress.track(
            Classifier(export).probabilities(map(files.__getitem__, missing)), "Scoring", len(missing)
        )
        return (np.zeros(len(card.classes), np.float32) if isinstance(answer, str) else answer for answer in answers)

    rows = cached(cache / f"{card.identity}.npz", [example.digest for example in examples], ask)
    return [_answer(example, row, card) for example, row in zip(examples, rows, strict=True)]


def _answer(example: Example, probabilities: np.ndarray, card: Card) -> Answer:
    chosen = choose(probabilities, card.classes, card.thresholds)
    predicted = card.classes[chosen] if probabilities.any() else ""
    return Answer(example.path, example.digest, example.label, predicted, round(float(probabilities[chosen]), 6))
