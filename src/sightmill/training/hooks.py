"""What runs between training steps: timing, checkpoints and early stopping."""

import math
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from sightmill.artifacts import CHECKPOINT, StepMetrics
from sightmill.core import InputError
from sightmill.training.model import LEARNING_RATE
from sightmill.training.plan import Plan

_SECONDS_BETWEEN_REPORTS = 2
# A loss this many times that of guessing does not come back.
_DIVERGED = 100


def diverged(plan: Plan, step: int, loss: float) -> InputError:
    return InputError(
        f"The loss diverged (it was {loss:.3g} at step {step:,}). "
        f"Lower train.learning_rate (now {plan.train.learning_rate:g}) to a tenth or less."
    )


class _StepHook(tf.estimator.SessionRunHook):
    """Counts steps itself: a step fetched together with the train op may be read before or after it."""

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        super().after_create_session(session, coord)
        self.step = int(session.run(tf.compat.v1.train.get_global_step(session.graph)))

    def after_run(self, run_context: tf.estimator.SessionRunContext, run_values: Any) -> None:
        self.step += 1
        self.after_step(run_context, run_values.results)


class Timing(_StepHook):
    """Reports speed, loss and learning rate. Time spent validating or saving is not counted."""

    def __init__(self, plan: Plan, report: Callable[[StepMetrics], None]) -> None:
        self._plan, self._report = plan, report
        self._losses: list[float] = []
        self._seconds = 0.0

    def begin(self) -> None:
        names = (tf.compat.v1.GraphKeys.LOSSES, LEARNING_RATE)
        self._fetches = [tf.compat.v1.get_collection(name)[0] for name in names]

    def before_run(self, run_context: tf.estimator.SessionRunContext) -> tf.estimator.SessionRunArgs:
        self._started = time.perf_counter()
        return tf.estimator.SessionRunArgs(self._fetches)

    def after_step(self, context: tf.estimator.SessionRunContext, fetched: Any) -> None:
        loss, rate = map(float, fetched)
        self._seconds += time.perf_counter() - self._started
        self._losses.append(loss)
        if math.isfinite(loss) and self._seconds < _SECONDS_BETWEEN_REPORTS and not self._plan.ends_epoch(self.step):
            return
        mean, seconds = sum(self._losses) / len(self._losses), self._seconds / len(self._losses)
        if not mean < _DIVERGED * math.log(len(self._plan.analysis.classes)):
            raise diverged(self._plan, self.step, mean)
        self._report(StepMetrics(self.step, mean, rate, self._plan.train.batch_size / seconds, seconds))
        self._losses, self._seconds = [], 0.0


class Checkpoints(_StepHook, tf.estimator.CheckpointSaverHook):
    """Saves on the clock and at epoch ends, but lets only epoch ends be validated, and stops early.

    If timed checkpoints competed, the best one would depend on the machine's speed. `train_and_evaluate` validates
    the last epoch, through this hook's listeners. It takes longer to start than a short epoch lasts, so the others
    go to `validate`.
    """

    def __init__(self, plan: Plan, validate: Callable[[str], None], stalled: Callable[[], bool]) -> None:
        super().__init__(str(plan.folder), save_secs=plan.runtime.checkpoint_seconds, save_graph_def=False)
        self._plan, self._validate, self._stalled = plan, validate, stalled

    def after_step(self, context: tf.estimator.SessionRunContext, fetched: Any) -> None:
        session, step = context.session, self.step
        if step == self._plan.steps:
            self._save(session, step)
        elif self._plan.ends_epoch(step) or self._timer.should_trigger_for_step(step):
            checkpoint = self._get_saver().save(session, self._save_path, global_step=step, write_meta_graph=False)
            if self._plan.ends_epoch(step):
                self._validate(checkpoint)
            if self._stalled():
                context.request_stop()
        else:
            return
        self._timer.update_last_triggered_step(step)


class EpochCopies(_StepHook):
    """Keeps every epoch's weights, for a cluster, whose epochs are validated after it has finished."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._prefix = plan, str(plan.workers_epochs / CHECKPOINT)

    def begin(self) -> None:
        weights = [variable for variable in tf.compat.v1.global_variables() if variable.name.count("/") <= 1]
        self._saver = tf.compat.v1.train.Saver(weights, max_to_keep=None)

    def after_step(self, context: tf.estimator.SessionRunContext, fetched: Any) -> None:
        if self._plan.ends_epoch(self.step):
            self._saver.save(context.session, self._prefix, self.step, write_meta_graph=False, write_state=False)
