"""Take one training from wherever it stands to its best checkpoint."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from safetensors.numpy import save_file

from sightmill.artifacts import (
    CHECKPOINT,
    EMBEDDINGS,
    VALIDATION,
    BackboneInfo,
    CrossValidation,
    Epoch,
    History,
    StepMetrics,
)
from sightmill.core import InputError, progress, storage
from sightmill.networks.spec import HEAD
from sightmill.networks.weight_files import Arrays, read_start
from sightmill.training import bank, cluster, embeddings, estimator, features, folds, hooks, margins, tf_config
from sightmill.training.devices import Placement
from sightmill.training.history import HistoryWriter, Watcher, discard_if_damaged
from sightmill.training.plan import Plan

# Of the weights, at the peak: three checkpoints, each with the optimizer's two moments, and two best epochs.
_COPIES = 11
_SPARE_MEGABYTES = 50
# From the file `VALIDATION` that cross-validation makes.
Summariser = Callable[[Arrays], CrossValidation]


def train(
    plan: Plan, placement: Placement, watch: Watcher, summarise: Summariser, output: Path
) -> tuple[History, BackboneInfo | None]:
    """Write the whole network, as it was after its best epoch, to a checkpoint in `output`."""
    _require_even_shares(plan, placement)
    start = read_start(plan.network, plan.start_weights, plan.analysis.classes)
    discard_if_damaged(plan)
    plan.folder.mkdir(parents=True, exist_ok=True)
    alone = placement.alone if placement.strategy == "multi_worker" else placement
    writer, plan = HistoryWriter(plan, watch), features.with_backbone(plan, start, alone)
    if writer.history.finished:
        progress.note("This training has already finished; reusing its best epoch")
    else:
        _require_space(plan)
        plan = features.with_cache(plan)
        if step := estimator.checkpoint_step(plan):
            progress.note(f"Resuming from the checkpoint at step {step:,} of {plan.steps:,}")
        fit = _fit_on_workers if placement.strategy == "multi_worker" else _fit_here
        if not plan.task.has_loss:
            bank.fit(plan, alone, writer)
        elif _cross_validates(plan, placement, start, writer.history):
            _fit_after_folds(plan, placement, start, writer, summarise)
        else:
            if plan.refit_folder.exists():
                features.fill(plan)
            else:
                fit(plan, placement, start, writer)
            if plan.train.refit:
                _refit(plan, alone, start, writer)
        with storage.replacing(plan.folder / EMBEDDINGS) as partial:
            save_file(embeddings.embed(plan, start | writer.best()[0], alone), partial)
        writer.finish()
    _discard_checkpoints(plan)
    weights, answers = writer.best()
    # The frozen layers are in no training checkpoint, so they come from the start.
    unchanged = {name: v for name, v in start.items() if name not in weights or np.array_equal(v, weights[name])}
    trained = {name: v for name, v in weights.items() if name not in unchanged}
    _write_checkpoint([unchanged, trained | {"global_step": np.array(writer.history.best.step)}], output)
    save_file(answers, output / VALIDATION)
    shutil.copyfile(plan.folder / EMBEDDINGS, output / EMBEDDINGS)
    return writer.history, plan.backbone.info if plan.backbone else None


def _fit_here(plan: Plan, placement: Placement, start: Arrays, writer: HistoryWriter) -> None:
    features.fill(plan)
    start = features.with_head(plan, start)
    built, step = estimator.build(plan, placement, start), estimator.checkpoint_step(plan)

    def stalled() -> bool:
        return writer.history.has_stalled(plan.train.patience)

    with estimator.validating(plan, placement, writer) as validate:
        # A crash can fall between an epoch's checkpoint and its validation.
        if plan.ends_epoch(step) and not writer.history.has_validated(step):
            validate(built.latest_checkpoint())
        if not stalled():
            step_hooks = [hooks.Timing(plan, writer.add_step), hooks.Checkpoints(plan, validate, stalled)]
            estimator.train_and_evaluate(plan, built, step_hooks, writer)


def _cross_validates(plan: Plan, placement: Placement, start: Arrays, history: History) -> bool:
    """A training that has begun goes on as it began."""
    train = plan.train
    if history.epochs or train.folds == 1 or not plan.task.cross_validates:
        return history.cross_validation is not None
    obstacles = {
        "model.trainable is not head": plan.model.trainable != "head",
        "train.refit is false": not train.refit,
        "train.patience is set": train.patience is not None,
        "runtime.strategy is multi_worker": placement.strategy == "multi_worker",
        "the starting weights have learned from these images": any(name.startswith(HEAD) for name in start),
    }
    if reason := next((reason for reason, holds in obstacles.items() if holds), None):
        progress.note(f"Validating on the validation split, and not on {train.folds} folds, since {reason}")
    return reason is None


def _fit_after_folds(
    plan: Plan, placement: Placement, start: Arrays, writer: HistoryWriter, summarise: Summariser
) -> None:
    """The folds choose the length, and the Estimator then trains the head that is kept, on every image."""
    features.fill(plan)
    if not writer.history.cross_validation:
        found = folds.cross_validate(plan, placement, start := features.with_head(plan, start))
        margins.add_validation(plan, found.answers)
        writer.add_folds(summarise(found.validation), found.epochs, found.validation)
    chosen = plan.on_all_images(1).cut_to(writer.history.best.step)

    def watch(record: StepMetrics | Epoch) -> None:
        # Its one validation is on images that it has learned.
        if isinstance(record, StepMetrics):
            writer.add_step(record)

    writer.replace_best(_fit_on_all_images(chosen, placement, start, watch)[0], writer.best()[1])


def _fit_on_workers(plan: Plan, placement: Placement, start: Arrays, writer: HistoryWriter) -> None:
    """A cluster's own evaluator would see only the latest checkpoint, so the epochs are validated here."""
    if plan.runtime.cluster:
        # Local workers are in a network of their own, from which they cannot reach Dask.
        features.fill(plan)
    # Other hosts share this folder, but not the place where the weights were downloaded to.
    save_file({name: np.ascontiguousarray(array) for name, array in start.items()}, plan.workers_start)
    cluster.run_workers(replace(plan, backbone=None), placement, writer.add_step)
    with estimator.validating(plan, placement.alone, writer) as validate:
        for step in filter(plan.ends_epoch, range(plan.steps + 1)):
            checkpoint = f"{plan.workers_epochs / CHECKPOINT}-{step}"
            if Path(f"{checkpoint}.index").exists() and not writer.history.has_validated(step):
                validate(checkpoint)


