"""Export a checkpoint as a SavedModel that takes encoded images."""

import os
import tempfile
from pathlib import Path

import tensorflow as tf

from sightmill.artifacts import SAVED_MODEL, Card
from sightmill.core.params.schema import ModelParams
from sightmill.inference.classifier import choose
from sightmill.networks import catalogue
from sightmill.networks.layers import Layers
from sightmill.training.loading import transform_layer
from sightmill.training.tf_config import without_tf_config


def export(model: ModelParams, card: Card, transform: Path, checkpoint: Path, folder: Path) -> None:
    def serving_input_fn() -> tf.estimator.export.ServingInputReceiver:
        encoded = tf.compat.v1.placeholder(tf.string, [None], name="image")
        transformed = transform_layer(transform)({"image": encoded})
        return tf.estimator.export.ServingInputReceiver({"pixels": transformed["pixels"]}, {"image": encoded})

    def model_fn(features: dict[str, tf.Tensor], mode: str) -> tf.estimator.EstimatorSpec:
        (probabilities, chosen), names = answer(model, card, features["pixels"]), tf.constant(card.classes)
        predictions = {
            "label": tf.gather(names, chosen),
            "probabilities": probabilities,
            # A row for each image, since TensorFlow Serving wants every output to be batched.
            "classes": tf.tile(names[None], [tf.shape(chosen)[0], 1]),
        }
        return tf.estimator.EstimatorSpec(mode, predictions=predictions)

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch, without_tf_config():
        # Called directly: within train_and_evaluate it takes the last checkpoint, not the best, and
        # does not fire after an early stop.
        exported = tf.estimator.FinalExporter(SAVED_MODEL, serving_input_fn).export(
            tf.estimator.Estimator(model_fn, model_dir=scratch),
            export_path=scratch,
            checkpoint_path=str(checkpoint),
            eval_result=None,
            is_the_final_export=True,
        )
        Path(os.fsdecode(exported)).rename(folder / SAVED_MODEL)


def answer(model: ModelParams, card: Card, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """From standardised pixels to calibrated probabilities, and the index of the class to answer."""
    network, layers = catalogue.find(model.name), Layers(training=False)
    logits = network.logits(model, layers, network.frozen(model, layers, pixels), len(card.classes))
    probabilities = tf.nn.softmax(logits / card.temperature)
    return probabilities, tf.cast(choose(probabilities, card.classes, card.thresholds, tf), tf.int32)
