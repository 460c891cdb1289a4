"""A model that needs no training, for tests of what comes after: it answers the class of the nearest mean colour."""

import shutil

import numpy as np
import tensorflow as tf
from PIL import Image
from support import run_stages

from sightmill.artifacts import (
    SAVED_MODEL,
    Card,
    Epoch,
    Examples,
    History,
    Origin,
    StepMetrics,
    Summary,
    SuspectLabel,
    Training,
)
from sightmill.core import storage
from sightmill.inference import normalise
from sightmill.workspace.weights import IMAGENET


def run(workspace, temperature=1.0, confusing=None, charts=False):
    """The pipeline, with this in place of preprocess, train and export. `confusing` maps a class to its answer."""
    run_stages(workspace, last="convert")
    export(workspace, temperature, confusing or {})
    run_stages(workspace, "evaluate", charts=charts)


def export(workspace, temperature, confusing):
    data = Summary.read(workspace.records)
    classes, known = (
        list(data.counts["train"]),
        [e for e in Examples.read(workspace.examples).examples if e.split == "train"],
    )
    colours = {name: _mean_colour(workspace.images / e.path for e in known if e.label == name) for name in classes}
    fingerprint = storage.digest(data.fingerprint, temperature, confusing)
    history = History(
        "accuracy", data.sizes["val"], [Epoch(1, 1, 0.1, 1, 1)], [StepMetrics(1, 0.5, 0.1, 10, 0.1)], True
    )
    suspects = [SuspectLabel(example.digest, -0.5, classes[0]) for example in known]
    training = Training(
        fingerprint, Origin(data.fingerprint, "synthetic", data.validation, None), {}, history, suspects
    )
    training.write(workspace.training)
    (workspace.reports / "history.csv").write_text("epoch\n1\n")

    shutil.rmtree(folder := workspace.export, ignore_errors=True)
    answers = np.eye(len(classes), dtype=np.float32)[[classes.index(confusing.get(name, name)) for name in classes]]
    _save(folder / SAVED_MODEL, np.float32(list(colours.values())), answers, temperature)
    shutil.copy(normalise.__file__, folder)
    Card(fingerprint, fingerprint, "cnn", "accuracy", classes, data.image, IMAGENET, temperature, {}, data.seen).write(
        folder
    )
    training.write(folder)


def _mean_colour(files):
    return np.mean([np.asarray(Image.open(file)).mean(axis=(0, 1)) for file in files], axis=0)


def _save(folder, colours, answers, temperature):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "image")], autograph=False)
    def serve(image):
        def colour(png):
            return tf.reduce_mean(tf.cast(tf.io.decode_png(png, 3), tf.float32), [0, 1])

        distances = tf.norm(tf.map_fn(colour, image, fn_output_signature=tf.float32)[:, None] - colours, axis=2)
        return {"probabilities": tf.nn.softmax(-distances / (50 * temperature)) @ answers}

    tf.saved_model.save(tf.Module(), str(folder), {"serving_default": serve})
