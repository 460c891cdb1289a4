"""Random crops and flips of whole batches. They are stateless, so that parallel input stays reproducible."""

import math

import tensorflow as tf

from sightmill.networks.layers import Layers


def crop_images(batch: tf.Tensor, margin: int | None, seed: tf.Tensor) -> tf.Tensor:
    """Of the input size, from the frame enlarged by `margin` pixels."""
    if margin is None:
        return _shift(batch, seed)
    height, width = batch.shape[1:3]
    return _crop(tf.image.resize(batch, [height + margin, width + margin]), height, width, seed)


def crop_maps(batch: tf.Tensor, share: float | None, seed: tf.Tensor) -> tf.Tensor:
    """Keep `share` of each side of a map, and at least three cells."""
    if share is None:
        return _shift(batch, seed)
    height, width = (max(min(side, 3), round(side * share)) for side in batch.shape[1:3])
    return _crop(batch, height, width, seed)


def crop_tokens(count: int, share: float, seed: tf.Tensor) -> tf.Tensor:
    """The numbers of those to keep, in every image of a batch."""
    return tf.argsort(tf.random.stateless_uniform([count], seed))[: math.ceil(share * count)]


def _shift(batch: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """By up to a sixteenth of the shorter side: 2 pixels in 32."""
    height, width = batch.shape[1:3]
    return _crop(Layers.pad(batch, max(1, min(height, width) // 16)), height, width, seed)


def flip(batch: tf.Tensor, which: tf.Tensor) -> tf.Tensor:
    return tf.where(which[:, None, None, None], tf.reverse(batch, [2]), batch)


def _crop(batch: tf.Tensor, height: int, width: int, seed: tf.Tensor) -> tf.Tensor:
    for axis, size in ((1, height), (2, width)):
        choices = batch.shape[axis] - size + 1
        starts = tf.random.stateless_uniform(
            [tf.shape(batch)[0], 1], tf.random.fold_in(seed, axis), 0, choices, tf.int32
        )
        batch = tf.gather(batch, starts + tf.range(size), axis=axis, batch_dims=1)
    return tf.ensure_shape(batch, [None, height, width, None])
