"""Assemble the Estimator, call `train_and_evaluate`, and validate its checkpoints."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import tensorflow as tf

from sightmill.networks.weight_files import Arrays
from sightmill.training import devices, inputs, tf_config
from sightmill.training.history import HistoryWriter
from sightmill.training.margins import Margins
from sightmill.training.model import model_function, out_of_memory
from sightmill.training.plan import Plan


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


class Validator:
    """Validates checkpoint after checkpoint in one session. `Estimator.evaluate` builds its graph anew for each."""

    def __init__(
        self, plan: Plan, estimator: tf.estimator.Estimator, hooks: Sequence[tf.estimator.SessionRunHook]
    ) -> None:
        self._hooks = hooks
        with tf.Graph().as_default() as graph:
            self._step = tf.compat.v1.train.create_global_step()
            batches = tf.compat.v1.data.make_initializable_iterator(inputs.validation_input(plan)())
            spec = estimator.model_fn(*batches.get_next(), tf.estimator.ModeKeys.EVAL, estimator.config)
            self._values, self._updates = ({k: ops[n] for k, ops in spec.eval_metric_ops.items()} for n in (0, 1))
            self._reset = [batches.initializer, tf.compat.v1.local_variables_initializer()]
            self._saver = tf.compat.v1.train.Saver()
            self._events = tf.compat.v1.summary.FileWriterCache.get(estimator.eval_dir())
        self._session = tf.compat.v1.Session(graph=graph, config=estimator.config.session_config)

    def __call__(self, checkpoint: str) -> dict[str, Any]:
        """The result that `Estimator.evaluate` gives."""
        session = self._session
        with session.graph.as_default():
            self._saver.restore(session, checkpoint)
            session.run(self._reset)
            for hook in self._hooks:
                hook.begin()
        fetches = [hook.before_run(None).fetches for hook in self._hooks]
        with suppress(tf.errors.OutOfRangeError):
            while True:
                for hook, results in zip(self._hooks, session.run([fetches, self._updates])[0], strict=True):
                    hook.after_run(
                        tf.estimator.SessionRunContext(None, session),
                        tf.estimator.SessionRunValues(results, None, None),
                    )
        for hook in self._hooks:
            hook.end(session)
        values, step = session.run([self._values, self._step])
        scalars = [tf.compat.v1.Summary.Value(tag=name, simple_value=value) for name, value in values.items()]
        self._events.add_summary(tf.compat.v1.Summary(value=scalars), step)
        return values | {"global_step": step}

    def close(self) -> None:
        self._events.flush()
        self._session.close()
