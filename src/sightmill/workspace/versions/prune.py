"""Free the disk space of old versions. Originals, MLflow's records and git tags are never removed."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from sightmill.artifacts import Verdict
from sightmill.core import InputError, locks, progress
from sightmill.core.params.schema import Params
from sightmill.registry import champions, location, versions
from sightmill.registry.store import Store
from sightmill.workspace import dvc, dvc_internals, git, weights
from sightmill.workspace.backup import originals
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import tags
from sightmill.workspace.versions.models import open_store
from sightmill.workspace.writer import writing

# `dvc metrics diff` and `dvc plots diff` read these, and they are small.
_RECORDS = ("reports/metrics.json", "reports/validation.json", "reports/history.csv", "reports/classes.csv")
_BULKY_ARTIFACTS = ("report.html", "plots", "reports/predictions.csv", "reports/suspects.csv", "reports/data.json")


@dataclass
class Pruned:
    kept: list[int] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)
    # By what the space held.
    freed: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        parts = ", ".join(f"{size / 1e6:,.1f} MB of {kind}" for kind, size in self.freed.items() if size)
        return parts or "nothing"


def prune(workspace: Workspace, params: Params, dry_run: bool = False) -> Pruned:
    result = Pruned()

    def remover(kind: str) -> Callable[[Iterable[Path]], None]:
        def remove(paths: Iterable[Path]) -> None:
            result.freed[kind] = result.freed.get(kind, 0) + sum(_remove(path, dry_run) for path in list(paths))

        return remove

    with writing(workspace):
        if any(map(locks.is_held, workspace.root.glob(".dvc/tmp/exps/**/tmp*/.sightmill/lock"))):
            raise InputError("An experiment is running, and shares these caches. Prune when it has finished.")
        dvc_internals.repair(workspace)
        kept_tags: set[str] = set(git.version_tags(workspace.root))
        if location.store_exists(workspace.store):
            store = open_store(workspace)
            with store.lock:
                found, wanted = store.model_versions(), _wanted(store, params, workspace.verdict)
                old = {n: version for n, version in found.items() if n not in wanted}
                kept_tags -= {version.tags.get("git_tag") for version in old.values()}
                result.kept = sorted(wanted & found.keys())
                # A team's server has its own rules for what to keep.
                if not location.server_uri():
                    result.removed = [number for number, version in old.items() if "pruned" not in version.tags]
                    remover("models")(_models(store, [old[n] for n in result.removed], params.prune.keep, dry_run))
        remover("outputs in DVC's cache")(_outputs(workspace, kept_tags))
        remover("images of versions whose tags were deleted")(originals.given_up(workspace))
        remover("caches")(_caches(workspace, params.prune.keep))
    return result


def _wanted(store: Store, params: Params, verdict: Path) -> set[int]:
    found, keep, model = store.model_versions(), params.prune.keep, store.model()
    past_champions = list(dict.fromkeys(promotion.version for promotion in reversed(champions.history(store))))
    numbers = [
        *list(found)[-keep:],
        # The one before the champion is kept whatever the setting, so that a rollback is always possible.
        *past_champions[: max(2, keep)],
        *(model.aliases.values() if model else ()),
        champions.best(store),
        weights.version_of(params.model),
        last.version if (last := Verdict.recall(verdict)) else None,
    ]
    wanted = {int(number) for number in numbers if number}
    # A short retraining can be repeated only from the version that it went on from.
    return wanted | {int(found[n].tags["base"]) for n in wanted & found.keys() if "base" in found[n].tags}


def _models(store: Store, old: list[ModelVersion], keep: int, dry_run: bool) -> Iterator[Path]:
    """Each is marked in the store before its files go, so that nothing can pick up half of one."""
    found = store.model_versions()
    artifacts, numbers = location.artifacts(store.folder), {int(version.version) for version in old}
    for version in [] if dry_run else old:
        store.tag(version, pruned="true")
    staying = [v for number, v in found.items() if number not in numbers and "pruned" not in v.tags]
    registered = {version.source for version in found.values()}
    own = [m for m in store.logged_models() if (artifacts / "models" / m.model_id).is_dir() and m.name == "model"]
    # Experiments' models, and any that a crash left before it was registered.
    loose = sorted((m for m in own if m.model_uri not in registered), key=lambda model: model.creation_timestamp)
    kept = {version.source for version in staying} | {model.model_uri for model in loose[-keep:]}
    runs_kept = {model.source_run_id for model in own if model.model_uri in kept}
    for model in own:
        if model.model_uri not in kept:
            if not dry_run and versions.IDENTITY in model.tags:
                store.client.delete_logged_model_tag(model.model_id, versions.IDENTITY)
            if model.source_run_id not in runs_kept:
                yield from (artifacts / model.source_run_id / "artifacts" / name for name in _BULKY_ARTIFACTS)
            yield artifacts / "models" / model.model_id


def _outputs(workspace: Workspace, kept_tags: set[str]) -> Iterator[Path]:
    """Only what a stage of ours is known to have made: DVC's cache may hold the user's other data too."""
    files, runs = dvc_internals.cache_folders(workspace.root)

    def objects(hashes: Iterable[str]) -> set[Path]:
        found = set()
        for md5 in hashes:
            found.add(path := dvc.object_in(files, md5))
            if md5.endswith(".dir") and path.is_file():
                found |= objects(entry["md5"] for entry in json.loads(path.read_bytes()))
        return found

    # Another workspace that shares the cache may have made the very same file, and leaves no trace of that here.
    if not files.resolve().is_relative_to(workspace.root.resolve()):
        progress.heading(f"DVC's cache, {files}, is left as it is, since other workspaces may share it.")
        return
    old_tags = {f"refs/tags/{tag}" for tag in set(git.version_tags(workspace.root)) - kept_tags}
    used, unused = set(dvc.current(workspace.dvc_lock).values()), set[str]()
    for reference, content in git.read_everywhere(workspace.root, "dvc.lock").items():
        # It is on a version's commit, and that version's own tag decides.
        if tags.CHAMPION_MARK.search(reference):
            continue
        for path, md5 in dvc.outputs(content).items():
            if reference in old_tags and _is_rebuilt(path):
                unused.add(md5)
            elif path.startswith(("outputs/", "reports/")):
                used.add(md5)
    for entry in runs.glob("*/*/*"):
        made = dvc.outputs(entry.read_bytes())
        if all(path.startswith(("outputs/", "reports/")) for path in made) and not used.issuperset(made.values()):
            unused |= {md5 for path, md5 in made.items() if _is_rebuilt(path)}
            yield entry
    # A folder's listing goes last, since it is how its files are found if this is interrupted.
    yield from sorted(objects(unused) - objects(used), key=lambda path: path.suffix == ".dir")


def _is_rebuilt(path: str) -> bool:
    return path.startswith(("outputs/", "reports/")) and path not in _RECORDS


def _caches(workspace: Workspace, keep: int) -> Iterator[Path]:
    """All but those used last. The gate asks up to three models a run, so more predictions are kept."""
    most = dict.fromkeys(("pixels", "features", "vectors", "checkpoints", "unlabelled"), 1)
    most |= {"models": keep, "predictions": 2 * keep + 3}
    for name, count in most.items():
        yield from sorted(workspace.cache(name).glob("*"), key=lambda path: path.stat().st_mtime_ns)[:-count]
    yield from (*workspace.store.glob(".partial-*"), *filter(Path.is_dir, workspace.lock.parent.glob(".partial-*")))


def _remove(path: Path, dry_run: bool) -> int:
    files = [file.stat() for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()]
    # Weights that versions share are freed only with the last of them.
    size = sum(file.st_size for file in files if file.st_nlink == 1)
    if not dry_run:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    return size
