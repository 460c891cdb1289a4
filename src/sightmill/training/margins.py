"""Track how much the model believes each image's label while it learns.

A network can end by memorising a wrong label, but it resists for longer than it does a right one.
So the mean margin over the first epochs finds wrong labels that the final model would not (the "area
under the margin" of Pleiss et al., 2020). It costs no extra pass over the images.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from sightmill.artifacts import SuspectLabel, classes_by_image
from sightmill.core import storage
from sightmill.training.plan import Plan

_COLLECTION = "margins"
_KEPT = 500


@dataclass
class _Tally:
    visits: int = 0
    margin: float = 0.0
    # The probability that each other class had, summed over the visits on which it was the strongest.
    rivals: dict[int, float] = field(default_factory=dict)

    def add(self, visits: int, margin: float, rivals: dict[int, float]) -> None:
        self.visits += visits
        self.margin += margin
        for rival, probability in rivals.items():
            self.rivals[rival] = self.rivals.get(rival, 0) + probability


def observe(digests: tf.Tensor, believed: tf.Tensor, doubted: tf.Tensor, rivals: tf.Tensor) -> None:
    """Add one replica's batch to what `Margins` fetches."""
    for name, tensor in enumerate((digests, believed, doubted, rivals)):
        tf.compat.v1.add_to_collection(f"{_COLLECTION}{name}", tensor)


class Margins(tf.estimator.SessionRunHook):
    """Each worker, and validation, has its own file, which a resumed training adds to."""

    def __init__(self, plan: Plan, worker: int | None) -> None:
        """`worker` is None for validation, whose images cannot be memorised."""
        self._path = plan.folder / f"margins-{'val' if worker is None else worker}.json"
        self._most_visits = math.inf if worker is None else plan.task.doubting_epochs
        self._steps_between_saves = plan.steps_per_epoch

    def begin(self) -> None:
        self._fetches = [tf.compat.v1.get_collection(f"{_COLLECTION}{name}") for name in range(4)]
        self._tallies, self._steps = defaultdict(_Tally, storage.load(self._path, dict[str, _Tally], {})), 0

    def before_run(self, run_context: tf.estimator.SessionRunContext) -> tf.estimator.SessionRunArgs:
        return tf.estimator.SessionRunArgs(self._fetches)

    def after_run(self, run_context: tf.estimator.SessionRunContext, run_values: Any) -> None:
        for replica in zip(*run_values.results, strict=True):
            for digest, believed, doubted, rival in zip(*(column.tolist() for column in replica), strict=True):
                tally = self._tallies[digest.decode()]
                if tally.visits < self._most_visits:
                    tally.add(1, believed - doubted, {rival: doubted})
        self._steps += 1
        if self._steps % self._steps_between_saves == 0:
            self.end(run_context.session)

    def end(self, session: tf.compat.v1.Session) -> None:
        storage.save(self._path, dict(self._tallies))


def suspects(plan: Plan) -> list[SuspectLabel]:
    """The images whose labels were believed least, the least first."""
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for path in sorted(plan.folder.glob("margins-*.json")):
        for digest, tally in storage.load(path, dict[str, _Tally]).items():
            tallies[digest].add(tally.visits, tally.margin, tally.rivals)
    classes, found = classes_by_image(plan.data.seen), []
    for digest, tally in tallies.items():
        alternative = plan.task.alternative(classes[digest], max(tally.rivals, key=tally.rivals.__getitem__))
        found.append(SuspectLabel(digest, tally.margin / tally.visits, alternative))
    return sorted(found, key=lambda suspect: suspect.margin)[:_KEPT]
