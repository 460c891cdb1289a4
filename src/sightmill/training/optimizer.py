"""The learning-rate schedule, and the optimizers with their weight decay."""

import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from sightmill.core.params.schema import TrainParams
from sightmill.networks.spec import HEAD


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


def update(
    train: TrainParams, rate: tf.Tensor, backbone_rate: float, loss: tf.Tensor, weights: Mapping[str, tf.Variable]
) -> tf.Operation:
    """One step. The layers before the head learn at `backbone_rate` times the rate."""
    gradients = tf.gradients(loss, list(weights.values()))
    pairs = {name: (gradient, weights[name]) for name, gradient in zip(weights, gradients, strict=True)}
    slow = [pairs.pop(name) for name in weights if backbone_rate != 1 and not name.startswith(HEAD)]
    before = [build(train, rate * backbone_rate).apply_gradients(slow)] if slow else []
    # The rate is read from the step, so the step is counted last.
    with tf.control_dependencies(before):
        return build(train, rate).apply_gradients(pairs.values(), global_step=tf.compat.v1.train.get_global_step())


def build(train: TrainParams, rate: tf.Tensor) -> tf.compat.v1.train.Optimizer:
    return (_AdamW if train.optimizer == "adamw" else _Sgd)(rate, train.weight_decay)


def _decays(variable: tf.Variable) -> bool:
    """Kernels do; biases and scales do not, even where those of several layers are stacked."""
    return variable.shape.rank > 1 and not variable.name.partition(":")[0].endswith(("bias", "gamma"))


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
