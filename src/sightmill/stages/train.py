"""Train, or resume, and keep the best epoch."""

from contextlib import closing
from functools import partial

from sightmill.artifacts import Analysis, BaseVersion, Epoch, Origin, StartingWeights, StepMetrics, Summary, Training
from sightmill.core import InputError, progress, storage, tables
from sightmill.core.params.schema import Params
from sightmill.evaluation import learning
from sightmill.networks import catalogue
from sightmill.networks.weight_files import is_readable
from sightmill.registry import champions, runs
from sightmill.registry.live import LiveRun
from sightmill.training import devices, loop, margins, tf_config
from sightmill.training.history import has_finished
from sightmill.training.plan import Plan
from sightmill.training.warm_start import Base
from sightmill.workspace import fingerprints, weights
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import unfinished
from sightmill.workspace.versions.models import export_of, open_store


def run(workspace: Workspace, params: Params) -> None:
    if tf_config.rank():
        raise InputError("TF_CONFIG says that this host is not the chief. Join the cluster with `sightmill run`.")
    usable = len(devices.usable_gpus())
    placement = devices.place(params.runtime, usable)
    devices.claim(params.runtime, placement.gpus)
    if params.runtime.gpus == "auto" and (warning := devices.unusable_card_warning(usable)):
        progress.note(warning)
    plan = make_plan(workspace, params, placement)
    if base := _base(workspace, params, plan):
        plan = base.shorten(plan)
    progress.note(f"{params.model.name}, {plan.steps:,} steps; {placement}, in {plan.precision}")

    # The export params shape nothing here. A mistake in them is found early, and they name the MLflow run.
    plan.data.require_fitting(params.export)
    version = fingerprints.of_version(plan.folder.name, params)
    with closing(LiveRun(lambda: open_store(workspace), partial(unfinished.begin, workspace, params, version))) as live:
        summarise = partial(
            learning.summarise, folds=plan.train.folds, classes=plan.analysis.classes, metric=plan.metric
        )
        history, backbone = loop.train(plan, placement, _Watch(plan, live), summarise, workspace.training)
    if plan.train.crop and backbone and len(backbone.shape) == 1:
        progress.note("train.crop has no effect when the head is trained on pooled features")
    inherited = sorted(weights.exposed_to(workspace, params.model).difference(*plan.data.seen.values()))
    origin = Origin(plan.data.fingerprint, plan.recipe, plan.data.validation, base.version if base else None, inherited)
    suspects = base.merge(margins.suspects(plan)) if base else margins.suspects(plan)
    Training(plan.folder.name, origin, params.model.model_dump(), history, suspects, backbone).write(workspace.training)
    best = history.best
    rows = [(*epoch.measured.values(), history.train_loss(epoch)) for epoch in history.epochs]
    tables.write_csv(workspace.reports / "history.csv", [*best.measured, "train_loss"], rows)
    scores = {name: value for name, value in best.scores.items() if name != "val_loss"}
    storage.save(workspace.validation_metrics, scores)
    progress.note(plan.task.outcome(history))


def make_plan(workspace: Workspace, params: Params, placement: devices.Placement) -> Plan:
    data = Summary.read(workspace.records)
    precision = devices.precision(params.runtime.precision, catalogue.find(params.model.name), placement)
    recipe = storage.digest(
        StartingWeights.read(workspace.start_weights).identity,
        [params.image.model_dump(), params.model.model_dump(exclude={"weights"}), params.train.model_dump()],
        # Of the runtime params, only the division of a batch and the precision are part of what is learned.
        [placement.strategy, placement.replicas, precision],
        [fingerprints.of_stage(stage, params.model.name) for stage in ("preprocess", "train")],
    )
    folder = workspace.cache("checkpoints") / storage.digest(data.fingerprint, recipe)
    paths = workspace.records, workspace.transform, workspace.caches, folder, weights.locate(workspace, params.model)
    analysis = Analysis.read(workspace.transform)
    return Plan(
        params.model, params.train, params.runtime, data, analysis, *paths, precision, recipe, workspace.test_records
    ).for_its_task()


def _base(workspace: Workspace, params: Params, plan: Plan) -> Base | None:
    """The version that retrain.base names, unless it was trained in another way; or else the last full training."""
    numbers = list(filter(None, (params.retrain.base, BaseVersion.read(workspace.base).version)))
    is_quick = params.model.trainable in plan.network.retrains_in_full or not plan.task.has_loss
    if not params.retrain.warm_start or not numbers or is_quick:
        return None
    for number in numbers:
        try:
            base = Base.read(number, export_of(workspace, number))
        except (InputError, OSError, ValueError):
            _say_why_in_full(plan, f"the store has no whole model of version {number} to go on from")
            return None
        if base.training.origin.recipe == plan.recipe:
            break
    store = open_store(workspace)
    obstacle = base.obstacle(plan, runs.changed_params(store, number, params.flat()))
    if not obstacle and number in champions.rolled_back(store):
        obstacle = f"version {number} was rolled back"
    if not obstacle and not is_readable(base.export):
        obstacle = f"the weights of version {number} are damaged"
    if obstacle:
        _say_why_in_full(plan, obstacle)
        return None
    progress.note(f"Images have only been added, so this is a short retraining of version {number}")
    return base


def _say_why_in_full(plan: Plan, reason: str) -> None:
    if not has_finished(plan):
        progress.note(f"Training in full, since {reason}")


class _Watch:
    """Shows a training's progress, and passes its measurements to MLflow."""

    def __init__(self, plan: Plan, live: LiveRun) -> None:
        self._plan, self._live = plan, live
        self._meter: progress.Meter | None = None
        self._validation = ""
        self._last: Epoch | None = None

    def __call__(self, record: StepMetrics | Epoch) -> None:
        self._live.log(record)
        plan = self._plan
        if isinstance(record, Epoch):
            self._validation, self._last = f", last validation {record.score(plan.metric):.1%}", record
            return
        # Cross-validation reports all of its epochs first, and the training then takes as many steps.
        if not self._meter and self._last and self._last.step >= record.step and plan.train.folds > 1:
            plan = self._plan = plan.on_all_images(1).cut_to(self._last.step)
        # Timed from the first report, so that start-up does not inflate the estimate.
        self._meter = self._meter or progress.Meter("Step", plan.steps, record.step)
        epochs = f"epoch {plan.epoch_of(record.step)}/{plan.epoch_of(plan.steps)}"
        self._meter.update(record.step, f"{epochs}, loss {record.loss:.2f}{self._validation}")
