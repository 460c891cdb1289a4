"""Learn from good images alone: the Estimator fills a bank of their patches in one pass, and then scores each image.

Each batch has an equal share of the bank, and fills it with the patches that are furthest from all those kept so far.
That is PatchCore's greedy coreset (Roth et al., 2022), made a batch at a time so that memory stays the same.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf
from scipy.special import expit
from scipy.stats import median_abs_deviation

from sightmill.artifacts import Epoch
from sightmill.core import progress
from sightmill.networks import patches
from sightmill.networks.layers import Layers
from sightmill.networks.weight_files import Arrays
from sightmill.training import devices, estimator, features, margins
from sightmill.training.history import HistoryWriter
from sightmill.training.inputs import Batch
from sightmill.training.model import Modes
from sightmill.training.plan import Plan
from sightmill.training.tf_config import without_tf_config

# Defects of one kind would vouch for each other, so for the suspects a patch needs more neighbours than its nearest:
# one for every so many images, within these limits.
_IMAGES_A_NEIGHBOUR, _NEIGHBOURS = 50, (3, 32)
# So many deviations above the usual, an image is as likely a defect as not.
_SUSPECT = 3
_FOLDS = 5


def fit(plan: Plan, placement: devices.Placement, writer: HistoryWriter) -> None:
    features.fill(plan)
    digests, first = [digest for digest, _ in _images(plan)], plan.data.units
    units = np.unique([first.get(digest, digest) for digest in digests], return_inverse=True)[1]
    # Where all are related, nothing would be left to compare with.
    owners = units if units.any() else np.arange(len(units))
    with without_tf_config():
        config = devices.run_config(plan.runtime, placement, plan.folder, plan.train.seed).replace(
            train_distribute=None
        )
        built = tf.estimator.Estimator(_model_function(plan, len(digests)), config=config)
        steps, done = math.ceil(len(digests) / plan.train.batch_size), estimator.checkpoint_step(plan)
        built.train(_input(plan, owners, done), [_Progress(steps, done)], max_steps=steps)
        rows = progress.track(built.predict(_input(plan, owners, 0)), "Scoring the good images", len(digests))
        scores, suspicions = np.array([(row["score"], row["suspicion"]) for row in rows]).transpose(1, 0, 2)
    margins.add_validation(plan, _doubts(digests, suspicions[:, 0]))
    # Picked images are odder than most, and would raise the threshold.
    usual = ~np.isin(digests, plan.data.picked)
    validation = {
        "logits": scores,
        "labels": np.zeros(len(digests), int),
        "digests": np.array([list(digest.encode()) for digest in digests], np.uint8),
        "units": units,
        "folds": owners % _FOLDS,
    }
    kept = {name: rows[usual] for name, rows in validation.items()}
    bank = {patches.BANK: built.get_variable_value(patches.BANK)}
    writer.add_only_epoch(Epoch(1, steps, float(scores[usual].mean())), bank | kept)


def _images(plan: Plan) -> Iterator[tuple[str, bytes]]:
    """Each once, in the random order of their hashes."""
    seen = set()
    for record in features.read_records(plan.training_shards):
        if record["digest"] not in seen:
            seen.add(record["digest"])
            yield record["digest"].decode(), record["image"]


def _input(plan: Plan, owners: np.ndarray, first_step: int) -> Callable[[], tf.data.Dataset]:
    backbone, start = plan.backbone, first_step * plan.train.batch_size
    assert backbone

    def rows() -> Iterator[dict[str, np.ndarray]]:
        pngs = (png for _, png in islice(_images(plan), start, None))
        for x, owner in zip(backbone.features(pngs, keep=plan.is_cached), owners[start:], strict=True):
            yield {"x": x, "owner": owner}

    signature = {
        "x": tf.TensorSpec(backbone.info.shape, backbone.cache.format.dtype),
        "owner": tf.TensorSpec([], tf.int32),
    }
    return lambda: tf.data.Dataset.from_generator(rows, output_signature=signature).batch(plan.train.batch_size)


def _model_function(plan: Plan, images: int) -> Callable[[Batch, str], tf.estimator.EstimatorSpec]:
    def model_fn(features: Batch, mode: str) -> tf.estimator.EstimatorSpec:
        layers, x = Layers(training=False), plan.network.patches(tf.cast(features["x"], tf.float32))
        cosines = patches.cosines(layers, x)
        owners = tf.Variable(tf.fill([patches.BANK_ROWS], -1), False, name="owners")
        if mode == Modes.PREDICT:
            # An image is scored as a new one would be, without its own patches or its relatives'.
            others = cosines * tf.cast(tf.not_equal(owners, features["owner"][:, None, None]), tf.float32)
            nearest = tf.math.top_k(others, np.clip(images // _IMAGES_A_NEIGHBOUR, *_NEIGHBOURS)).values
            distances = {"score": 1 - nearest[..., 0], "suspicion": 1 - tf.reduce_mean(nearest, 2)}
            return tf.estimator.EstimatorSpec(mode, {name: patches.worst(each) for name, each in distances.items()})

        step, size = tf.compat.v1.train.get_global_step(), plan.train.batch_size
        start, end = (tf.minimum(size * each, images) * patches.BANK_ROWS // images for each in (step + 0, step + 1))
        rows = tf.reshape(patches.directions(x), [-1, x.shape[-1]])
        covered = tf.reshape(tf.reduce_max(cosines, 2), [-1])
        chosen = _furthest(rows, covered, tf.minimum(tf.cast(end - start, tf.int32), tf.size(covered)))
        places = tf.cast(start, tf.int32) + tf.range(tf.size(chosen))
        additions = (
            patches.bank(layers, x).scatter_update(tf.IndexedSlices(tf.gather(rows, chosen), places)),
            owners.scatter_update(tf.IndexedSlices(tf.gather(features["owner"], chosen // x.shape[1]), places)),
        )
        with tf.control_dependencies(additions):
            return tf.estimator.EstimatorSpec(mode, loss=1 - tf.reduce_mean(covered), train_op=step.assign_add(1))

    return model_fn


def _furthest(rows: tf.Tensor, covered: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Each is the furthest from the bank and from those before it. `covered` is each row's highest cosine so far."""

    def choose(number: tf.Tensor, covered: tf.Tensor, chosen: tf.TensorArray) -> tuple[Any, ...]:
        row = tf.argmin(covered, output_type=tf.int32)
        return number + 1, tf.maximum(covered, tf.linalg.matvec(rows, rows[row])), chosen.write(number, row)

    start = 0, covered, tf.TensorArray(tf.int32, count, element_shape=[])
    return tf.while_loop(lambda number, *_: number < count, choose, start)[2].stack()


def _doubts(digests: list[str], suspicions: np.ndarray) -> Arrays:
    logarithms = np.log(suspicions)
    deviations = (logarithms - np.median(logarithms)) / max(0.01, median_abs_deviation(logarithms, scale="normal"))
    doubted = expit(deviations - _SUSPECT)
    names = np.array([digest.encode() for digest in digests])
    return {"digests": names, "believed": 1 - doubted, "doubted": doubted, "rivals": np.zeros(len(names), int)}


class _Progress(tf.estimator.SessionRunHook):
    def __init__(self, steps: int, done: int) -> None:
        self._meter, self._done = progress.Meter("Choosing patches", steps, done), done

    def after_run(self, run_context: tf.estimator.SessionRunContext, run_values: Any) -> None:
        self._done += 1
        self._meter.update(self._done)
