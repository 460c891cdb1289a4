"""One MLflow run for each training, found again by its fingerprint."""

import getpass
import json
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run

from sightmill.artifacts.history import Epoch, History, StepMetrics, measures
from sightmill.artifacts.results import ClassResult, Results
from sightmill.core import git, lockfile, storage
from sightmill.core.params.schema import Params
from sightmill.registry import unfinished
from sightmill.registry.receipts import FLOW_RUN_VARIABLE
from sightmill.registry.store import Store
from sightmill.stages import times

# MLflow's limit for one request.
_BATCH = 1000
# Those before `register`, which cannot know its own time.
_TIMED_STAGES = ("ingest", "convert", "preprocess", "train", "export", "evaluate")
_NAMING_SECTIONS = ("image.", "model.", "train.", "export.")
_CHANGES_NAMED = 2
_REPORTS = ("metrics.json", "predictions.csv", "classes.csv", "history.csv", "suspects.csv", "data.json")


def find_or_start(store: Store, params: Params, fingerprint: str) -> Run:
    """Until `finish`, the run counts as under way. One that has finished stays the record of its training."""
    workspace = store.workspace
    with store.lock:
        experiment = store.experiment_id()
        found = store.client.search_runs([experiment], f"tags.fingerprint = '{fingerprint}'")
        run = found[0] if found else _start(store, experiment, params, fingerprint)
        left = {*unfinished.own(workspace), *unfinished.abandoned(workspace)} - {run.info.run_id}
        unfinished.close(workspace, sorted(left), "KILLED")
        if run.info.status != "FINISHED":
            unfinished.begin(workspace, run.info.run_id)
            store.client.update_run(run.info.run_id, status="RUNNING")
        if not run.data.params:
            store.client.log_batch(run.info.run_id, params=[Param(k, str(v)) for k, v in params.flat().items()])
    return run


def log_records(store: Store, run_id: str, records: Iterable[StepMetrics | Epoch], moment: float) -> None:
    _log(store, run_id, [(name, value, r.step) for r in records for name, value in measures(r).items()], moment)


def complete(store: Store, run_id: str, params: Params, history: History, scores: Mapping[str, float]) -> None:
    """Add whatever live logging missed, and the test results."""
    workspace, client = store.workspace, store.client
    for name, records in (("loss", history.steps), ("val_loss", history.epochs)):
        logged = {point.step for point in client.get_metric_history(run_id, name)}
        log_records(store, run_id, [record for record in records if record.step not in logged], time.time())
    run, seconds = client.get_run(run_id), times.read(workspace)
    results = {**scores, "best_epoch": history.best.epoch, **per_class(Results.read(workspace).classes)}
    # A stage whose outputs were reused took no time.
    timings = {f"seconds/{stage}": seconds.get(stage, 0) for stage in _TIMED_STAGES}
    new = {name: value for name, value in results.items() if run.data.metrics.get(name) != value}
    new |= {name: value for name, value in timings.items() if name not in run.data.metrics}
    _log(store, run_id, [(name, value, 0) for name, value in new.items()], time.time())
    if not run.inputs.dataset_inputs and (images := lockfile.current(workspace).get("snapshot/images")):
        source = json.dumps({"uri": params.data.path})
        dataset = Dataset(os.path.basename(params.data.path) or params.data.path, images, "local", source)  # noqa: PTH119
        client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])])
        client.set_tag(run_id, "dvc_hash", images)
    for name in _REPORTS:
        client.log_artifact(run_id, str(workspace.reports / name), "reports")
    client.log_artifacts(run_id, str(workspace.plots), "plots")
    for path in (workspace.params, workspace.dvc_lock):
        if path.is_file():
            client.log_artifact(run_id, str(path), "origin")


def finish(store: Store, run_id: str) -> None:
    store.client.set_terminated(run_id, "FINISHED")
    unfinished.end(store.workspace, run_id)


def per_class(classes: Sequence[ClassResult]) -> dict[str, float]:
    """MLflow allows few characters in a metric's name, so two classes' names may need a hash to tell them apart."""
    plain = {result.name: re.sub(r"[^\w -]", "_", result.name)[:150] for result in classes}
    uses = Counter(plain.values())
    names = {name: text if uses[text] == 1 else f"{text}-{storage.digest(name)[:6]}" for name, text in plain.items()}
    return {
        f"per_class_{measure}/{names[result.name]}": getattr(result, measure)
        for result in classes
        for measure in ("precision", "recall")
    }


def _start(store: Store, experiment: str, params: Params, fingerprint: str) -> Run:
    experiment_name, flow_run = os.environ.get("DVC_EXP_NAME"), os.environ.get(FLOW_RUN_VARIABLE)
    tags = {
        "fingerprint": fingerprint,
        "sightmill_version": version("sightmill"),
        "flow_run": flow_run,
        "dvc_experiment": experiment_name,
        "mlflow.user": getpass.getuser(),
        "mlflow.source.name": "dvc exp run" if experiment_name else "Prefect flow" if flow_run else "dvc repro",
        "mlflow.source.type": "LOCAL",
        "mlflow.source.git.commit": git.head(store.workspace.home),
    }
    # The changes come first, since MLflow's list shows only a name's beginning.
    name = " ".join([*_changes(store, params), params.model.name, f"({experiment_name or fingerprint[:8]})"])
    return store.client.create_run(experiment, tags={k: v for k, v in tags.items() if v}, run_name=name)


def _changes(store: Store, params: Params) -> list[str]:
    """What sets this training apart from the champion's, for the run's name."""
    if (champion := store.champion()) is None:
        return []
    before = store.client.get_run(store.model_versions()[champion].run_id).data.params
    changed = [
        f"{key.partition('.')[2]}={value}"
        for key, value in params.flat().items()
        if key.startswith(_NAMING_SECTIONS) and key != "model.name" and before.get(key, str(value)) != str(value)
    ]
    return changed[:_CHANGES_NAMED]


def _log(store: Store, run_id: str, points: Sequence[tuple[str, float, int]], moment: float) -> None:
    now = int(moment * 1000)
    for start in range(0, len(points), _BATCH):
        batch = [Metric(name, value, now, step) for name, value, step in points[start : start + _BATCH]]
        store.client.log_batch(run_id, metrics=batch)
