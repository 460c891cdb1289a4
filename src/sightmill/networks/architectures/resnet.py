"""Residual networks (He et al., 2015): ResNet-18 and ResNet-50 as timm builds them, and ResNet-20."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from sightmill.networks.layers import Layers, pad

Block = Callable[[Layers, str, tf.Tensor, int, int], tf.Tensor]


def basic(layers: Layers, name: str, x: tf.Tensor, width: int, stride: int) -> tf.Tensor:
    y = tf.nn.relu(layers.conv(f"{name}.conv1", f"{name}.bn1", x, width, 3, stride))
    y = layers.conv(f"{name}.conv2", f"{name}.bn2", y, width, 3)
    return _join(layers, name, x, y, stride)


def bottleneck(layers: Layers, name: str, x: tf.Tensor, width: int, stride: int) -> tf.Tensor:
    y = tf.nn.relu(layers.conv(f"{name}.conv1", f"{name}.bn1", x, width, 1))
    y = tf.nn.relu(layers.conv(f"{name}.conv2", f"{name}.bn2", y, width, 3, stride))
    y = layers.conv(f"{name}.conv3", f"{name}.bn3", y, 4 * width, 1)
    return _join(layers, name, x, y, stride)


def _join(layers: Layers, name: str, x: tf.Tensor, y: tf.Tensor, stride: int) -> tf.Tensor:
    if stride > 1 or x.shape[-1] != y.shape[-1]:
        x = layers.conv(f"{name}.downsample.0", f"{name}.downsample.1", x, y.shape[-1], 1, stride)
    return tf.nn.relu(x + y)


@dataclass(frozen=True)
class ResNet:
    block: Block
    depths: tuple[int, ...]
    width: int
    # Photos are shrunk fourfold before the first stage; tiny images cannot spare the pixels.
    for_photos: bool

    def early(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        size, stride = (7, 2) if self.for_photos else (3, 1)
        x = tf.nn.relu(layers.conv("conv1", "bn1", x, self.width, size, stride))
        if self.for_photos:
            # After a ReLU, padding with zeros cannot change a maximum.
            x = tf.nn.max_pool2d(pad(x, 1), 3, 2, "VALID")
        for stage in range(len(self.depths) - 1):
            x = self._stage(layers, x, stage)
        return x

    def last_stage(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        return self._stage(layers, x, len(self.depths) - 1)

    def pool(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(x, axis=[1, 2])

    def head(self, layers: Layers, x: tf.Tensor, classes: int) -> tf.Tensor:
        return layers.dense("fc", x, classes)

    def _stage(self, layers: Layers, x: tf.Tensor, stage: int) -> tf.Tensor:
        for block in range(self.depths[stage]):
            stride = 2 if stage > 0 and block == 0 else 1
            x = self.block(layers, f"layer{stage + 1}.{block}", x, self.width << stage, stride)
        return x
