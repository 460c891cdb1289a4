"""Score an image by how far its patches are from a bank of good ones, as AnomalyDINO does (Damm et al., 2024).

The frozen layers' features are compared as they are: centring or whitening them found fewer defects.
"""

import tensorflow as tf

from sightmill.networks.layers import Layers

# It is this large whatever the number of images. Rows that are left over are zero, and so are never the nearest.
BANK, BANK_ROWS = "bank/patches", 8192
DISTANCES = "distances"
_WORST = 0.01
_LEAST_SCORE = 1e-4


def directions(patches: tf.Tensor) -> tf.Tensor:
    return patches * tf.math.rsqrt(tf.reduce_sum(patches * patches, -1, keepdims=True) + 1e-12)


def bank(layers: Layers, patches: tf.Tensor) -> tf.Variable:
    return layers.weight(BANK, [BANK_ROWS, patches.shape[-1]], trainable=False)


def cosines(layers: Layers, patches: tf.Tensor) -> tf.Tensor:
    """By image, patch and row of the bank."""
    rows = tf.reshape(directions(patches), [-1, patches.shape[-1]])
    return tf.reshape(tf.matmul(rows, bank(layers, patches), transpose_b=True), [-1, patches.shape[1], BANK_ROWS])


def worst(distances: tf.Tensor) -> tf.Tensor:
    """Each image's score, in a column: the mean of its furthest patches."""
    furthest = tf.math.top_k(distances, max(1, int(_WORST * distances.shape[1]))).values
    return tf.maximum(tf.reduce_mean(furthest, 1, keepdims=True), _LEAST_SCORE)


def score(layers: Layers, patches: tf.Tensor) -> tf.Tensor:
    return worst(layers.tap(DISTANCES, 1 - tf.reduce_max(cosines(layers, patches), 2)))
