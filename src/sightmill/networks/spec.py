"""The networks by name, each cut in two: the frozen layers, and those that are trained."""

import tensorflow as tf

from sightmill.core.params.schema import ModelParams
from sightmill.networks.architectures.cnn import Cnn
from sightmill.networks.architectures.resnet import ResNet, basic, bottleneck
from sightmill.networks.layers import Layers

ARCHITECTURES: dict[str, ResNet | Cnn] = {
    "resnet50": ResNet(bottleneck, (3, 4, 6, 3), 64, for_photos=True),
    "resnet18": ResNet(basic, (2, 2, 2, 2), 64, for_photos=True),
    "resnet20": ResNet(basic, (3, 3, 3), 16, for_photos=False),
    "cnn": Cnn(),
}
# The size of each one's weights, rounded up.
MEGABYTES = {"resnet50": 100, "resnet18": 50, "resnet20": 2, "cnn": 2}
# The head's layers have names that begin with this.
HEAD = "fc"
_FROZEN_PARTS = {"all": 0, "last_stage": 1, "head": 2}


class Network:
    def __init__(self, model: ModelParams) -> None:
        self._architecture = ARCHITECTURES[model.name]
        self._pooling = model.pooling
        self._parts = [self._architecture.early, self._last_stage_and_pool]
        self._cut = _FROZEN_PARTS[model.trainable]

    def frozen(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        for part in self._parts[: self._cut]:
            x = part(layers, x)
        return x

    def logits(self, layers: Layers, x: tf.Tensor, classes: int) -> tf.Tensor:
        """The rest of the network, from what `frozen` returned."""
        for part in self._parts[self._cut :]:
            x = part(layers, x)
        return self._architecture.head(layers, x, classes)

    def _last_stage_and_pool(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        x = tf.cast(self._architecture.last_stage(layers, x), tf.float32)
        return tf.reduce_max(x, axis=[1, 2]) if self._pooling == "max" else self._architecture.pool(x)
