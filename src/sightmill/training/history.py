"""Keep a training's history and its best weights on disk, so that both survive a crash."""

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file, save_file

from sightmill.artifacts import EMBEDDINGS, CrossValidation, Epoch, History, StepMetrics
from sightmill.core import progress, storage
from sightmill.networks.weight_files import Arrays, read_checkpoint
from sightmill.training import margins
from sightmill.training.hooks import diverged
from sightmill.training.plan import Plan

Watcher = Callable[[StepMetrics | Epoch], None]
_HISTORY = "history.json"
# Kept with the best epoch's weights, so that calibration needs no pass of its own.
_ANSWERS = ("logits", "labels", "digests")
_OF_FOLDS = ("units", "folds", "by_share", "learned")


def step_of(checkpoint: str) -> int:
    return int(checkpoint.rpartition("-")[2])


def has_finished(plan: Plan) -> bool:
    return storage.recall(plan.folder / _HISTORY, History, History(plan.metric, 0)).finished


def discard_if_damaged(plan: Plan) -> None:
    """The files of a training depend on each other, so if one cannot be read, it starts again."""
    try:
        for path in plan.folder.rglob("[!.]*"):
            if path.suffix == ".json":
                json.loads(path.read_bytes())
            if path.name == _HISTORY and (history := storage.load(path, History)).epochs:
                load_file(path.with_name(f"best-{history.best.step}.safetensors"))
                if history.finished and path.parent == plan.folder:
                    load_file(path.with_name(EMBEDDINGS))
            elif path.name == "checkpoint":
                read_checkpoint(tf.train.latest_checkpoint(str(path.parent)))
    # Each kind of file has its own reader, and each reader its own errors.
    except Exception:
        progress.note(f"A file in {plan.folder} is damaged, so this training starts again")
        shutil.rmtree(plan.folder)


class HistoryWriter:
    def __init__(self, plan: Plan, watch: Watcher) -> None:
        self._plan, self._watch = plan, watch
        self._path = plan.folder / _HISTORY
        self.history = storage.load(self._path, History, History(plan.metric, plan.data.sizes["val"]))

    def add_step(self, point: StepMetrics) -> None:
        # A resumed training repeats the steps after its checkpoint.
        while self.history.steps and self.history.steps[-1].step >= point.step:
            self.history.steps.pop()
        self.history.steps.append(point)
        self._watch(point)

    def add_epoch(self, checkpoint: str, batches: Sequence[Arrays]) -> None:
        """From the checkpoint's answers for the validation images."""
        plan, step = self._plan, step_of(checkpoint)
        if self.history.has_validated(step) or not plan.ends_epoch(step):
            return
        answers = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        if not np.isfinite(loss := answers["losses"].mean()):
            raise diverged(plan, step, loss)
        margins.add_validation(plan, answers)
        scores = plan.task.scores(answers, plan.data.counts["val"], plan.weighs_classes)
        _tell_tensorboard(plan.folder / "eval", scores, step)
        epoch = Epoch(plan.epoch_of(step), step, **scores)
        self.history.epochs.append(epoch)
        if self.history.best is epoch:
            answers["digests"] = np.array([list(digest) for digest in answers["digests"]], np.uint8)
            self._write_best(read_checkpoint(checkpoint) | {name: answers[name] for name in _ANSWERS})
        self._save()
        self._watch(epoch)

    def add_folds(self, summary: CrossValidation, epochs: Sequence[Epoch], validation: Arrays) -> None:
        """There are no weights yet."""
        self.history.cross_validation, self.history.epochs = summary, list(epochs)
        self._write_best(validation)
        self._save()
        for epoch in epochs:
            _tell_tensorboard(self._plan.folder / "eval", epoch.scores, epoch.step)
            self._watch(epoch)

    def add_only_epoch(self, epoch: Epoch, arrays: Arrays) -> None:
        """With its weights and answers."""
        self.history.epochs = [epoch]
        self._write_best(arrays)
        self._save()

    def finish(self) -> None:
        self.history.finished = True
        self._save()

    def best(self) -> tuple[Arrays, Arrays]:
        """The best epoch's weights, and its answers for the validation images."""
        weights = load_file(self._best_path())
        return weights, {name: weights.pop(name) for name in (*_ANSWERS, *_OF_FOLDS) if name in weights}

    def replace_best(self, weights: Arrays, answers: Arrays) -> None:
        self._write_best(weights | answers)

    def _write_best(self, arrays: Arrays) -> None:
        with storage.replacing(self._best_path()) as partial:
            save_file(arrays, partial)

    def _best_path(self) -> Path:
        return self._plan.folder / f"best-{self.history.best.step}.safetensors"

    def _save(self) -> None:
        storage.save(self._path, self.history)
        for path in set(self._plan.folder.glob("best-*.safetensors")) - {self._best_path()}:
            path.unlink()


def _tell_tensorboard(folder: Path, scores: dict[str, float], step: int) -> None:
    # The Estimator's own writer for this folder, which cannot be made eagerly.
    with tf.Graph().as_default():
        events = tf.compat.v1.summary.FileWriterCache.get(str(folder))
    scalars = [tf.compat.v1.Summary.Value(tag=name, simple_value=value) for name, value in scores.items()]
    events.add_summary(tf.compat.v1.Summary(value=scalars), step)
    events.flush()
