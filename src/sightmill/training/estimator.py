"""Assemble the Estimator, and call `train_and_evaluate`."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import tensorflow as tf

from sightmill.networks.weight_files import Arrays
from sightmill.training import devices, inputs, tf_config
from sightmill.training.history import HistoryWriter
from sightmill.training.margins import Margins
from sightmill.training.model import model_function, out_of_memory
from sightmill.training.plan import Plan
from sightmill.training.validation import Validator


def build(plan: Plan, placement: devices.Placement, start: Arrays) -> tf.estimator.Estimator:
    config = devices.run_config(plan.runtime, placement, plan.folder, plan.train.seed)
    return tf.estimator.Estimator(model_function(plan, start), config=config)


def checkpoint_step(plan: Plan) -> int:
    latest = tf.train.latest_checkpoint(str(plan.folder))
    return int(latest.rpartition("-")[2]) if latest else 0


def train_and_evaluate(
    plan: Plan,
    estimator: tf.estimator.Estimator,
    hooks: list[tf.estimator.SessionRunHook],
    writer: HistoryWriter | None = None,
) -> None:
    margins = Margins(plan, tf_config.rank())
    training = tf.estimator.TrainSpec(inputs.training_input(plan, checkpoint_step(plan)), plan.steps, [margins, *hooks])
    # The defaults would score 100 batches, and only every ten minutes.
    validation = tf.estimator.EvalSpec(
        inputs.validation_input(plan),
        steps=None,
        hooks=_validation_hooks(plan, writer) if writer else None,
        exporters=writer,
        start_delay_secs=0,
        throttle_secs=0,
    )
    try:
        tf.estimator.train_and_evaluate(estimator, training, validation)
    except (tf.errors.ResourceExhaustedError, MemoryError):
        raise out_of_memory(plan) from None


@contextmanager
def validating(plan: Plan, estimator: tf.estimator.Estimator, writer: HistoryWriter) -> Iterator[Callable[[str], None]]:
    """Yields a function that validates a checkpoint, and adds its epoch to the history."""
    with closing(Validator(plan, estimator, _validation_hooks(plan, writer))) as validator:
        yield lambda checkpoint: writer.add_epoch(checkpoint, validator(checkpoint))


def _validation_hooks(plan: Plan, writer: HistoryWriter) -> list[tf.estimator.SessionRunHook]:
    return [Margins(plan, None), writer.answers]
