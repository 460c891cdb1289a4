"""The learning-rate schedule, and the optimizers with their weight decay."""

import math
from typing import Any

import tensorflow as tf

from sightmill.core.params.schema import TrainParams


def learning_rate(train: TrainParams, step: tf.Tensor, steps: int) -> tf.Tensor:
    step = tf.cast(step, tf.float32)
    warmup = math.floor(train.warmup * steps)
    if train.schedule == "cosine":
        factor = (1 + tf.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
    elif train.schedule == "steps":
        factor = tf.where(step < 0.5 * steps, 1.0, tf.where(step < 0.75 * steps, 0.1, 0.01))
    else:
        factor = tf.constant(1.0)
    return train.learning_rate * tf.where(step < warmup, (step + 1) / max(warmup, 1), factor)


def build(train: TrainParams, rate: tf.Tensor) -> tf.compat.v1.train.Optimizer:
    return (_AdamW if train.optimizer == "adamw" else _Sgd)(rate, train.weight_decay)


def _decays(variable: tf.Variable) -> bool:
    """Kernels do; biases and BatchNorm's scales do not."""
    return variable.shape.rank > 1


# These override the step that runs after the replicas' gradients are summed, so decay is applied once.
class _AdamW(tf.compat.v1.train.AdamOptimizer):
    def __init__(self, rate: tf.Tensor, decay: float) -> None:
        super().__init__(rate)
        self._kept = 1 - rate * decay if decay else None

    def _resource_apply_dense(self, gradient: tf.Tensor, variable: tf.Variable) -> Any:
        if self._kept is None or not _decays(variable):
            return super()._resource_apply_dense(gradient, variable)
        with tf.control_dependencies([gradient]):
            shrunk = variable.assign(variable * self._kept, read_value=False)
        with tf.control_dependencies([shrunk]):
            return super()._resource_apply_dense(gradient, variable)


class _Sgd(tf.compat.v1.train.MomentumOptimizer):
    def __init__(self, rate: tf.Tensor, decay: float) -> None:
        super().__init__(rate, momentum=0.9)
        self._decay = decay

    def _resource_apply_dense(self, gradient: tf.Tensor, variable: tf.Variable) -> Any:
        penalised = gradient + self._decay * variable if _decays(variable) else gradient
        return super()._resource_apply_dense(penalised, variable)
