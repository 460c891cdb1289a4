"""What a network's file says about it. Reading a spec loads no TensorFlow; building its layers does."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from sightmill.artifacts import Task
from sightmill.core.params.schema import ModelParams

if TYPE_CHECKING:
    import numpy as np
    import tensorflow as tf

    from sightmill.networks.layers import Layers
    from sightmill.networks.weight_files import Arrays
else:

    class _LoadedOnUse:
        def __getattr__(self, name: str) -> Any:
            return getattr(import_module("tensorflow"), name)

    tf, Layers, Arrays = _LoadedOnUse(), Any, Any

# In every network, the head's layers have names that begin with this, and the last has this name.
HEAD = "fc"
# With several labels an image, a head may also have this kernel, with a column for each class as the last layer has.
QUERIES = f"{HEAD}_queries/kernel"
# What every network taps: the vector that its last layer classifies, and the last stage's output before it is pooled.
EMBEDDING, MAP = "embedding", "map"


@dataclass(frozen=True)
class Preset:
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    crop: bool
    flip: bool
    # A small dataset gets more epochs, so that training takes about this many steps.
    least_steps: int
    folds: int = 1


@dataclass(frozen=True, kw_only=True)
class Network:
    """Its layers come in four parts: early, last_stage, pool and head. `model.trainable` says where to cut."""

    name: str
    # The size of its weights, rounded up.
    megabytes: int
    # For each value of model.trainable, the default first. `all` stands in for any that is absent.
    presets: Mapping[str, Preset]
    # The repository and revision of its pretrained weights on huggingface.co.
    hub: tuple[str, str] | None = None
    licence: str = ""
    # The name of the head in a file of its weights.
    file_head: str = HEAD
    # The side of the input that presets give it. None keeps the images' own shape.
    side: int | None = None
    least_side: int = 1
    # The input's height and width must be multiples of this.
    patch: int = 1
    # Random crops: the pixels by which an image is first enlarged, and the share of the frozen layers' output
    # that is kept: of each side of a map, or of a list of tokens. None shifts the image, or the map, a little instead.
    crop_margin: int | None = None
    map_crop: float | None = None
    # Whether it trains sooner in bfloat16, on a CPU that has it.
    bfloat16: bool = False
    # The learning rate of the layers before the head, as a share of the head's.
    backbone_rate: float = 1
    # The values of model.trainable with which a full training is so quick that a short retraining is never used.
    retrains_in_full: tuple[str, ...] = ()

    def convert(self, arrays: Arrays) -> Arrays:
        """From a file's weights, already named LAYER/KIND and laid out as Keras would, to this network's."""
        return arrays

    def head_start(self, sample: Callable[[], np.ndarray]) -> Arrays:
        """Weights that a head which is trained alone takes from a sample of its inputs."""
        return {}

    def early(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def last_stage(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def pool(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(x, axis=[1, 2])

    def head(self, layers: Layers, x: tf.Tensor, classes: int) -> tf.Tensor:
        return layers.dense(HEAD, layers.tap(EMBEDDING, x), classes)

    def heads(self, layers: Layers, x: tf.Tensor, classes: int, count: int) -> tf.Tensor:
        """The logits of `count` heads that share no trained weight, by image and then by head."""
        return tf.reshape(self.head(layers, x, count * classes), [-1, count, classes])

    def several_labels_head(self, layers: Layers, x: tf.Tensor, classes: int) -> tf.Tensor:
        return self.head(layers, x, classes)

    def patches(self, x: tf.Tensor) -> tf.Tensor:
        """By image, place and channel, from what `frozen` returned. Pooled features are one place."""
        return tf.reshape(x, [-1, math.prod(x.shape[1:-1]), x.shape[-1]])

    def grid(self, x: tf.Tensor, height: int, width: int) -> tuple[int, ...]:
        """The rows and columns of those places. The input is `height` by `width`."""
        return tuple(x.shape[1:3]) if x.shape.rank == 4 else (1, 1)

    def heat(self, layers: Layers, score: tf.Tensor, height: int, width: int) -> tf.Tensor:
        """For each image, a grid of how much each place adds to `score`. The input is `height` by `width`."""
        [gradient] = tf.gradients(score, layers.taps[MAP])
        return tf.reduce_sum(gradient * layers.taps[MAP], -1)

    def frozen(self, model: ModelParams, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        if model.trainable != "all":
            x = self.early(layers, x)
        return self._pooled(model, layers, x) if model.trainable == "head" else x

    def logits(
        self, model: ModelParams, layers: Layers, x: tf.Tensor, classes: int, task: Task = Task.ONE_LABEL
    ) -> tf.Tensor:
        """The rest of the network, from what `frozen` returned. Good only, it is one column of distances."""
        if model.trainable == "all":
            x = self.early(layers, x)
        if task is Task.GOOD_ONLY:
            # Imported late, as TensorFlow is.
            from sightmill.networks.patches import score

            layers.tap(EMBEDDING, tf.reduce_mean(self.patches(x), 1))
            return score(layers, self.patches(x))
        head = {Task.ONE_LABEL: self.head, Task.SEVERAL_LABELS: self.several_labels_head}[task]
        return head(layers, x if model.trainable == "head" else self._pooled(model, layers, x), classes)

    def _pooled(self, model: ModelParams, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        x = layers.tap(MAP, tf.cast(self.last_stage(layers, x), tf.float32))
        return tf.reduce_max(x, axis=list(range(1, x.shape.rank - 1))) if model.pooling == "max" else self.pool(x)
