"""Random crops and flips of whole batches. They are stateless, so that parallel input stays reproducible."""

import tensorflow as tf

from sightmill.networks.layers import pad

# Photos are enlarged by this many pixels before a crop of the input size.
_PHOTO_MARGIN = 32


def crop_photos(batch: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    height, width = batch.shape[1:3]
    return _crop(tf.image.resize(batch, [height + _PHOTO_MARGIN, width + _PHOTO_MARGIN]), height, width, seed)


def crop_maps(batch: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Four sevenths of each side: 8x8 of a 14x14 map. A small map keeps three cells."""
    height, width = (max(min(side, 3), round(side * 4 / 7)) for side in batch.shape[1:3])
    return _crop(batch, height, width, seed)


def shift(batch: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """By up to a sixteenth of the shorter side: 2 pixels in 32."""
    height, width = batch.shape[1:3]
    return _crop(pad(batch, max(1, min(height, width) // 16)), height, width, seed)


def toss(count: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    return tf.random.stateless_uniform([count], tf.random.fold_in(seed, 0)) < 0.5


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
