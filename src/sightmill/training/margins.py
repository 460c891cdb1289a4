"""Track how much the model believes each image's label while it learns.

A network can end by memorising a wrong label, but it resists for longer than it does a right one.
So the mean margin over the first epochs finds wrong labels that the final model would not (the "area
under the margin" of Pleiss et al., 2020). It costs no extra pass over the images.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tensorflow as tf

from sightmill.artifacts import SuspectLabel, classes_by_image
from sightmill.core import storage
from sightmill.networks.weight_files import Arrays
from sightmill.training.model import ANSWERS
from sightmill.training.plan import Plan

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


class Margins(tf.estimator.SessionRunHook):
    """Each worker has its own file, which a resumed training adds to."""

    def __init__(self, plan: Plan, worker: int) -> None:
        self._plan, self._path = plan, plan.folder / f"margins-{worker}.json"
        self._tallies, self._steps = _read(self._path), 0

    def before_run(self, run_context: tf.estimator.SessionRunContext) -> tf.estimator.SessionRunArgs:
        return tf.estimator.SessionRunArgs(run_context.session.graph.get_collection(ANSWERS))

    def after_run(self, run_context: tf.estimator.SessionRunContext, run_values: Any) -> None:
        for answers in run_values.results:
            _add(self._tallies, answers, self._plan.task.doubting_epochs)
        self._steps += 1
        if self._steps % self._plan.steps_per_epoch == 0:
            self.end(run_context.session)

    def end(self, session: tf.compat.v1.Session) -> None:
        storage.save(self._path, self._tallies)


def add_validation(plan: Plan, answers: Arrays) -> None:
    """Its images cannot be memorised, so every epoch counts."""
    path = plan.folder / "margins-val.json"
    tallies = _read(path)
    _add(tallies, answers, math.inf)
    storage.save(path, tallies)


def suspects(plan: Plan) -> list[SuspectLabel]:
    """The images whose labels were believed least, the least first."""
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for path in sorted(plan.folder.glob("margins-*.json")):
        for digest, tally in _read(path).items():
            tallies[digest].add(tally.visits, tally.margin, tally.rivals)
    classes, found = classes_by_image(plan.data.seen), []
    for digest, tally in tallies.items():
        alternative = plan.task.alternative(classes[digest], max(tally.rivals, key=tally.rivals.__getitem__))
        found.append(SuspectLabel(digest, tally.margin / tally.visits, alternative))
    return sorted(found, key=lambda suspect: suspect.margin)[:_KEPT]


def _read(path: Path) -> dict[str, _Tally]:
    return storage.load(path, dict[str, _Tally], {})


def _add(tallies: dict[str, _Tally], answers: Arrays, most_visits: float) -> None:
    columns = (answers[name].tolist() for name in ("digests", "believed", "doubted", "rivals"))
    for digest, believed, doubted, rival in zip(*columns, strict=True):
        tally = tallies.setdefault(digest.decode(), _Tally())
        if tally.visits < most_visits:
            tally.add(1, believed - doubted, {rival: doubted})
