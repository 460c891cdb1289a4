"""Validate checkpoint after checkpoint in one session. `Estimator.evaluate` builds its graph anew for each."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import tensorflow as tf

from sightmill.training import inputs
from sightmill.training.plan import Plan


class Validator:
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
