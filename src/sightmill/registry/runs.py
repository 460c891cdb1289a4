"""One MLflow run for each training, found again by its fingerprint."""

import getpass
import json
import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run

from sightmill.artifacts import (
    Answer,
    Baseline,
    ByClass,
    Card,
    ClassResult,
    Epoch,
    History,
    Said,
    SliceResult,
    StepMetrics,
    Verdict,
)
from sightmill.core import storage
from sightmill.core.processes import FLOW_RUN_VARIABLE
from sightmill.inference.classifier import is_familiar
from sightmill.registry.store import Store

T = TypeVar("T")
_NAMING_SECTIONS = ("image.", "model.", "train.", "export.")
_CHANGES_NAMED = 2
_REPORTS = ("metrics.json", "predictions.csv", "classes.csv", "slices.csv", "history.csv", "suspects.csv", "data.json")
_TESTED = "tested.json"
# MLflow's UI sorts its charts by the part of the name before a slash, and puts names that have none last.
# So these are logged twice, and the copies in `curves/` come before the charts of the classes.
_CURVES = ("loss", "val_loss", "val_accuracy", "val_balanced_accuracy", "val_mean_average_precision")
_DESCRIPTION, _CLASSES_DESCRIBED, _LONGEST_NAME = "mlflow.note.content", 10, 60
_TABLE_START, _TABLE_END = "| Class, worst first&emsp; |", "Artifacts has them all, in `reports/classes.csv`."
# By dotted name.
_Settings = Mapping[str, object]
_BASELINE = "baseline.json"


def find_or_start(store: Store, params: _Settings, fingerprint: str, commit: str | None) -> Run:
    """The caller holds the store's lock."""
    experiment = store.experiment_id()
    found = store.client.search_runs([experiment], f"tags.fingerprint = '{fingerprint}'")
    run = found[0] if found else _start(store, experiment, params, fingerprint, commit)
    if not run.data.params:
        store.client.log_batch(run.info.run_id, params=[Param(k, str(v)) for k, v in params.items()])
    return run


def log_records(store: Store, run_id: str, records: Iterable[StepMetrics | Epoch], moment: float) -> None:
    points = [(n, value, r.step) for r in records for n, value in vars(r).items() if n != "step" and value is not None]
    copies = [(f"curves/{name}", value, step) for name, value, step in points if name in _CURVES]
    # The copies go first, since `log_training` finds what is missing by the plain names.
    _log(store, run_id, copies + points, moment)


def log_training(store: Store, run_id: str, history: History, seconds: Mapping[str, float]) -> None:
    """Add whatever live logging missed, and each stage's time."""
    for name, records in (("loss", history.steps), ("val_loss", history.epochs)):
        logged = {point.step for point in store.client.get_metric_history(run_id, name)}
        log_records(store, run_id, [record for record in records if record.step not in logged], time.time())
    known = store.client.get_run(run_id).data.metrics
    facts = {"best_epoch": history.best.epoch, **{f"seconds/{stage}": value for stage, value in seconds.items()}}
    _log(store, run_id, [(name, value, 0) for name, value in facts.items() if name not in known], time.time())


def log_origin(store: Store, run_id: str, source: str, images_hash: str | None, files: Iterable[Path]) -> None:
    client = store.client
    if images_hash and not client.get_run(run_id).inputs.dataset_inputs:
        dataset = Dataset(Path(source).name or source, images_hash, "local", json.dumps({"uri": source}))
        client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])])
        client.set_tag(run_id, "dvc_hash", images_hash)
    for path in filter(Path.is_file, files):
        client.log_artifact(run_id, str(path), "origin")


def log_results(store: Store, run_id: str, scores: Mapping[str, float], tested: ByClass, reports: Path) -> None:
    """They replace any that the run has, as after a change to the test images."""
    known = store.client.get_run(run_id).data.metrics
    _log(store, run_id, [(name, value, 0) for name, value in scores.items() if known.get(name) != value], time.time())
    for file in filter(Path.is_file, (reports / name for name in _REPORTS)):
        store.client.log_artifact(run_id, str(file), "reports")
    store.client.log_artifacts(run_id, str(reports / "plots"), "plots")
    store.client.log_dict(run_id, tested, _TESTED)


def describe_classes(store: Store, run_id: str, classes: Sequence[ClassResult]) -> None:
    """A table on the run's first page. Whatever a person has written around it stays."""
    worst = classes[:_CLASSES_DESCRIBED]
    # MLflow puts no space between columns.
    lines = [f"{_TABLE_START} Test images&emsp; | F1&emsp; | Precision&emsp; | Recall |", "|---|---|---|---|---|"]
    for result in worst:
        # Character references, so that a name does not become a link, a picture, HTML or another cell.
        name = re.sub(r"[^\w -]|_", lambda sign: f"&#{ord(sign[0])};", result.name[:_LONGEST_NAME])
        lines.append(f"| {name} | {result.images:,} | {result.f1:.2f} | {result.precision:.1%} | {result.recall:.1%} |")
    table = "\n".join([*lines, "", f"These are {len(worst)} of {len(classes):,} classes. {_TABLE_END}"])
    old = store.client.get_run(run_id).data.tags.get(_DESCRIPTION, "")
    before, _, rest = old.partition(_TABLE_START)
    if not old or _TABLE_END in rest:
        store.client.set_tag(run_id, _DESCRIPTION, before + table + rest.partition(_TABLE_END)[2])


