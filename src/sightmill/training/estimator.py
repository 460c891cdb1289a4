"""Assemble the Estimator, call `train_and_evaluate`, and validate its checkpoints."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import tensorflow as tf

from sightmill.networks.weight_files import Arrays
from sightmill.training import devices, inputs, tf_config
from sightmill.training.history import HistoryWriter, step_of
from sightmill.training.margins import Margins
from sightmill.training.model import ANSWERS, model_function, out_of_memory
from sightmill.training.plan import Plan


def build(plan: Plan, placement: devices.Placement, start: Arrays) -> tf.estimator.Estimator:
    config = devices.run_config(plan.runtime, placement, plan.folder, plan.train.seed)
    return tf.estimator.Estimator(model_function(plan, start), config=config)


def checkpoint_step(plan: Plan) -> int:
    latest = tf.train.latest_checkpoint(str(plan.folder))
    return step_of(latest) if latest else 0


def train_and_evaluate(
    plan: Plan,
    estimator: tf.estimator.Estimator,
    hooks: list[tf.estimator.SessionRunHook],
    writer: HistoryWriter | None = None,
) -> None:
    margins = Margins(plan, tf_config.rank())
    training = tf.estimator.TrainSpec(inputs.training_input(plan, checkpoint_step(plan)), plan.steps, [margins, *hooks])
    last_epoch = [_LastEpoch(writer)] if writer else []
    # The defaults would score 100 batches, and only every ten minutes.
    validation = tf.estimator.EvalSpec(
        inputs.validation_input(plan),
        steps=None,
        hooks=last_epoch,
        exporters=last_epoch,
        start_delay_secs=0,
        throttle_secs=0,
    )
    try:
        tf.estimator.train_and_evaluate(estimator, training, validation)
    except (tf.errors.ResourceExhaustedError, MemoryError):
        raise out_of_memory(plan) from None


class _LastEpoch(tf.estimator.SessionRunHook, tf.estimator.Exporter):
    """As a hook it gathers the answers that `train_and_evaluate` gets, and as an Exporter it learns whose they are."""

    name = "best"

    def __init__(self, writer: HistoryWriter) -> None:
        self._writer = writer

    def begin(self) -> None:
        self._batches: list[Arrays] = []

    def before_run(self, run_context: tf.estimator.SessionRunContext) -> tf.estimator.SessionRunArgs:
        return tf.estimator.SessionRunArgs(run_context.session.graph.get_collection(ANSWERS))

    def after_run(self, run_context: tf.estimator.SessionRunContext, run_values: Any) -> None:
        self._batches += run_values.results

    def export(self, checkpoint_path: str, **_: Any) -> None:
        self._writer.add_epoch(checkpoint_path, self._batches)


@contextmanager
def validating(plan: Plan, placement: devices.Placement, writer: HistoryWriter) -> Iterator[Callable[[str], None]]:
    """Yields a function that validates a checkpoint, and adds its epoch to the history.

    All share one session, where `Estimator.evaluate` would build its graph anew for each.
    """
    with tf.Graph().as_default() as graph:
        images = tf.compat.v1.data.make_initializable_iterator(inputs.validation_input(plan)())
        features, labels = images.get_next()
        model_function(plan, {})(features, labels, tf.estimator.ModeKeys.EVAL)
        saver = tf.compat.v1.train.Saver()
    session = tf.compat.v1.Session(graph=graph, config=devices.session_config(plan.runtime, placement))

    def validate(checkpoint: str) -> None:
        with graph.as_default():
            saver.restore(session, checkpoint)
        session.run(images.initializer)
        batches: list[Arrays] = []
        with suppress(tf.errors.OutOfRangeError):
            while True:
                batches += session.run(graph.get_collection(ANSWERS))
        writer.add_epoch(checkpoint, batches)

    with closing(session):
        yield validate
