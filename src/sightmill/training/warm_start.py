"""Decide whether a retraining may be a short one that goes on from an earlier version."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sightmill.artifacts import Card, SuspectLabel, Training, classes_by_image
from sightmill.core import storage
from sightmill.core.errors import some
from sightmill.training.plan import Plan

# Of a full training's epochs, and of its peak learning rate.
_EPOCHS, _RATE = 0.25, 0.25
_MOST_GROWTH = 0.25
_IN_THE_RECIPE = ("image.", "model.", "train.", "runtime.strategy", "runtime.replicas", "runtime.precision")


@dataclass(frozen=True)
class Base:
    version: int
    export: Path
    card: Card
    training: Training

    @staticmethod
    def read(version: int, export: Path) -> "Base":
        return Base(version, export, Card.read(export), Training.read(export))

    def obstacle(self, plan: Plan, changed: Sequence[str] = ()) -> str | None:
        """Why the training must be a full one, given the params that have `changed` since this version.

        A network cannot unlearn an image, so they may only be added.
        """
        before, now = _labelled(self.card.seen), _labelled(plan.data.seen)
        origin = self.training.origin
        if origin.base is not None:
            return f"version {self.version} was itself a short retraining"
        if self.card.task != plan.data.task:
            return f"the task has changed from {self.card.task} to {plan.data.task} since version {self.version}"
        if origin.recipe != plan.recipe:
            if named := [key for key in changed if key.startswith(_IN_THE_RECIPE)]:
                return f"{some(named)} changed since version {self.version}"
            return f"version {self.version} was trained with other code, starting weights or hardware"
        if origin.data == plan.data.fingerprint:
            return f"the images are those of version {self.version}"
        if not before <= now:
            known = {digest for _, digest in now}
            change = "relabelled" if known >= self.card.learned else "removed, changed or moved out of training"
            return f"images that version {self.version} learned from have been {change}"
        if set(origin.validation) != set(plan.data.validation) & self.card.learned:
            return f"images have changed split since version {self.version}"
        if set(self.card.classes) != set(plan.analysis.classes):
            return f"there is a new class since version {self.version}"
        if len(now) > (1 + _MOST_GROWTH) * len(before):
            return f"there are over {_MOST_GROWTH:.0%} more images than version {self.version} had"
        return None

    def shorten(self, plan: Plan) -> Plan:
        epochs, steps = plan.train.epochs, plan.train.max_steps
        schedule = {
            "epochs": math.ceil(_EPOCHS * epochs),
            "max_steps": steps and math.ceil(_EPOCHS * steps),
            "learning_rate": _RATE * plan.train.learning_rate,
        }
        folder = plan.folder.with_name(storage.digest(plan.folder.name, self.card.identity))
        return replace(plan, train=plan.train.model_copy(update=schedule), folder=folder, start_weights=self.export)

    def merge(self, suspects: list[SuspectLabel]) -> list[SuspectLabel]:
        """The base has memorised its own images' labels, so for those only its suspects mean anything."""
        known = self.card.learned
        merged = [*self.training.suspects, *(suspect for suspect in suspects if suspect.digest not in known)]
        return sorted(merged, key=lambda suspect: suspect.margin)[: len(suspects)]


def _labelled(seen: dict[str, list[str]]) -> set[tuple[tuple[str, ...], str]]:
    return {(classes, digest) for digest, classes in classes_by_image(seen).items()}
