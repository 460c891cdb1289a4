"""Ask a version's SavedModel what its answers rest on."""

from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from sightmill.artifacts import EXPLAINING, FEATURES, HEAD_MODEL, SAVED_MODEL, Card, Explanation
from sightmill.core import progress
from sightmill.data.features import FeatureCache, key_of

_BATCH = 4


def explain(export: Path, pngs: Sequence[bytes], caches: Path | None = None) -> list[Explanation]:
    """For normalised images. It spares the frozen layers if `caches` has their outputs, as for test images."""
    backbone, keys = Card.read(export).backbone, list(map(key_of, pngs))
    cache = caches and backbone and FeatureCache(caches / "features" / backbone.key, backbone.shape)
    if cache and len(cache.shape) > 1 and all(map(cache.has_intact, keys)):
        folder, given, inputs = HEAD_MODEL, FEATURES, tf.constant(cache.read(keys))
    else:
        folder, given, inputs = SAVED_MODEL, "image", tf.constant(pngs)
    model = tf.saved_model.load(str(export / folder))
    run = model.prune(f"{given}:0", [f"{name}:0" for name in EXPLAINING])
    batches = (run(inputs[start : start + _BATCH]) for start in range(0, len(pngs), _BATCH))
    rows = (row for batch in batches for row in zip(*(tensor.numpy() for tensor in batch), strict=True))
    return [
        Explanation(
            (255 * heat.clip(0) / max(heat.max(), 1e-12)).round().astype(int).tolist(),
            {digest.decode(): round(float(cosine), 3) for digest, cosine in zip(nearest, cosines, strict=True)},
        )
        for heat, nearest, cosines in progress.track(rows, "Explaining", len(pngs))
    ]
