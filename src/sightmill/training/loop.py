"""Take one training from wherever it stands to its best checkpoint."""

import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from safetensors.numpy import save_file

from sightmill.artifacts import CHECKPOINT, VALIDATION, History
from sightmill.core import InputError, progress
from sightmill.networks.weight_files import Arrays, read_start
from sightmill.training import cluster, devices, estimator, hooks, tf_config
from sightmill.training.devices import Placement
from sightmill.training.frozen import cache_features
from sightmill.training.journal import Journal, Watcher
from sightmill.training.plan import Plan

# Of the weights, at the peak: three checkpoints, each with the optimizer's two moments, and two best epochs.
_COPIES = 11
_SPARE_MEGABYTES = 50


def train(plan: Plan, placement: Placement, feature_cache: Path, watch: Watcher, output: Path) -> History:
    """Write the whole network, as it was after its best epoch, to a checkpoint in `output`."""
    _require_even_shares(plan, placement)
    start = read_start(plan.network, plan.start_weights, plan.analysis.classes)
    plan.folder.mkdir(parents=True, exist_ok=True)
    journal = Journal(plan, watch)
    if journal.history.finished:
        progress.note("This training has already finished; reusing its best epoch")
    else:
        _require_space(plan)
        config = devices.session_config(plan.runtime, placement.alone)
        plan = cache_features(plan, start, feature_cache, config)
        if step := estimator.checkpoint_step(plan):
            progress.note(f"Resuming from the checkpoint at step {step:,} of {plan.steps:,}")
        fit = _fit_on_workers if placement.strategy == "multi_worker" else _fit_here
        fit(plan, placement, start, journal)
        journal.finish()
    _discard_checkpoints(plan)
    weights, answers = journal.best()
    # With cached features the frozen layers are in no training checkpoint, so they come from the start.
    _write_checkpoint(start | weights, journal.history.best.step, output)
    save_file(answers, output / VALIDATION)
    return journal.history


def _fit_here(plan: Plan, placement: Placement, start: Arrays, journal: Journal) -> None:
    built, step = estimator.build(plan, placement, start), estimator.checkpoint_step(plan)
    # A crash can fall between an epoch's checkpoint and its validation.
    if plan.ends_epoch(step) and not journal.history.has_validated(step):
        estimator.validate(plan, built, journal, built.latest_checkpoint())

    def stalled() -> bool:
        return journal.history.has_stalled(plan.train.patience)

    if not stalled():
        step_hooks = [hooks.Timing(plan, journal.add_step), hooks.Checkpoints(plan, built.config, stalled)]
        estimator.train_and_evaluate(plan, built, step_hooks, journal)


def _fit_on_workers(plan: Plan, placement: Placement, start: Arrays, journal: Journal) -> None:
    """A cluster's own evaluator would see only the latest checkpoint, so the epochs are validated here."""
    # Other hosts share this folder, but not the place where the weights were downloaded to.
    save_file({name: np.ascontiguousarray(array) for name, array in start.items()}, plan.workers_start)
    cluster.run_workers(plan, placement, journal.add_step)
    with tf_config.without_tf_config():
        built = estimator.build(plan, placement.alone, start)
        for step in filter(plan.ends_epoch, range(plan.steps + 1)):
            checkpoint = f"{plan.workers_epochs / CHECKPOINT}-{step}"
            if Path(f"{checkpoint}.index").exists() and not journal.history.has_validated(step):
                estimator.validate(plan, built, journal, checkpoint)


def _require_even_shares(plan: Plan, placement: Placement) -> None:
    if plan.train.batch_size % placement.replicas:
        raise InputError(
            f"train.batch_size ({plan.train.batch_size}) is shared among {placement.replicas} replicas. "
            f"Make it a multiple of {placement.replicas}."
        )
    if plan.data.size("train") < placement.replicas:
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
    for folder in (plan.workers_epochs, *plan.folder.glob("tmp_worker*"), *plan.folder.glob(f"{CHECKPOINT}*_temp")):
        shutil.rmtree(folder, ignore_errors=True)
    for path in (plan.folder / "checkpoint", plan.workers_start, *plan.folder.glob(f"{CHECKPOINT}*")):
        path.unlink(missing_ok=True)


def _write_checkpoint(arrays: Arrays, step: int, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tensors = dict(sorted({**arrays, "global_step": np.int64(step)}.items()))
    with tf.device("/cpu:0"):
        tf.raw_ops.SaveV2(
            prefix=str(folder / CHECKPOINT),
            tensor_names=list(tensors),
            shape_and_slices=[""] * len(tensors),
            tensors=[tf.constant(value) for value in tensors.values()],
        )
