"""Residual networks (He et al., 2015): ResNet-18 and ResNet-50 as timm builds them, and ResNet-20."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sightmill.networks.spec import Layers, Network, Preset, tf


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
class ResNet(Network):
    block: Callable[[Layers, str, tf.Tensor, int, int], tf.Tensor]
    depths: tuple[int, ...]
    width: int
    # Photos are shrunk fourfold before the first stage; tiny images cannot spare the pixels.
    for_photos: bool

    def early(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        size, stride = (7, 2) if self.for_photos else (3, 1)
        x = tf.nn.relu(layers.conv("conv1", "bn1", x, self.width, size, stride))
        if self.for_photos:
            # After a ReLU, padding with zeros cannot change a maximum.
            x = tf.nn.max_pool2d(layers.pad(x, 1), 3, 2, "VALID")
        for stage in range(len(self.depths) - 1):
            x = self._stage(layers, x, stage)
        return x

    def last_stage(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        return self._stage(layers, x, len(self.depths) - 1)

    def _stage(self, layers: Layers, x: tf.Tensor, stage: int) -> tf.Tensor:
        for block in range(self.depths[stage]):
            stride = 2 if stage > 0 and block == 0 else 1
            x = self.block(layers, f"layer{stage + 1}.{block}", x, self.width << stage, stride)
        return x


_FINE_TUNING = {
    "last_stage": Preset(8, 32, 0.006, 0.0, crop=True, flip=False, least_steps=140),
    "head": Preset(15, 32, 0.01, 0.0, crop=False, flip=False, least_steps=400),
    "all": Preset(8, 16, 0.001, 0.01, crop=True, flip=True, least_steps=200),
}
_FROM_SCRATCH = {"all": Preset(10, 128, 0.01, 0.05, crop=True, flip=True, least_steps=600)}
_HUB_50 = ("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef")
_HUB_18 = ("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
_pretrained = partial(
    ResNet,
    presets=_FINE_TUNING,
    side=224,
    least_side=32,
    crop_margin=32,
    map_crop=4 / 7,
    bfloat16=True,
    licence="Apache-2.0",
)
NETWORKS = [
    _pretrained(bottleneck, (3, 4, 6, 3), 64, for_photos=True, name="resnet50", megabytes=100, hub=_HUB_50),
    _pretrained(basic, (2, 2, 2, 2), 64, for_photos=True, name="resnet18", megabytes=50, hub=_HUB_18),
    ResNet(basic, (3, 3, 3), 16, for_photos=False, name="resnet20", megabytes=2, presets=_FROM_SCRATCH),
]
