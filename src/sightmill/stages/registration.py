"""Take a finished training through MLflow and the gate. Each step can be repeated safely after a crash."""

import os
import re
from collections.abc import Mapping

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion

from sightmill.artifacts.card import Card
from sightmill.artifacts.training import Training
from sightmill.artifacts.verdict import Decision, Verdict
from sightmill.core import git, storage
from sightmill.core.params.schema import Params
from sightmill.core.workspace import Workspace
from sightmill.evaluation.comparison import ChampionComparison
from sightmill.operations.setup import TRACKED_FILES
from sightmill.registry import champions, runs, versions
from sightmill.registry.store import Store
from sightmill.reports import model_report

_EXPERIMENT = Decision("experiment", "experiments are logged, and never change the champion")


def register(workspace: Workspace, params: Params, scores: Mapping[str, float]) -> Verdict:
    """Also writes the verdict and the report into the workspace."""
    card, store = Card.read(workspace.export), Store(workspace, params.registry.name)
    with store.lock:
        run = runs.find_or_start(store, params, card.fingerprint)
        run_id, version = run.info.run_id, versions.find(store, card.fingerprint)
        if version is None:
            runs.complete(store, run_id, params, Training.read(workspace.training).history, scores)
            model_id = versions.find_or_log(store, run_id, workspace.export, card)
            # DVC sets this for every `dvc exp run`.
            if "DVC_EXP_BASELINE_REV" not in os.environ:
                version = versions.register(store, run_id, model_id, card, scores)
        if version is not None and _was_judged(store, version):
            store.client.download_artifacts(version.run_id, "verdict.json", str(workspace.reports))
            verdict = storage.load(workspace.verdict, Verdict)
            model_report.write(workspace, store.name, verdict)
        else:
            is_experiment = version is None or "DVC_EXP_BASELINE_REV" in os.environ
            verdict = _judge(store, run, None if is_experiment else version, params)
        if version is not None and verdict.version is not None and "verdict" not in version.tags:
            _carry_out(store, run, version, verdict)
        runs.finish(store, run_id)
    return verdict


def _was_judged(store: Store, version: ModelVersion) -> bool:
    """A crash may have come between a promotion and its record."""
    if "verdict" in version.tags:
        return True
    promoted = store.champion() == int(version.version) or champions.promotions(version)
    return bool(promoted) and any(file.path == "verdict.json" for file in store.client.list_artifacts(version.run_id))


def _judge(store: Store, run: Run, version: ModelVersion | None, params: Params) -> Verdict:
    workspace, number = store.workspace, int(version.version) if version else None
    decision = _decide(store, number, params) if number else _EXPERIMENT
    verdict = Verdict(
        **vars(decision),
        fingerprint=run.data.tags["fingerprint"],
        experiment_id=run.info.experiment_id,
        run_id=run.info.run_id,
        version=number,
        git_tag=_tag(store, number, run.info.run_id) if number else None,
        base=Training.read(workspace.training).origin.base,
    )
    model_report.write(workspace, store.name, verdict)
    storage.save(workspace.verdict, verdict)
    for path in (workspace.report, workspace.verdict):
        store.client.log_artifact(verdict.run_id, str(path))
    store.client.set_tag(verdict.run_id, "verdict", verdict.outcome)
    if verdict.base:
        store.client.set_tag(verdict.run_id, "base", verdict.base)
    return verdict


def _decide(store: Store, number: int, params: Params) -> Decision:
    champion, best = store.champion(), champions.best(store)
    if best == champion or best not in store.model_versions():
        best = None
    present, past = (
        (rival, store.export_of(rival)) if rival and rival != number else None for rival in (champion, best)
    )
    return ChampionComparison(store.workspace).decide(present, past, params.gate)


def _carry_out(store: Store, run: Run, version: ModelVersion, verdict: Verdict) -> None:
    """The version's `verdict` tag is written last. After a crash before it, this simply runs again."""
    if verdict.bettered_by:
        store.tag(version, bettered_by=str(verdict.bettered_by))
    if verdict.base:
        store.tag(version, base=str(verdict.base))
    if verdict.outcome == "promoted" and not champions.promotions(version):
        champions.set_champion(store, version, champions.GATE, is_best=verdict.bettered_by is None)
    store.client.update_run(verdict.run_id, name=f"v{verdict.version} " + re.sub(r"^v\d+ ", "", run.info.run_name))
    tags = {"git_tag": str(verdict.git_tag), "reason": verdict.reason, "verdict": verdict.outcome}
    for key, value in tags.items():
        store.client.set_tag(verdict.run_id, key, value)
    store.tag(version, **tags)


def _tag(store: Store, number: int, run_id: str) -> str:
    root = store.workspace.root
    git.start(root, TRACKED_FILES)
    message = f"Version {number} of {store.name}\n\nMLflow run {run_id}"
    return git.tag_files(root, (*TRACKED_FILES, "dvc.lock"), f"{store.name}/v{number}", message)
