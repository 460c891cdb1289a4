"""Merge a clone's MLflow store into this workspace's own, and settle which version is then the champion."""

import shutil
from collections.abc import Callable
from pathlib import Path

from sightmill.core import InputError, progress
from sightmill.registry import champions, location, mlflow_internals
from sightmill.registry.champions import GATE, Promotion
from sightmill.registry.store import Store


def merge(folder: Path, theirs: Path, earlier: Path | None, scratch: Path, restore: Callable[[Path], bool]) -> None:
    """`theirs` is a database, and `earlier` the last one that was merged. `restore` fetches a model's folder."""
    if not location.database(folder).is_file():
        folder.mkdir(exist_ok=True)
        shutil.copyfile(theirs, partial := folder / ".partial-restored")
        partial.rename(location.database(folder))
        mlflow_internals.follow_move(location.database(folder), location.artifacts(folder))
        return
    other = _opened(theirs, scratch / "theirs")
    base = _opened(earlier, scratch / "earlier") if earlier else None
    with (own := Store.of_folder(folder)).lock:
        names = [model.name for model in other.client.search_registered_models(max_results=1000)]
        pairs = [(own.named(name), other.named(name)) for name in names]
        for mine, yours in pairs:
            _require_same_numbers(mine, yours)
        before = [
            (champions.history(mine), champions.history(yours), set(mine.model_versions())) for mine, yours in pairs
        ]
        copies = location.database(other.folder), location.database(base.folder) if base else None
        mlflow_internals.merge(location.database(folder), location.artifacts(folder), *copies)
        for (mine, _), (history, their_history, known) in zip(pairs, before, strict=True):
            if added := sorted(mine.model_versions().keys() - known):
                progress.heading(
                    f"Took in version{'s' * (len(added) > 1)} {', '.join(map(str, added))} from the backup"
                )
            _settle(mine, history, their_history)
            _keep_champion_whole(mine, restore)


def _opened(database: Path, folder: Path) -> Store:
    """A copy, in the installed MLflow's schema."""
    (folder := folder / "mlflow").mkdir(parents=True)
    shutil.copyfile(database, location.database(folder))
    return Store.of_folder(folder)


def _require_same_numbers(mine: Store, yours: Store) -> None:
    own, other = mine.model_versions(), yours.model_versions()
    for number in own.keys() & other.keys():
        if own[number].tags.get("fingerprint") != other[number].tags.get("fingerprint"):
            raise InputError(
                f"Version {number} of {mine.name} is one model here and another in the backup, since the two were "
                "trained before the workspaces were shared. Nothing of the models was merged. Go on in a new "
                "`sightmill clone`, and take this one's labels there with `review --export` and `review --import`."
            )


def _settle(store: Store, ours: list[Promotion], theirs: list[Promotion]) -> None:
    """Where both changed the champion: a person's choice outranks the gate's, and else the later, or the shared one."""
    mine, yours = [p for p in ours if p not in theirs], [p for p in theirs if p not in ours]
    if not yours:
        return
    winner = yours[-1]
    if mine and mine[-1].by != GATE and (winner.by == GATE or winner < mine[-1]):
        winner = mine[-1]
    elif mine:
        for promotion in mine:
            if promotion.by == GATE:
                champions.withdraw(store, promotion)
                progress.heading(
                    f"Version {promotion.version} passed the gate against an earlier champion, so it is undecided "
                    f"again. Run again to have it judged, or use `sightmill promote {promotion.version}`."
                )
    versions = store.model_versions()
    # With no earlier database to go by, this side's alias has stayed.
    if winner.version in versions and (mine or (ours and store.champion() == ours[-1].version != winner.version)):
        is_best = (best := champions.best(store)) not in versions or not champions.promotions(versions[best or 0])
        if is_best or store.champion() != winner.version or champions.history(store)[-1].version != winner.version:
            champions.set_champion(store, versions[winner.version], winner.by, is_best)
    if not ours or ours[-1].version != store.champion():
        progress.heading(f"The champion is now version {store.champion()}, as chosen by {winner.by} in another clone")


def _keep_champion_whole(store: Store, restore: Callable[[Path], bool]) -> None:
    """One clone may have pruned the version that another has rolled back to."""
    if (number := store.champion()) and (version := store.model_versions().get(number)):
        folder = location.artifacts(store.folder) / "models" / version.source.rpartition("/")[2]
        if restore(folder) and "pruned" in version.tags:
            store.client.delete_model_version_tag(store.name, version.version, "pruned")
