"""Export a checkpoint as a SavedModel that takes encoded images."""

import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import TypeAlias

import tensorflow as tf

from sightmill.artifacts import EMBEDDED, EXPLAINING, FEATURES, HEAD_MODEL, SAVED_MODEL, Card
from sightmill.artifacts.reference import Reference, exposure_limit
from sightmill.backbone import formats
from sightmill.backbone.features import rounded
from sightmill.core.params.schema import ModelParams
from sightmill.inference.classifier import rule_of
from sightmill.networks import catalogue
from sightmill.networks.layers import Layers
from sightmill.networks.spec import EMBEDDING
from sightmill.training import orientation, task
from sightmill.training.inputs import transform_layer
from sightmill.training.tf_config import without_tf_config

_NEAREST = 4
_Receiver: TypeAlias = tf.estimator.export.ServingInputReceiver
# Stands in for NumPy.
_GRAPH = SimpleNamespace(
    asarray=lambda array, kind: tf.cast(tf.constant(array), kind),
    max=tf.reduce_max,
    mean=tf.reduce_mean,
    sum=tf.reduce_sum,
    **{name: getattr(tf, name) for name in ("maximum", "minimum", "sqrt")},
)


def export(
    model: ModelParams, card: Card, reference: Reference, transform: Path, checkpoint: Path, folder: Path
) -> None:
    def images() -> _Receiver:
        encoded = tf.compat.v1.placeholder(tf.string, [None], name="image")
        pixels = transform_layer(transform)({"image": orientation.upright(encoded)})["pixels"]
        return _Receiver({"pixels": pixels}, {"image": encoded})

    def cached_features() -> _Receiver:
        assert card.backbone
        kept = formats.of(card.backbone.shape, card.backbone.bits)
        features = {FEATURES: tf.compat.v1.placeholder(kept.dtype, [None, *kept.shape], FEATURES)}
        return _Receiver(features, features)

    def model_fn(features: dict[str, tf.Tensor], mode: str) -> tf.estimator.EstimatorSpec:
        network, layers, names = catalogue.find(model.name), Layers(training=False), tf.constant(card.classes)
        x = features[FEATURES] if FEATURES in features else _frozen(model, layers, features["pixels"])
        logits = network.logits(model, layers, tf.cast(x, tf.float32), len(card.classes), card.task)
        kind, rule = task.of(card.classes, card.task), rule_of(vars(card))
        probabilities = kind.probabilities(logits, card)
        chosen = tf.cast(rule.leader(probabilities, tf), tf.int32)
        tf.identity(layers.taps[EMBEDDING], EMBEDDED)
        # Quantising leaves alone what has this name.
        with tf.name_scope("reference"):
            cosines = reference.embeddings.cosines(layers.taps[EMBEDDING], _GRAPH)
            familiarity = reference.familiarity(cosines, layers.taps[EMBEDDING], logits, _GRAPH)
        if FEATURES not in features:
            pixels = features["pixels"] * card.pixels.deviation + card.pixels.mean
            familiarity = tf.minimum(familiarity, exposure_limit(pixels, reference.dullest, reference.least, _GRAPH))
        # Features that are already pooled have lost their places.
        heat = kind.heat(layers, x, logits, chosen, card) if FEATURES not in features or x.shape.rank > 2 else None
        if heat is not None:
            nearest = tf.math.top_k(cosines, min(_NEAREST, len(reference.digests)))
            tensors = heat, tf.gather(reference.digests, nearest.indices), nearest.values
            for name, tensor in zip(EXPLAINING, tensors, strict=True):
                tf.identity(tensor, name)
        predictions = {
            **kind.named(chosen, rule.outputs(probabilities, tf)),
            "probabilities": probabilities,
            # A row for each image, since TensorFlow Serving wants every output to be batched.
            "classes": tf.tile(names[None], [tf.shape(chosen)[0], 1]),
            "familiarity": familiarity,
            "familiar": familiarity >= card.familiar_from,
            **kind.more_outputs(logits, heat, card),
        }
        if card.review_below is not None:
            confidence = kind.confidence(probabilities, rule.outputs(probabilities, tf))
            predictions["review"] = (confidence < card.review_below) | (familiarity < card.familiar_from)
        return tf.estimator.EstimatorSpec(mode, predictions=predictions)

    folder.mkdir(parents=True, exist_ok=True)
    for name, receiver in ({SAVED_MODEL: images} | ({HEAD_MODEL: cached_features} if card.backbone else {})).items():
        with tempfile.TemporaryDirectory(dir=folder) as scratch, without_tf_config():
            # Called directly: within train_and_evaluate it takes the last checkpoint, not the best, and
            # does not fire after an early stop.
            exported = tf.estimator.FinalExporter(name, receiver).export(
                tf.estimator.Estimator(model_fn, model_dir=scratch),
                export_path=scratch,
                checkpoint_path=str(checkpoint),
                eval_result=None,
                is_the_final_export=True,
            )
            Path(os.fsdecode(exported)).rename(folder / name)
    # The exporter writes all weights to one file. The checkpoint has the same ones, with the frozen ones apart.
    shutil.rmtree(variables := folder / SAVED_MODEL / "variables")
    variables.mkdir()
    for file in checkpoint.parent.glob(f"{checkpoint.name}.*"):
        shutil.copyfile(file, variables / file.name.replace(checkpoint.name, "variables"))


def _frozen(model: ModelParams, layers: Layers, pixels: tf.Tensor) -> tf.Tensor:
    """From standardised pixels."""
    if model.trainable == "all":
        return pixels
    return tf.identity(rounded(model, catalogue.find(model.name).frozen(model, layers, pixels)), FEATURES)