def tested(store: Store, run_id: str) -> ByClass | None:
    """The test images that the run was last scored on. Runs of format 1 do not say."""
    return artifact(store, run_id, _TESTED, lambda path: storage.recall(path, ByClass, {}))


def verdict(store: Store, run_id: str) -> Verdict | None:
    return artifact(store, run_id, "verdict.json", Verdict.recall)


def artifact(store: Store, run_id: str, name: str, read: Callable[[Path], T]) -> T | None:
    if not store.run(run_id) or not any(file.path == name for file in store.client.list_artifacts(run_id)):
        return None
    with tempfile.TemporaryDirectory() as folder:
        return read(Path(store.client.download_artifacts(run_id, name, folder)))


def changed_params(store: Store, number: int, params: _Settings) -> list[str]:
    """Those that differ from a version's, as far as its run tells."""
    before = run.data.params if (run := store.run(store.model_versions()[number].run_id)) else {}
    return [key for key, value in params.items() if before.get(key, str(value)) != str(value)]


def per_slice(slices: Sequence[SliceResult]) -> dict[str, float]:
    titles = [f"{result.column} - {result.value}" for result in slices]
    names = _metric_names(titles)
    return {f"slice_accuracy/{names[title]}": result.accuracy for title, result in zip(titles, slices, strict=True)}


def _metric_names(titles: Sequence[str]) -> dict[str, str]:
    """MLflow allows few characters in a metric's name, so two titles may need a hash to tell them apart."""
    plain = {title: re.sub(r"[^\w -]", "_", title)[:150] for title in titles}
    uses = Counter(plain.values())
    return {title: text if uses[text] == 1 else f"{text}-{storage.digest(title)[:6]}" for title, text in plain.items()}


def per_class(classes: Sequence[ClassResult]) -> dict[str, float]:
    names = _metric_names([result.name for result in classes])
    return {
        f"per_class_{measure}/{names[result.name]}": getattr(result, measure)
        for result in classes
        for measure in ("precision", "recall", "average_precision")
        if hasattr(result, measure)
    }


def _start(store: Store, experiment: str, params: _Settings, fingerprint: str, commit: str | None) -> Run:
    experiment_name, flow_run = os.environ.get("DVC_EXP_NAME"), os.environ.get(FLOW_RUN_VARIABLE)
    tags = {
        "fingerprint": fingerprint,
        "sightmill_version": version("sightmill"),
        "flow_run": flow_run,
        "dvc_experiment": experiment_name,
        "mlflow.user": getpass.getuser(),
        "mlflow.source.name": "dvc exp run" if experiment_name else "Prefect flow" if flow_run else "dvc repro",
        "mlflow.source.type": "LOCAL",
        "mlflow.source.git.commit": commit,
    }
    # The changes come first, since MLflow's list shows only a name's beginning.
    name = " ".join([*_changes(store, params), str(params["model.name"]), f"({experiment_name or fingerprint[:8]})"])
    return store.client.create_run(experiment, tags={k: v for k, v in tags.items() if v}, run_name=name)


def _changes(store: Store, params: _Settings) -> list[str]:
    """What sets this training apart from the champion's, for the run's name."""
    changed = changed_params(store, champion, params) if (champion := store.champion()) else []
    naming = [key for key in changed if key.startswith(_NAMING_SECTIONS) and key != "model.name"]
    return [f"{key.partition('.')[2]}={params[key]}" for key in naming[:_CHANGES_NAMED]]


def _log(store: Store, run_id: str, points: Sequence[tuple[str, float, int]], moment: float) -> None:
    now = int(moment * 1000)
    store.client.log_batch(run_id, metrics=[Metric(name, value, now, step) for name, value, step in points])


def log_baseline(store: Store, run_id: str, answers: Sequence[Answer], card: Card) -> None:
    said = [
        Said(
            answer.predicted, answer.confidence, answer.familiarity, is_familiar(answer.familiarity, card.familiar_from)
        )
        for answer in answers
        # How many defects are tested on says nothing of how many to expect.
        if answer.predicted != "" and card.good_label in (None, answer.label)
    ]
    with tempfile.TemporaryDirectory() as folder:
        Baseline(said).write(path := Path(folder, _BASELINE))
        store.client.log_artifact(run_id, str(path))


def baseline(store: Store, run_id: str) -> Baseline | None:
    return artifact(store, run_id, _BASELINE, Baseline.recall)
