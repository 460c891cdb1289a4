"""Change the champion, and keep the record of who has been one."""

import getpass
import time
from dataclasses import dataclass

from mlflow.entities.model_registry import ModelVersion

from sightmill.registry.store import CHAMPION, Store

# A version has one tag for each time that it became champion: this, then the time in nanoseconds.
_PROMOTED = "promoted."
# On the registered model.
_BEST = "best_champion"
GATE = "the gate"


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


def best(store: Store) -> int | None:
    """The past or present champion that no later one has matched."""
    model = store.model()
    return int(model.tags[_BEST]) if model and _BEST in model.tags else None


def set_champion(store: Store, version: ModelVersion, by: str, is_best: bool) -> None:
    """The caller holds the store's lock."""
    store.client.set_registered_model_alias(store.name, CHAMPION, version.version)
    if is_best:
        store.client.set_registered_model_tag(store.name, _BEST, str(version.version))
    store.tag(version, **{f"{_PROMOTED}{time.time_ns()}": by})


def promote(store: Store, which: str) -> tuple[ModelVersion, int | None]:
    """By a person's command. Returns the version, and the champion before."""
    with store.lock:
        version, before = store.find(which), store.champion()
        # Fails here, and not in service, if the files are gone.
        store.model_folder(version)
        if int(version.version) != before:
            # To overrule a rejection sets a new standard; otherwise no successor could pass either.
            overruled = version.tags.get("verdict") == "rejected"
            is_best = not promotions(version) and (overruled or "bettered_by" not in version.tags)
            set_champion(store, version, getpass.getuser(), is_best)
    return version, before
