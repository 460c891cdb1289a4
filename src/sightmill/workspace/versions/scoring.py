"""A model's answers, cached so that it sees each image once."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from sightmill.artifacts import Answer, Card, Example
from sightmill.core import progress
from sightmill.data.arrays import cached
from sightmill.evaluation import task
from sightmill.inference.classifier import Classifier, Scores, rule_of


def score(
    export: Path, examples: Sequence[Example], images: Path, caches: Path, *, check: bool = False, rough: bool = False
) -> list[Answer]:
    """`check` holds cached features to the whole export. `rough` also takes those that training made in bfloat16."""
    card, files = Card.read(export), {example.digest: images / example.path for example in examples}
    scores = by_digest(export, card, files, caches, check=check, rough=rough)
    return [answer_of(example, scores[example.digest], card) for example in examples]


def by_digest(
    export: Path, card: Card, files: Mapping[str, Path], caches: Path, *, check: bool = False, rough: bool = False
) -> dict[str, Scores]:
    """A file that cannot be read has a probability of 0 for every class."""
    measures, count = card.familiar_from is not None, len(card.classes)

    def ask(missing: list[str]) -> Iterator[np.ndarray]:
        # Imported late: where every answer is cached, TensorFlow is not needed.
        from sightmill.workspace.versions import head

        known = head.score(export, card, card.backbone, missing, caches, check, rough) if card.backbone else {}
        if rest := [digest for digest in missing if digest not in known]:
            answers = progress.track(Classifier(export).answers(files[d] for d in rest), "Scoring", len(rest))
            for answer, digest in zip(answers, rest, strict=True):
                known[digest] = Scores(np.zeros(len(card.classes)), 0) if isinstance(answer, str) else answer
        # The familiarity goes last, if the model measures it.
        return (np.array([*known[d].probabilities, *[known[d].familiarity] * measures], np.float32) for d in missing)

    path = (
        caches
        / "predictions"
        / f"{card.identity}{'-rough' * bool(rough and card.backbone and card.backbone.suffix)}.npz"
    )
    rows = zip(files, cached(path, list(files), ask), strict=True)
    return {digest: Scores(row[:count], *row[count:].tolist()) for digest, row in rows}


def answer_of(example: Example, scores: Scores, card: Card) -> Answer:
    probabilities, familiarity = scores
    # A model that cannot read the image gives no answer, which differs from an answer of no label.
    predicted, confidence = rule_of(vars(card)).answer(probabilities) if probabilities.any() else ("", 0.0)
    kept = task.of(card.task).kept(probabilities, card.classes)
    return Answer(example.path, example.digest, example.label, predicted, round(confidence, 6), familiarity, kept)
