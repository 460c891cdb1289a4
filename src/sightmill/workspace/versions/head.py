"""Score images with only an export's trained layers, on the features of its backbone."""

import shutil
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import tensorflow as tf

from sightmill.artifacts import HEAD_MODEL, BackboneInfo, Card
from sightmill.backbone.features import ExportedBackbone
from sightmill.core import progress
from sightmill.core.params.schema import ImageParams
from sightmill.data.pixels import PixelCache
from sightmill.inference.classifier import Scores, by_image

_BATCH = 8
# This many images also go through the whole export, and no probability may differ by more than the tolerance.
_CHECKED, _TOLERANCE = 4, 1e-3


def score(
    export: Path, card: Card, info: BackboneInfo, digests: Sequence[str], caches: Path, check: bool, rough: bool
) -> dict[str, Scores]:
    """By digest. It leaves out the images that no run has normalised as this export does."""
    pixels = PixelCache(caches / "pixels", ImageParams(**card.image), export / "normalise.py")
    if not (ready := list(filter(pixels.has, digests))):
        return {}
    backbone, model = ExportedBackbone(export, info, card.image, caches), tf.saved_model.load(str(export / HEAD_MODEL))
    head = tf.function(
        lambda features: model.signatures["serving_default"](features=features),
        input_signature=[tf.TensorSpec([None, *info.shape], tf.float16)],
        autograph=False,
    )
    pngs = (pixels.path(digest).read_bytes() for digest in ready)
    features = backbone.features(pngs, rough=rough, keep=backbone.cache.has_room(len(ready)))
    remaining, scores = progress.track(features, "Scoring", len(ready)), []
    while batch := list(islice(remaining, _BATCH)):
        scores += by_image(head(np.stack(batch)))
    found = dict(zip(ready, scores, strict=True))

    # Those that the model is least sure of show a difference soonest.
    if sample := sorted(found, key=lambda digest: found[digest].probabilities.max())[: _CHECKED if check else 0]:
        whole = backbone.model.prune("image:0", "probabilities:0")
        expected = whole(tf.constant([pixels.path(digest).read_bytes() for digest in sample]))
        if not np.allclose(expected, [found[digest].probabilities for digest in sample], 0, _TOLERANCE):
            progress.note("The cached features do not give the export's answers, so they are discarded")
            shutil.rmtree(backbone.cache.folder)
            return {}
    return found
