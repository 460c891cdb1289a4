"""The preprocessing that training and serving share."""

from collections.abc import Mapping

import tensorflow as tf
import tensorflow_transform as tft

from sightmill.artifacts import PixelStatistics, Task
from sightmill.artifacts.records import SEPARATOR

VOCABULARY = "classes"
# Keeps a channel that never varies from dividing by zero.
_LEAST_DEVIATION = 0.01


def preprocess(
    inputs: Mapping[str, tf.Tensor], height: int, width: int, known: PixelStatistics | None, task: Task
) -> dict[str, tf.Tensor]:
    pixels = decode(inputs["image"], height, width)
    mean, deviation = (tf.constant(known.mean), tf.constant(known.deviation)) if known else _measure(pixels)
    rows = tf.ones([tf.shape(inputs["label"])[0], 1])
    return {
        "pixels": standardise(pixels, mean, deviation),
        **(_several_labels if task is Task.SEVERAL_LABELS else _one_label)(inputs["label"]),
        # Outputs are the only way to read an analyzer's result.
        "pixel_mean": rows * mean,
        "pixel_deviation": rows * deviation,
    }


def _one_label(label: tf.Tensor) -> dict[str, tf.Tensor]:
    names, counts = tft.count_per_key(label)
    counts = tf.cast(counts, tf.float32)
    matches = tf.cast(tf.equal(label[:, None], names[None, :]), tf.float32)
    return {
        # -1 for a class that is not in the training split.
        "class_id": tft.compute_and_apply_vocabulary(label, vocab_filename=VOCABULARY),
        "class_weight": tf.reduce_sum(matches * tf.reduce_mean(counts) / counts, axis=1),
    }


def _several_labels(label: tf.Tensor) -> dict[str, tf.Tensor]:
    """A vocabulary leaves out the empty name that an image with no label has."""
    names = tf.strings.split(label, SEPARATOR).to_sparse()
    return {"class_ids": tft.compute_and_apply_vocabulary(names, vocab_filename=VOCABULARY)}


def decode(files: tf.Tensor, height: int, width: int) -> tf.Tensor:
    signature = tf.TensorSpec([height, width, 3], tf.uint8)
    return tf.map_fn(lambda encoded: _decode(encoded, height, width), files, fn_output_signature=signature)


def standardise(pixels: tf.Tensor, mean: tf.Tensor, deviation: tf.Tensor) -> tf.Tensor:
    """From 8-bit RGB to what a network takes."""
    return (tf.cast(pixels, tf.float32) / 255 - mean) / deviation


def decode_file(encoded: tf.Tensor) -> tf.Tensor:
    return tf.cond(
        tf.io.is_jpeg(encoded),
        lambda: tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_png(encoded, channels=3),
    )


def _decode(encoded: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """Sightmill sends PNGs of the right size. For other callers, this follows Pillow as closely as it can."""
    image = decode_file(encoded)

    def resize() -> tf.Tensor:
        resized = tf.image.resize(image, [height, width], method="bicubic", antialias=True)
        return tf.saturate_cast(tf.round(resized), tf.uint8)

    fits = tf.reduce_all(tf.equal(tf.shape(image)[:2], [height, width]))
    return tf.ensure_shape(tf.cond(fits, lambda: image, resize), [height, width, 3])


def _measure(pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    pixels = tf.cast(pixels, tf.float32) / 255
    # Each image is reduced first, so that Beam handles six numbers an image and not every pixel.
    moments = tf.concat([tf.reduce_mean(pixels, [1, 2]), tf.reduce_mean(tf.square(pixels), [1, 2])], axis=1)
    # Rounded, so that the order in which a runner adds them up does not change the model.
    average = tf.round(tft.mean(tf.cast(moments, tf.float64), reduce_instance_dims=False) * 1e6) / 1e6
    mean, mean_square = tf.split(tf.cast(average, tf.float32), 2)
    return mean, tf.sqrt(tf.maximum(mean_square - tf.square(mean), _LEAST_DEVIATION**2))
