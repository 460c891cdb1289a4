"""A small network for tiny images: three convolutions and one hidden dense layer."""

from __future__ import annotations

import math

from sightmill.networks.spec import Layers, Network, Preset, tf

# The dense layer sees at most this many cells a side, however large the image.
_GRID = 7


class Cnn(Network):
    def early(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        for number, filters in ((1, 32), (2, 64)):
            x = tf.nn.max_pool2d(_convolve(layers, number, x, filters), 2, 2, "SAME")
        return x

    def last_stage(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        return _convolve(layers, 3, x, 64)

    def pool(self, x: tf.Tensor) -> tf.Tensor:
        window = [math.ceil(side / _GRID) for side in x.shape[1:3]]
        x = tf.nn.max_pool2d(x, window, window, "SAME")
        return tf.reshape(x, [-1, x.shape[1:].num_elements()])

    def head(self, layers: Layers, x: tf.Tensor, classes: int) -> tf.Tensor:
        return super().head(layers, tf.nn.relu(layers.dense("fc_hidden", x, 128)), classes)


def _convolve(layers: Layers, number: int, x: tf.Tensor, filters: int) -> tf.Tensor:
    return tf.nn.relu(layers.conv(f"conv{number}", f"bn{number}", x, filters, 3))


_PRESET = Preset(5, 128, 0.004, 0.05, crop=False, flip=False, least_steps=400)
NETWORKS = [Cnn(name="cnn", megabytes=2, presets={"all": _PRESET})]
