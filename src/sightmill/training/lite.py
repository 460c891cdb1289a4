"""Convert a checkpoint for TensorFlow Lite, and hold the result to the SavedModel's answers."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from sightmill.artifacts import Card
from sightmill.core import Failure, storage
from sightmill.core.params.schema import ModelParams
from sightmill.inference.classifier import Classifier
from sightmill.preprocessing.transform import standardise
from sightmill.training.export import answer, frozen

MODEL, LABELS = "tflite/model.tflite", "tflite/labels.txt"
_TOLERANCE = 1e-3


def convert(model: ModelParams, card: Card, checkpoint: Path, export: Path) -> None:
    """It takes one resized image's pixels, since TensorFlow Lite cannot decode files."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        pixels = tf.compat.v1.placeholder(tf.uint8, [1, card.image["height"], card.image["width"], 3], name="pixels")
        standardised = standardise(pixels, card.pixels.mean, card.pixels.deviation)
        probabilities, chosen = answer(model, card, frozen(model, standardised))
        outputs = [probabilities, tf.identity(chosen, "label")]
        tf.compat.v1.train.Saver().restore(session, str(checkpoint))
        converted = tf.compat.v1.lite.TFLiteConverter.from_session(session, [pixels], outputs).convert()
    storage.write_bytes(export / MODEL, converted)
    storage.write_bytes(export / LABELS, "".join(f"{name}\n" for name in card.classes).encode())


def check(export: Path, pngs: Sequence[bytes]) -> float:
    """The largest difference from the SavedModel in any probability, for these normalised images."""
    interpreter = tf.lite.Interpreter(str(export / MODEL))
    interpreter.allocate_tensors()
    differences = []
    for expected, png in zip(Classifier(export).probabilities(pngs), pngs, strict=True):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.array(Image.open(io.BytesIO(png)))[None])
        interpreter.invoke()
        differences.append(np.abs(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0] - expected))
    if not (largest := float(np.max(differences))) <= _TOLERANCE:
        raise Failure(
            f"The TensorFlow Lite model differs from the SavedModel by {largest:.2g} in a probability, and "
            f"{_TOLERANCE:g} is the most allowed. Set export.tflite=false to go on without it."
        )
    return largest
