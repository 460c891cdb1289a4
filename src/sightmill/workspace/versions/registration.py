"""Take a finished training through MLflow and the gate. Each step can be repeated safely after a crash."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from mlflow.entities import RunInfo
from mlflow.entities.model_registry import ModelVersion

from sightmill.artifacts import Card, Examples, Findings, Results, Ruling, Training, Verdict
from sightmill.core import Failure, storage
from sightmill.core.params.schema import Params
from sightmill.data.audit import text
from sightmill.evaluation import grades
from sightmill.registry import champions, location, runs, versions
from sightmill.workspace import dvc
from sightmill.workspace.backup import branch, numbers
from sightmill.workspace.layout import STAGES, Workspace
from sightmill.workspace.versions import unfinished
from sightmill.workspace.versions.judging import Judge
from sightmill.workspace.versions.models import open_store
from sightmill.workspace.versions.tags import Tags

_FINDINGS_NAMED = 5
_EXPERIMENT = Ruling("experiment", "experiments are logged, and never change the champion")


class Registration:
    def __init__(self, workspace: Workspace, params: Params, scores: Mapping[str, float]) -> None:
        self._workspace, self._params, self._scores = workspace, params, scores
        self._card, self._training = Card.read(workspace.export), Training.read(workspace.training)
        self._results = Results.read(workspace.results)
        self._tested = Examples.read(workspace.examples).by_class("test")
        self._score_tags = {name: str(value) for name, value in scores.items()}
        self._score_tags["test_set"] = storage.digest(self._tested)
        if sliced := runs.per_slice(self._results.slices):
            self._score_tags["slices"] = storage.digest(sliced)
        graded = {"label_order": storage.digest(self._results.order)} if self._results.order else {}
        self._score_tags |= graded
        self._evaluation = storage.digest(self._tested, {**scores, **sliced, **graded})
        self._rules = storage.digest(params.gate.model_dump())
        self._store = open_store(workspace)
        self._tags = Tags(workspace.root, self._store.name)
        self._judge = Judge(workspace, self._store, self._tags)
        # DVC sets this for every `dvc exp run`.
        self._is_experiment = "DVC_EXP_BASELINE_REV" in os.environ
        # A server gives out its numbers itself.
        self._is_shared = not self._is_experiment and not location.server_uri() and branch.is_shared(workspace.root)

    def run(self) -> Verdict:
        """Also writes the report into the workspace. With nothing to do, it writes nothing to the store."""
        store = self._store
        if self._is_shared and not versions.find(store, self._card.fingerprint):
            # Imported late, since it loads DVC.
            from sightmill.workspace.backup import merging

            # So that it is measured against the team's champion.
            with _needing_the_remote():
                merging.pull(self._workspace, store.name)
        with store.lock:
            version = versions.find(store, self._card.fingerprint)
            earlier = _ruling_of(version) if version and self._was_finished(version) else None
            is_stale = version is not None and self._is_stale(version)
            verdict = self._standing_verdict(version) if version and earlier and not is_stale else None
            verdict = verdict or self._register(version, is_stale)
            # Also after a change of champion that was made in MLflow's UI.
            if (champion := store.champion()) and not self._is_experiment and not self._judge.absent_champion():
                self._tags.mark_champion(champion)
        is_new = earlier != Ruling(verdict.outcome, verdict.reason)
        return replace(verdict, accuracy=self._scores["accuracy"], champion=champion, new=is_new, scored_again=is_stale)

    @cached_property
    def _run(self) -> RunInfo:
        """Begun when it is first needed, so not at all if there is nothing to do."""
        return unfinished.begin(self._workspace, self._params, self._card.fingerprint, self._store).info

    def _is_stale(self, version: ModelVersion) -> bool:
        """Whether it has other scores than today's."""
        has_lost_order = "label_order" in version.tags and not self._results.order
        return has_lost_order or not self._score_tags.items() <= version.tags.items()

    def _was_finished(self, version: ModelVersion) -> bool:
        """Otherwise a crash cut its registration short, and nobody has been told its verdict."""
        run = self._store.run(version.run_id)
        return "verdict" in version.tags and (run is None or run.info.status == "FINISHED")

    def _standing_verdict(self, version: ModelVersion) -> Verdict | None:
        """The workspace's last one, if it is this version's, nothing has changed since, and its report is whole."""
        last, report = Verdict.recall(self._workspace.verdict), self._workspace.report
        if not last or (last.fingerprint, last.version) != (self._card.fingerprint, int(version.version)):
            return None
        if (last.evaluation, last.rules) != (self._evaluation, self._rules):
            return None
        # Another store may have given the same model the same number.
        if last.run_id != version.run_id and not self._store.run(last.run_id):
            return None
        # The report names the run in its last line.
        is_reported = report.is_file() and last.run_id.encode() in report.read_bytes()
        return last if is_reported and Ruling(last.outcome, last.reason) == _ruling_of(version) else None

    def _register(self, version: ModelVersion | None, is_stale: bool) -> Verdict:
        """`version` is the one that this training has already, if any, and `is_stale` is about its scores."""
        workspace, store, is_experiment = self._workspace, self._store, self._is_experiment
        run_id = self._run.run_id
        if version is None:
            self._log_training()
            model_id = versions.find_or_log(store, run_id, workspace.export, self._card)
            if not is_experiment:
                version = versions.register(store, run_id, model_id, self._card, self._score_tags, self._taken())
        elif not is_experiment and is_stale:
            version = self._score_again(version)
        elif not is_experiment and version.tags.get("rules", self._rules) != self._rules:
            version = self._reopen(version)
        if version is not None and self._was_judged(version):
            verdict = self._publish(
                replace(self._earlier_verdict(version), scored_again=is_stale), to_mlflow=not is_experiment
            )
        else:
            verdict = self._publish(self._fresh_verdict(None if is_experiment else version), to_mlflow=True)
        if version is not None and verdict.version is not None and "verdict" not in version.tags:
            self._carry_out(version, verdict)
        store.client.set_terminated(run_id, "FINISHED")
        unfinished.end(workspace, run_id)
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
        scores = {**self._scores, **runs.per_class(self._results.classes), **runs.per_slice(self._results.slices)}
        runs.log_results(self._store, self._run.run_id, scores, self._tested, self._workspace.reports)
        runs.log_baseline(self._store, self._run.run_id, self._results.answers, self._card)
        runs.describe_classes(self._store, self._run.run_id, self._results.classes)

    def _score_again(self, version: ModelVersion) -> ModelVersion:
        store = self._store
        champions.keep_accuracy(store, version)
        for key in [key for key in version.tags if key.endswith("_without_leaks") or key in grades.SCORES]:
            store.client.delete_model_version_tag(store.name, version.version, key)
        self._reopen(version)
        self._log_results()
        store.tag(version, **self._score_tags)
        # Last, so that after a crash the version is still stale.
        if "label_order" in version.tags and not self._results.order:
            store.client.delete_model_version_tag(store.name, version.version, "label_order")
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
            return replace(verdict, champion=self._store.champion())
        self._log_training()
        return self._verdict(_ruling_of(version), int(version.version))

    def _fresh_verdict(self, version: ModelVersion | None) -> Verdict:
        number = int(version.version) if version else None
        ruling = self._judge.decide(number, self._card.fingerprint, self._params.gate) if number else _EXPERIMENT
        verdict = self._verdict(ruling, number)
        return replace(verdict, champion=number) if ruling.outcome == "promoted" else verdict

    def _verdict(self, ruling: Ruling, number: int | None) -> Verdict:
        fingerprint, run_id = self._card.fingerprint, self._run.run_id
        return Verdict(
            **vars(ruling),
            fingerprint=fingerprint,
            experiment_id=self._run.experiment_id,
            run_id=run_id,
            version=number,
            git_tag=self._tags.add_version(number, fingerprint, ruling, run_id) if number else None,
            base=self._training.origin.base,
            champion=self._store.champion(),
        )

    def _publish(self, verdict: Verdict, to_mlflow: bool) -> Verdict:
        # Imported late, since its libraries would double the time of a run with nothing to do.
        from sightmill.reports import model_report

        workspace, client = self._workspace, self._store.client
        verdict = replace(verdict, evaluation=self._evaluation, rules=self._rules, accuracy=self._scores["accuracy"])
        findings = Findings.read(workspace.findings)
        audit = text.sizes(findings), list(text.faults(findings, _FINDINGS_NAMED))
        snapshot = workspace.index, workspace.images
        model = model_report.Evaluated(
            self._card, self._training.history, self._results, self._scores, *audit, snapshot, self._params.data.renames
        )
        title = f"{self._store.name}, {f'version {verdict.version}' if verdict.version else 'an experiment'}"
        unlinked = model_report.write(workspace.report, title, verdict, model, workspace.images, workspace.plots)
        verdict.write(workspace.verdict)
        if to_mlflow:
            client.log_text(verdict.run_id, unlinked, workspace.report.name)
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
        """The number before this version's. In a new store, a tagged version keeps its own."""
        tagged = self._tags.versions()
        own = [version.version for version in tagged if version.fingerprint == self._card.fingerprint]
        if own and self._store.model() is None:
            return own[-1] - 1
        taken = max([*self._store.model_versions(), *(version.version for version in tagged)], default=0)
        if not self._is_shared:
            return taken
        with _needing_the_remote():
            return numbers.take(self._workspace.root, self._store.name, self._run.run_id, taken) - 1


@contextmanager
def _needing_the_remote() -> Iterator[None]:
    try:
        yield
    except Failure as error:
        raise type(error)(
            f"The model is trained, but it gets its number only in step with the other clones. {error} Run again "
            "when that is mended. To go on alone for good, use `git remote remove origin`."
        ) from None


def _ruling_of(version: ModelVersion) -> Ruling:
    """The gist of the gate's, which an approval does not change."""
    return Ruling(version.tags["verdict"].replace(champions.APPROVED, "needs approval"), version.tags["reason"])
