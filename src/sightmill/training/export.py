"""Export a checkpoint as a SavedModel that takes encoded images."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import TypeAlias

import tensorflow as tf

from sightmill.artifacts import FEATURES, HEAD_MODEL, SAVED_MODEL, Card
from sightmill.core.params.schema import ModelParams
from sightmill.inference.classifier import choose
from sightmill.networks import catalogue
from sightmill.networks.layers import Layers
from sightmill.training.loading import transform_layer
from sightmill.training.tf_config import without_tf_config

_Receiver: TypeAlias = tf.estimator.export.ServingInputReceiver


def export(model: ModelParams, card: Card, transform: Path, checkpoint: Path, folder: Path) -> None:
    def images() -> _Receiver:
        encoded = tf.compat.v1.placeholder(tf.string, [None], name="image")
        return _Receiver({"pixels": transform_layer(transform)({"image": encoded})["pixels"]}, {"image": encoded})

    def cached_features() -> _Receiver:
        features = {
            FEATURES: tf.compat.v1.placeholder(tf.float16, [None, *(card.backbone.shape if card.backbone else ())])
        }
        return _Receiver(features, features)

    def model_fn(features: dict[str, tf.Tensor], mode: str) -> tf.estimator.EstimatorSpec:
        x = features[FEATURES] if FEATURES in features else frozen(model, features["pixels"])
        (probabilities, chosen), names = answer(model, card, x), tf.constant(card.classes)
        predictions = {
            "label": tf.gather(names, chosen),
            "probabilities": probabilities,
            # A row for each image, since TensorFlow Serving wants every output to be batched.
            "classes": tf.tile(names[None], [tf.shape(chosen)[0], 1]),
        }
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


def frozen(model: ModelParams, pixels: tf.Tensor) -> tf.Tensor:
    """From standardised pixels. It rounds as the cache does, so that an answer is the same by either way."""
    if model.trainable == "all":
        return pixels
    features = catalogue.find(model.name).frozen(model, Layers(training=False), pixels)
    return tf.identity(tf.cast(features, tf.float16), FEATURES)


def answer(model: ModelParams, card: Card, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """From what `frozen` returns to calibrated probabilities, and the index of the class to answer."""
    x = tf.cast(features, tf.float32)
    logits = catalogue.find(model.name).logits(model, Layers(training=False), x, len(card.classes))
    probabilities = tf.identity(tf.nn.softmax(logits / card.temperature), "probabilities")
    return probabilities, tf.cast(choose(probabilities, card.classes, card.thresholds, tf), tf.int32)
