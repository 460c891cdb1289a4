"""Ask a version's SavedModel what its answers rest on."""

import runpy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sightmill.artifacts import EXPLAINING, FEATURES, HEAD_MODEL, SAVED_MODEL, Card, Explanation, Results
from sightmill.core import progress
from sightmill.inference import cores

_BATCH = 4


def can_explain(export: Path) -> bool:
    """A version of an earlier release cannot, nor can ONNX or TensorFlow Lite."""
    return Card.read(export).familiar_from is not None and (export / SAVED_MODEL).is_dir()


def of_mistakes(export: Path, results: Results, images: Path, caches: Path | None = None) -> Results:
    """The results, with explanations if there can be any."""
    paths = [answer.path for answer in results.to_picture()]
    if not paths or not can_explain(export):
        return results
    explanations = explain(export, [images / path for path in paths], caches)
    return replace(results, explanations=dict(zip(paths, explanations, strict=True)))


def explain(export: Path, files: Sequence[Path], caches: Path | None = None) -> list[Explanation]:
    """It spares the frozen layers if `caches` has their outputs, as it has for test images."""
    # Imported late: where every answer is cached and right, a stage needs no TensorFlow.
    import tensorflow as tf

    from sightmill.backbone.features import ExportedBackbone

    cores.limit_tensorflow()
    card, normalise = Card.read(export), runpy.run_path(str(export / "normalise.py"))["normalise"]
    pngs = [normalise(file, **card.image) for file in files]
    # Features that are pooled have lost their places.
    if caches and card.backbone and len(card.backbone.shape) > 1:
        features = ExportedBackbone(export, card.backbone, card.image, caches).features(pngs, keep=False)
        folder, given, inputs = HEAD_MODEL, FEATURES, tf.stack(list(features))
    else:
        folder, given, inputs = SAVED_MODEL, "image", tf.constant(pngs)
    model = tf.saved_model.load(str(export / folder))
    run = model.prune(f"{given}:0", [f"{name}:0" for name in EXPLAINING])
    batches = (run(inputs[start : start + _BATCH]) for start in range(0, len(pngs), _BATCH))
    rows = (row for batch in batches for row in zip(*(tensor.numpy() for tensor in batch), strict=True))
    return [
        Explanation(
            (255 * heat.clip(0) / (1 if card.alarm else max(heat.max(), 1e-12))).round().astype(int).tolist(),
            {digest.decode(): round(float(cosine), 3) for digest, cosine in zip(nearest, cosines, strict=True)},
        )
        for heat, nearest, cosines in progress.track(rows, "Explaining", len(pngs))
    ]
