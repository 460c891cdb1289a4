"""The Estimator's model function, for training and validation."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from sightmill.core import InputError
from sightmill.networks.layers import Layers
from sightmill.networks.weight_files import Arrays, fitting
from sightmill.training import optimizer
from sightmill.training.inputs import Batch
from sightmill.training.plan import Plan

Modes = tf.estimator.ModeKeys
# Hooks find the rate in this graph collection.
LEARNING_RATE = "learning_rate"
# And in this one, for each replica, tensors that have a row for each image. Saved graphs leave out a collection
# whose key is not a string.
ANSWERS = ("answers",)


def model_function(plan: Plan, start: Arrays) -> Callable[[Batch, tf.Tensor, str], tf.estimator.EstimatorSpec]:
    def model_fn(features: Batch, labels: tf.Tensor, mode: str) -> tf.estimator.EstimatorSpec:
        training = mode == Modes.TRAIN
        trained = Layers(training=training, seed=plan.train.seed)
        with tf.variable_creator_scope(_read_without_other_workers):
            logits = _logits(plan, features, trained)
        kind, smoothing = plan.task, plan.train.label_smoothing
        believed, doubted, rivals = kind.doubts(labels, logits, plan.data)
        answers = {"digests": features["digest"], "believed": believed, "doubted": doubted, "rivals": rivals}
        if not training:
            losses = kind.losses(labels, logits, smoothing)
            tf.compat.v1.add_to_collection(ANSWERS, answers | {"logits": logits, "labels": labels, "losses": losses})
            return tf.estimator.EstimatorSpec(mode, loss=tf.reduce_mean(losses))

        tf.compat.v1.add_to_collection(ANSWERS, answers)
        _require_memory(plan, trained)
        losses = kind.losses(labels, logits, smoothing, features["class_weight"] if plan.weighs_classes else 1.0)
        loss = tf.nn.compute_average_loss(losses, global_batch_size=plan.train.batch_size)
        step = tf.compat.v1.train.get_global_step()
        rate = optimizer.learning_rate(plan.train, step, plan.steps)
        tf.compat.v1.add_to_collection(LEARNING_RATE, rate)
        tf.compat.v1.summary.scalar(LEARNING_RATE, rate)
        update = optimizer.update(plan.train, rate, plan.network.backbone_rate, loss, trained.trainable)
        # Runs only when there is no checkpoint to resume from.
        scaffold = tf.compat.v1.train.Scaffold(init_fn=lambda _, session: load(session, trained.weights, start))
        return tf.estimator.EstimatorSpec(
            mode, loss=loss, train_op=tf.group(update, trained.updates), scaffold=scaffold
        )

    return model_fn


def out_of_memory(plan: Plan) -> InputError:
    return InputError(
        f"Training needs more memory than there is. Lower train.batch_size (now {plan.train.batch_size}), or "
        f"image.height and image.width (now {plan.data.image['height']} and {plan.data.image['width']})."
    )


def _logits(plan: Plan, features: Batch, trained: Layers) -> tf.Tensor:
    x = tf.cast(features["x"], tf.float32 if plan.model.trainable == "head" else plan.precision)
    return plan.network.logits(plan.model, trained, x, len(plan.analysis.classes), plan.data.task)


def _read_without_other_workers(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
    """Save the first replica's BatchNorm statistics.

    Keras would average them over workers whenever they are read, which hangs a timed checkpoint: no
    two workers' clocks agree on the step.
    """
    if options.get("synchronization") == tf.VariableSynchronization.ON_READ:
        options["aggregation"] = tf.VariableAggregation.ONLY_FIRST_REPLICA
    return create(**options)


def _require_memory(plan: Plan, trained: Layers) -> None:
    """Refuse what cannot fit, before the system kills the process without a word."""
    least = 4 * trained.values_per_image * plan.train.batch_size // tf.distribute.get_strategy().num_replicas_in_sync
    if least > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise out_of_memory(plan)


def load(session: tf.compat.v1.Session, variables: Mapping[str, tf.Variable], arrays: Mapping[str, np.ndarray]) -> None:
    """The arrays are fed to the initializers: as constants they would be copied into every saved graph."""
    feeds = {
        copy.initializer: value
        for name, value in fitting(arrays, variables).items()
        # A mirrored variable has a copy on each device.
        for copy in getattr(variables[name], "values", [variables[name]])
    }
    session.run(list(feeds), {initializer.inputs[1]: value for initializer, value in feeds.items()})
