"""Train, or resume, and keep the best epoch."""

import difflib
from contextlib import closing
from dataclasses import astuple, fields

from sightmill.artifacts.analysis import Analysis
from sightmill.artifacts.history import Epoch, StepMetrics
from sightmill.artifacts.records import Summary
from sightmill.artifacts.training import Origin, Training
from sightmill.core import progress, storage, tables
from sightmill.core.errors import InputError
from sightmill.core.params.schema import ExportParams, Params
from sightmill.core.workspace import Workspace
from sightmill.networks import weights
from sightmill.registry.catalogue import export_of
from sightmill.registry.live import LiveRun
from sightmill.training import devices, loop, margins, tf_config
from sightmill.training.plan import Plan
from sightmill.training.warm_start import Base


def run(workspace: Workspace, params: Params) -> None:
    if tf_config.rank():
        raise InputError("TF_CONFIG says that this host is not the chief. Join the cluster with `sightmill run`.")
    usable = len(devices.usable_gpus())
    placement = devices.place(params.runtime, usable)
    devices.claim(params.runtime, placement.gpus)
    if params.runtime.gpus == "auto" and (warning := devices.unusable_card_warning(usable)):
        progress.note(warning)
    recipe = _recipe(workspace, params, placement)
    plan = make_plan(workspace, params, placement)
    if base := _base(workspace, params, plan, recipe):
        plan = base.shorten(plan)
    progress.note(f"{params.model.name}, {plan.steps:,} steps; {placement}, in {plan.precision}")
    if params.train.crop and params.model.trainable == "head":
        progress.note("train.crop has no effect when only the head is trained")

    _require_recall_class(params.export, plan)
    # The export's settings make another version from the same checkpoint.
    fingerprint = storage.digest(plan.folder.name, params.export.model_dump())
    code = workspace.code_fingerprint("train").read_text()
    with closing(LiveRun(workspace, params, fingerprint)) as live:
        history = loop.train(plan, placement, workspace.cache("features"), code, _Watch(plan, live), workspace.training)
    origin = Origin(plan.data.fingerprint, recipe, plan.data.validation, base.version if base else None)
    suspects = base.merge(margins.suspects(plan)) if base else margins.suspects(plan)
    Training(fingerprint, origin, params.model, params.export, history, suspects).write(workspace.training)
    header = [*(field.name for field in fields(Epoch)), "train_loss"]
    rows = [(*astuple(epoch), history.train_loss(epoch)) for epoch in history.epochs]
    tables.write_csv(workspace.reports / "history.csv", header, rows)
    best, metric = history.best, history.metric.replace("_", " ")
    progress.note(
        f"Kept epoch {best.epoch} of {len(history.epochs)}: validation {metric} {best.score(history.metric):.1%}"
    )


def make_plan(workspace: Workspace, params: Params, placement: devices.Placement) -> Plan:
    data = Summary.read(workspace.records)
    fingerprint = storage.digest(data.fingerprint, _recipe(workspace, params, placement))
    return Plan(
        params.model,
        params.train,
        params.runtime,
        data,
        Analysis.read(workspace.transform),
        workspace.records,
        workspace.transform,
        workspace.cache("checkpoints") / fingerprint,
        weights.locate(params.model, workspace),
        devices.precision(params, placement),
    )


def _recipe(workspace: Workspace, params: Params, placement: devices.Placement) -> str:
    """Of the runtime params, only the division of a batch and the precision are part of what is learned."""
    return storage.digest(
        storage.load(workspace.start_weights, weights.Start).identity,
        params.image.model_dump(),
        params.model.model_dump(exclude={"weights"}),
        params.train.model_dump(),
        [placement.strategy, placement.replicas, devices.precision(params, placement)],
        [workspace.code_fingerprint(stage).read_text() for stage in ("preprocess", "train", "export")],
    )


def _base(workspace: Workspace, params: Params, plan: Plan, recipe: str) -> Base | None:
    if not params.retrain.warm_start or (number := params.retrain.base) is None:
        return None
    try:
        base = Base.read(number, export_of(workspace, number))
    except InputError:
        progress.note(f"Training in full, since retrain.base is {number} and the store has no such model")
        return None
    if obstacle := base.obstacle(plan, recipe):
        progress.note(f"Training in full, since {obstacle}")
        return None
    progress.note(f"Images have only been added, so this is a short retraining of version {number}")
    return base


def _require_recall_class(export: ExportParams, plan: Plan) -> None:
    name, classes = export.recall_class, plan.analysis.classes
    if name is not None and name not in classes:
        nearest = difflib.get_close_matches(name, classes, n=1, cutoff=0)[0]
        raise InputError(
            f"export.recall_class is {name}, and no training image has that label. Did you mean {nearest}?"
        )
    if name is not None and name not in plan.data.counts["val"]:
        raise InputError(f"export.recall_class is {name}, which has no validation image to fit on. Add images of it.")


class _Watch:
    """Shows a training's progress, and passes its measurements to MLflow."""

    def __init__(self, plan: Plan, live: LiveRun) -> None:
        self._plan, self._live = plan, live
        self._meter: progress.Meter | None = None
        self._validation = ""

    def __call__(self, record: StepMetrics | Epoch) -> None:
        self._live.log(record)
        plan = self._plan
        if isinstance(record, Epoch):
            self._validation = f", last validation {record.score(plan.metric):.1%}"
            return
        # Timed from the first report, so that start-up does not inflate the estimate.
        self._meter = self._meter or progress.Meter("Step", plan.steps, record.step)
        epochs = f"epoch {plan.epoch_of(record.step)}/{plan.epoch_of(plan.steps)}"
        self._meter.update(record.step, f"{epochs}, loss {record.loss:.2f}{self._validation}")
