"""Change the champion, and keep the record of who has been one."""

import getpass
import time
from dataclasses import dataclass
from itertools import pairwise

from mlflow.entities.model_registry import ModelVersion

from sightmill.registry.location import CHAMPION
from sightmill.registry.store import Store

# A version has one tag for each time that it became champion: this, then the time in nanoseconds.
_PROMOTED = "promoted."
# On the registered model.
_BEST = "best_champion"
# On a version. Its `accuracy` tag changes with the test images, and this does not.
_ACCURACY = "accuracy_when_promoted"
GATE = "the gate"
APPROVED = "approved"


@dataclass(frozen=True, order=True)
class Promotion:
    time: float
    version: int
    by: str


def promotions(version: ModelVersion) -> list[Promotion]:
    marks = {key.removeprefix(_PROMOTED): by for key, by in version.tags.items() if key.startswith(_PROMOTED)}
    return sorted(Promotion(int(moment) / 1e9, int(version.version), by) for moment, by in marks.items())


def history(store: Store) -> list[Promotion]:
    return sorted(promotion for version in store.model_versions().values() for promotion in promotions(version))


def last_rollback(store: Store) -> tuple[int, int] | None:
    """From which version and to which, if a rollback is what made today's champion."""
    steps = [(before.version, after.version, after.by) for before, after in pairwise(_succession(store))]
    return steps[-1][:2] if steps and steps[-1][0] > steps[-1][1] and steps[-1][2] != GATE else None


def rolled_back(store: Store) -> set[int]:
    """The versions that a rollback passed over, and that have not been champion since."""
    numbers: set[int] = set()
    for before, after in pairwise(_succession(store)):
        if after.by != GATE:
            numbers.update(range(after.version + 1, before.version + 1))
        numbers.discard(after.version)
    return numbers


def _succession(store: Store) -> list[Promotion]:
    """The history, and then any move of the alias that was made in MLflow itself, which leaves no record."""
    found, champion = history(store), store.champion()
    moved = champion is not None and (not found or found[-1].version != champion)
    return [*found, Promotion(time.time(), champion, "")] if champion and moved else found


def accuracy_when_promoted(version: ModelVersion) -> float | None:
    text = version.tags.get(_ACCURACY) or version.tags.get("accuracy")
    return float(text) if text else None


def keep_accuracy(store: Store, version: ModelVersion) -> None:
    """Call it before a version is scored again, since those of format 1 have no record of their own."""
    if promotions(version) and (accuracy := accuracy_when_promoted(version)) is not None:
        store.tag(version, **{_ACCURACY: str(accuracy)})


def best(store: Store) -> int | None:
    """The past or present champion that no later one has matched."""
    model = store.model()
    return int(model.tags[_BEST]) if model and _BEST in model.tags else None


def set_champion(store: Store, version: ModelVersion, by: str, is_best: bool) -> None:
    """The caller holds the store's lock."""
    store.client.set_registered_model_alias(store.name, CHAMPION, version.version)
    if is_best:
        store.client.set_registered_model_tag(store.name, _BEST, str(version.version))
    if "accuracy" in version.tags:
        store.tag(version, **{_ACCURACY: version.tags["accuracy"]})
    store.tag(version, **{f"{_PROMOTED}{time.time_ns()}": by})


def withdraw(store: Store, promotion: Promotion) -> None:
    """Take a promotion by the gate off the record, with its verdict, so that the version is judged again."""
    version = store.model_versions()[promotion.version]
    marks = [
        key for key in version.tags if key.startswith(_PROMOTED) and int(key.split(".")[1]) / 1e9 == promotion.time
    ]
    for key in version.tags.keys() & {*marks, "verdict", "bettered_by", _ACCURACY}:
        store.client.delete_model_version_tag(store.name, version.version, key)


def promote(store: Store, which: str) -> tuple[ModelVersion, int | None]:
    """By a person's command. Returns the version, and the champion before."""
    with store.lock:
        version, before = store.find(which), store.champion()
        store.load(int(version.version))
        if int(version.version) != before:
            # To overrule a rejection sets a new standard; otherwise no successor could pass either.
            overruled = version.tags.get("verdict") == "rejected"
            is_best = not promotions(version) and (overruled or "bettered_by" not in version.tags)
            set_champion(store, version, getpass.getuser(), is_best)
            # One that has a reason and no verdict was waiting to be judged again.
            if "reason" in version.tags and version.tags.get("verdict") in ("needs approval", None):
                store.tag(version, verdict=APPROVED)
                if store.run(version.run_id):
                    store.client.set_tag(version.run_id, "verdict", APPROVED)
    return version, before