def _refit(plan: Plan, placement: Placement, start: Arrays, writer: HistoryWriter) -> None:
    """It replaces the best epoch's weights, and its answers with their own for the images that are still unseen."""
    plan = plan.refit_after(writer.history.best.step)
    progress.note(f"Refitting on half of the validation images too, for {plan.steps:,} steps")
    weights, answers = _fit_on_all_images(plan, placement, start | writer.best()[0], lambda _: None)
    unseen = np.isin([row.tobytes().decode() for row in answers["digests"]], plan.held_out)
    writer.replace_best(weights, {name: rows[unseen] for name, rows in answers.items()})


def _fit_on_all_images(plan: Plan, placement: Placement, start: Arrays, watch: Watcher) -> tuple[Arrays, Arrays]:
    """The weights, and their answers for the validation images."""
    plan.folder.mkdir(exist_ok=True)
    own = HistoryWriter(plan, watch)
    if not own.history.epochs:
        # A cluster's other hosts have gone by now.
        with tf_config.without_tf_config():
            _fit_here(plan, placement, start, own)
    return own.best()


def _require_even_shares(plan: Plan, placement: Placement) -> None:
    if not plan.task.has_loss:
        return
    if plan.train.batch_size % placement.replicas:
        raise InputError(
            f"train.batch_size ({plan.train.batch_size}) is shared among {placement.replicas} replicas. "
            f"Make it a multiple of {placement.replicas}."
        )
    if plan.data.sizes["train"] < placement.replicas:
        raise InputError("There are fewer training images than replicas. Lower runtime.replicas.")


def _require_space(plan: Plan) -> None:
    needed, free = _COPIES * plan.network.megabytes + _SPARE_MEGABYTES, shutil.disk_usage(plan.folder).free // 10**6
    if free < needed:
        raise InputError(
            f"Training needs {needed:,} MB of disk space, and {free:,} MB is free. "
            "Run `sightmill prune`, or make room in another way."
        )


def _discard_checkpoints(plan: Plan) -> None:
    """They hold the optimizer's state, which is of no more use. TensorBoard's events stay."""
    for folder in (
        plan.refit_folder,
        plan.workers_epochs,
        *plan.folder.glob("tmp_worker*"),
        *plan.folder.glob(f"{CHECKPOINT}*_temp"),
    ):
        shutil.rmtree(folder, ignore_errors=True)
    for path in (plan.folder / "checkpoint", plan.workers_start, *plan.folder.glob(f"{CHECKPOINT}*")):
        path.unlink(missing_ok=True)


def _write_checkpoint(parts: list[Arrays], folder: Path) -> None:
    """A file for each part. That of the frozen weights is then the same in every version, and is stored once."""
    folder.mkdir(parents=True, exist_ok=True)
    prefixes: list[str] = []
    with tf.device("/cpu:0"):
        for part in filter(None, parts):
            prefixes.append(str(folder / f"part-{len(prefixes)}"))
            names = sorted(part)
            tensors = [tf.constant(part[name]) for name in names]
            tf.raw_ops.SaveV2(
                prefix=prefixes[-1], tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors
            )
        tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=prefixes, destination_prefix=str(folder / CHECKPOINT), delete_old_dirs=False
        )
