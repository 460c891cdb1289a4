"""Take a finished training through MLflow and the gate. Each step can be repeated safely after a crash."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from mlflow.entities.model_registry import ModelVersion

from sightmill.artifacts import ByClass, Card, Findings, Results, Ruling, Training, Verdict
from sightmill.core import storage
from sightmill.core.params.schema import Params
from sightmill.data.audit import text
from sightmill.registry import champions, runs, versions
from sightmill.registry.store import Store
from sightmill.reports import banner, model_report, render
from sightmill.workspace import dvc
from sightmill.workspace.layout import STAGES, Workspace
from sightmill.workspace.versions import unfinished
from sightmill.workspace.versions.judging import Judge
from sightmill.workspace.versions.models import open_store
from sightmill.workspace.versions.tags import Tags

_FINDINGS_NAMED = 5
_EXPERIMENT = Ruling("experiment", "experiments are logged, and never change the champion")


class Registration:
    def __init__(
        self,
        workspace: Workspace,
        params: Params,
        scores: Mapping[str, float],
        tested: ByClass,
        evaluation: str,
        rules: str,
    ) -> None:
        """`evaluation` and `rules` are as in a `Verdict`."""
        self._workspace, self._params, self._scores, self._tested = workspace, params, scores, tested
        self._card, self._training = Card.read(workspace.export), Training.read(workspace.training)
        self._results, self._store = Results.read(workspace.results), open_store(workspace)
        self._score_tags = {**{name: str(value) for name, value in scores.items()}, "test_set": storage.digest(tested)}
        self._evaluation, self._rules, self._tags = evaluation, rules, Tags(workspace.root, self._store.name)
        self._judge = Judge(workspace, self._store, self._tags)
        self._run = unfinished.begin(workspace, params, self._card.fingerprint, self._store).info

    def run(self) -> Verdict:
        """Also writes the verdict and the report into the workspace."""
        store, run_id = self._store, self._run.run_id
        # DVC sets this for every `dvc exp run`.
        is_experiment = "DVC_EXP_BASELINE_REV" in os.environ
        with store.lock:
            if (version := versions.find(store, self._card.fingerprint)) is None:
                self._log_training()
                model_id = versions.find_or_log(store, run_id, self._workspace.export, self._card)
                if not is_experiment:
                    version = versions.register(store, run_id, model_id, self._card, self._score_tags, self._taken())
            elif not is_experiment and not self._score_tags.items() <= version.tags.items():
                version = self._score_again(version)
            elif not is_experiment and version.tags.get("rules", self._rules) != self._rules:
                version = self._reopen(version)
            if version is not None and self._was_judged(version):
                verdict = self._publish(self._earlier_verdict(version), to_mlflow=not is_experiment)
            else:
                verdict = self._publish(
                    self._fresh_verdict(None if is_experiment else version), to_mlflow=True, is_fresh=True
                )
            if version is not None and verdict.version is not None and "verdict" not in version.tags:
                self._carry_out(version, verdict)
            if not is_experiment and (champion := store.champion()) and not self._judge.absent_champion():
                self._tags.mark_champion(champion)
            store.client.set_terminated(run_id, "FINISHED")
            unfinished.end(self._workspace, run_id)
        return verdict

    def _log_training(self) -> None:
        workspace, store, run_id = self._workspace, self._store, self._run.run_id
        # A stage whose outputs were reused took no time, and `register` cannot know its own.
        seconds = dict.fromkeys(STAGES[:-1], 0) | storage.recall(workspace.times, dict, {})
        runs.log_training(store, run_id, self._training.history, seconds)
        images = dvc.current(workspace.dvc_lock).get("snapshot/images")
        runs.log_origin(store, run_id, self._params.data.path, images, [workspace.params, workspace.dvc_lock])
        self._log_results()

    def _log_results(self) -> None:
        scores = {**self._scores, **runs.per_class(self._results.classes)}
        runs.log_results(self._store, self._run.run_id, scores, self._tested, self._workspace.reports)
        runs.log_baseline(self._store, self._run.run_id, self._results.answers, self._card)
        runs.describe_classes(self._store, self._run.run_id, self._results.classes)

    def _score_again(self, version: ModelVersion) -> ModelVersion:
        store = self._store
        champions.keep_accuracy(store, version)
        for key in [key for key in version.tags if key.endswith("_without_leaks")]:
            store.client.delete_model_version_tag(store.name, version.version, key)
        self._reopen(version)
        self._log_results()
        store.tag(version, **self._score_tags)
        return store.find(version.version)

    def _reopen(self, version: ModelVersion) -> ModelVersion:
        """A version that the gate stopped loses its verdict, unless a person has chosen a champion since."""
        store = self._store
        chosen = [p.time for p in champions.history(store) if p.by != champions.GATE]
        if not champions.promotions(version) and max(chosen, default=0) < version.creation_timestamp / 1000:
            for key in version.tags.keys() & {"verdict", "bettered_by"}:
                store.client.delete_model_version_tag(store.name, version.version, key)
        return store.find(version.version)

    def _was_judged(self, version: ModelVersion) -> bool:
        """A crash may have come between a promotion and its record."""
        promoted = self._store.champion() == int(version.version) or bool(champions.promotions(version))
        return "verdict" in version.tags or (promoted and runs.verdict(self._store, version.run_id) is not None)

    def _earlier_verdict(self, version: ModelVersion) -> Verdict:
        """If its run was deleted in MLflow, or the file is damaged, the version's tags have the gist."""
        if verdict := runs.verdict(self._store, version.run_id):
            return verdict
        self._log_training()
        outcome = version.tags["verdict"].replace(champions.APPROVED, "needs approval")
        return self._verdict(Ruling(outcome, version.tags["reason"]), int(version.version))

    def _fresh_verdict(self, version: ModelVersion | None) -> Verdict:
        number = int(version.version) if version else None
        decision = self._judge.decide(number, self._card.fingerprint, self._params.gate) if number else _EXPERIMENT
        return self._verdict(decision, number)

    def _verdict(self, decision: Ruling, number: int | None) -> Verdict:
        return Verdict(
            **vars(decision),
            fingerprint=self._card.fingerprint,
            experiment_id=self._run.experiment_id,
            run_id=self._run.run_id,
            version=number,
            git_tag=self._tags.add_version(number, self._card.fingerprint, decision, self._run.run_id)
            if number
            else None,
            base=self._training.origin.base,
        )

    def _publish(self, verdict: Verdict, to_mlflow: bool, is_fresh: bool = False) -> Verdict:
        workspace, client = self._workspace, self._store.client
        verdict = replace(verdict, evaluation=self._evaluation, rules=self._rules)
        serving = verdict.version if is_fresh and verdict.outcome == "promoted" else self._store.champion()
        verdict = replace(verdict, champion=serving, accuracy=self._scores["accuracy"])
        findings = Findings.read(workspace.findings)
        audit = text.sizes(findings), list(text.faults(findings, _FINDINGS_NAMED))
        snapshot = workspace.index, workspace.images
        model = model_report.Evaluated(
            self._card, self._training.history, self._results, self._scores, *audit, snapshot
        )
        title = f"{self._store.name}, {f'version {verdict.version}' if verdict.version else 'an experiment'}"
        model_report.write(workspace.report, title, verdict, model, workspace.images, workspace.plots)
        verdict.write(workspace.verdict)
        if to_mlflow:
            client.log_text(verdict.run_id, render.unlinked(workspace.report), workspace.report.name)
            client.log_artifact(verdict.run_id, str(workspace.verdict))
            if verdict.version is None:
                client.set_tag(verdict.run_id, "verdict", verdict.outcome)
            if verdict.base:
                client.set_tag(verdict.run_id, "base", verdict.base)
        return verdict

    def _carry_out(self, version: ModelVersion, verdict: Verdict) -> None:
        """The version's `verdict` tag is written last. After a crash before it, this simply runs again."""
        store = self._store
        store.tag(version, **{key: str(value) for key in ("bettered_by", "base") if (value := getattr(verdict, key))})
        if verdict.outcome == "promoted" and not champions.promotions(version):
            champions.set_champion(store, version, champions.GATE, is_best=verdict.bettered_by is None)
        store.client.update_run(verdict.run_id, name=f"v{verdict.version} " + re.sub(r"^v\d+ ", "", self._run.run_name))
        tags = {"git_tag": str(verdict.git_tag), "reason": verdict.reason, "verdict": verdict.outcome}
        for key, value in tags.items():
            store.client.set_tag(verdict.run_id, key, value)
        store.tag(version, rules=self._rules, **tags)

    def _taken(self) -> int:
        """The highest number that git knows. In a new store, as in a clone, a tagged version keeps its own."""
        tagged = self._tags.versions()
        own = [version.version for version in tagged if version.fingerprint == self._card.fingerprint]
        if own and self._store.model() is None:
            return own[-1] - 1
        return tagged[-1].version if tagged else 0


def promote(workspace: Workspace, store: Store, which: str) -> tuple[ModelVersion, int | None]:
    """Returns the version, and the champion before."""
    tags = Tags(workspace.root, store.name)
    # So that a repository that cannot be read stops this before anything has changed.
    tags.champion()
    with store.lock:
        version, before = champions.promote(store, which)
        tags.mark_champion(number := int(version.version))
        if verdict := Verdict.recall(workspace.verdict):
            banner.update(workspace.report, replace(verdict, champion=number))
    return version, before
