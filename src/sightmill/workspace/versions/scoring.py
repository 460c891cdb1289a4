"""A model's answers, cached so that it sees each image once."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from sightmill.artifacts import HEAD_MODEL, Answer, Card, Example
from sightmill.artifacts.reference import exposure_limit
from sightmill.core import progress, storage
from sightmill.core.errors import DamagedFile
from sightmill.core.params.schema import ImageParams
from sightmill.data.arrays import cached
from sightmill.data.pixels import PixelCache
from sightmill.evaluation import task
from sightmill.exporting import answering
from sightmill.inference.classifier import Scores, by_image, is_familiar, needs_review, rule_of

_BATCH, _BATCH_BYTES = 8, 4 << 20
# This many images also go through the whole export, and no probability may differ by more than the tolerance.
_CHECKED, _TOLERANCE = 4, 1e-3


def score(
    export: Path,
    examples: Sequence[Example],
    images: Path,
    caches: Path,
    *,
    check: bool = False,
    rough: bool = False,
    cluster: str | None = None,
) -> list[Answer]:
    """`check` holds cached features to the whole export. `rough` also takes those that training made in bfloat16."""
    card, files = Card.read(export), {example.digest: images / example.path for example in examples}
    scores = by_digest(export, card, files, caches, check=check, rough=rough, cluster=cluster)
    # No answer counts as a mistake, which is fair only where the file is whole and the model cannot decode it.
    if failed := {digest: file for digest, file in files.items() if not scores[digest].probabilities.any()}:
        if damaged := [file for digest, file in failed.items() if storage.file_digest(file) != digest]:
            raise DamagedFile(f"{damaged[0]} is damaged. Run again, which copies it from the source.")
        scores |= by_digest(export, card, failed, caches, rough=rough)
    return [answer_of(example, scores[example.digest], card) for example in examples]


def by_digest(
    export: Path,
    card: Card,
    files: Mapping[str, Path],
    caches: Path,
    *,
    check: bool = False,
    rough: bool = False,
    cluster: str | None = None,
) -> dict[str, Scores]:
    """A file that cannot be read has a probability of 0 for every class, and is tried again next time."""
    measures, count = (card.familiar_from is not None) + (card.alarm is not None), len(card.classes)

    def ask(missing: list[str]) -> Iterator[np.ndarray]:
        known = _from_features(export, card, missing, caches, check, rough, cluster)
        if rest := [digest for digest in missing if digest not in known]:
            answers = progress.track(
                answering.answers(export, map(files.__getitem__, rest), cluster), "Scoring", len(rest)
            )
            for answer, digest in zip(answers, rest, strict=True):
                known[digest] = Scores(np.zeros(count), 0, 0) if isinstance(answer, str) else answer
        # The familiarity and the anomaly score go last, if the model measures them.
        return (np.array([*known[d].probabilities, *known[d][1 : 1 + measures]], np.float32) for d in missing)

    name = f"{card.identity}-rough" if rough and card.backbone and card.backbone.suffix else card.identity
    rows = zip(files, cached(caches / "predictions" / f"{name}.npz", list(files), ask, np.any), strict=True)
    return {digest: Scores(row[:count], *row[count:].tolist()) for digest, row in rows}


def answer_of(example: Example, scores: Scores, card: Card) -> Answer:
    probabilities, familiarity = scores[:2]
    # A model that cannot read the image gives no answer, which differs from an answer of no label.
    predicted, confidence = rule_of(vars(card)).answer(probabilities) if probabilities.any() else ("", 0.0)
    kept = task.of(card.task).kept(probabilities, card.classes)
    review = needs_review(confidence, is_familiar(familiarity, card.familiar_from), card.review_below)
    said = predicted, round(confidence, 6), familiarity, kept, review
    return Answer(example.path, example.digest, example.label, *said, example.cells, example.unit, scores.anomaly_score)


def _from_features(
    export: Path, card: Card, digests: Sequence[str], caches: Path, check: bool, rough: bool, cluster: str | None
) -> dict[str, Scores]:
    """By digest. It leaves out the images that no run has normalised as this export does."""
    if not (info := card.backbone):
        return {}
    # Imported late: where every answer is cached, TensorFlow is not needed.
    import tensorflow as tf

    from sightmill.backbone.features import ExportedBackbone

    pixels = PixelCache(caches / "pixels", ImageParams(**card.image), export / "normalise.py")
    if not (ready := list(filter(pixels.has, digests))):
        return {}
    backbone, model = ExportedBackbone(export, info, card.image, caches), tf.saved_model.load(str(export / HEAD_MODEL))
    head = tf.function(
        lambda features: model.signatures["serving_default"](features=features),
        input_signature=[tf.TensorSpec([None, *info.shape], backbone.cache.format.dtype)],
        autograph=False,
    )
    pngs = (pixels.path(digest).read_bytes() for digest in ready)
    features = backbone.features(pngs, rough=rough, keep=backbone.cache.has_room(len(ready)), cluster=cluster)
    remaining, scores = progress.track(features, "Scoring", len(ready)), []
    size = max(1, min(_BATCH, _BATCH_BYTES // backbone.cache.image_bytes))
    while batch := list(islice(remaining, size)):
        scores += by_image(head(np.stack(batch)))
    found = {digest: _exposed(each, pixels.path(digest), card) for digest, each in zip(ready, scores, strict=True)}

    # Those that the model is least sure of show a difference soonest.
    if sample := sorted(found, key=lambda digest: found[digest].probabilities.max())[: _CHECKED if check else 0]:
        whole = backbone.model.prune("image:0", "probabilities:0")
        expected = whole(tf.constant([pixels.path(digest).read_bytes() for digest in sample]))
        if not np.allclose(expected, [found[digest].probabilities for digest in sample], 0, _TOLERANCE):
            progress.note("The cached features do not give the export's answers, so they are discarded")
            backbone.cache.discard()
            return {}
    return found


def _exposed(scores: Scores, png: Path, card: Card) -> Scores:
    """With the part of familiarity that the whole export takes from the pixels."""
    if card.dullest is None or card.familiar_from is None or scores.familiarity is None:
        return scores
    with Image.open(png) as image:
        [limit] = exposure_limit(np.asarray(image, np.float32)[None] / 255, card.dullest, card.familiar_from)
    return scores._replace(familiarity=min(scores.familiarity, float(limit)))
