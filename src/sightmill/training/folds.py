"""Cross-validate a head on cached features, so that each image is answered by heads that never saw it or its relatives.

Reading the features is most of the work, so all the heads train side by side, on the same batches. Each head learns
from only its own images in a batch.
"""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf
from scipy.special import log_softmax

from sightmill.artifacts import Epoch
from sightmill.artifacts.records import shards
from sightmill.core import progress
from sightmill.networks.layers import Layers
from sightmill.networks.weight_files import Arrays
from sightmill.training import devices, inputs, optimizer
from sightmill.training.features import read_records
from sightmill.training.hooks import diverged
from sightmill.training.model import load
from sightmill.training.plan import Plan

# While the shorter trainings score less than this, the head may not have found where to look yet.
_POOR = 0.85
# Of the images, for the learning curve.
_SHARES = (0.25, 0.5, 1)
_TEMPERATURES = np.geomspace(0.25, 2, 10)


@dataclass(frozen=True)
class Outcome:
    # Of the length of training that did best.
    epochs: list[Epoch]
    # For every image, as a validation pass gives them.
    answers: Arrays
    # What goes in the file `VALIDATION`. It has only the images that may be scored.
    validation: Arrays


class _Images:
    """Each once. A unit is an image with all of its relatives."""

    def __init__(self, plan: Plan) -> None:
        data, numbers = plan.data, {name: number for number, name in enumerate(plan.analysis.classes)}
        # What each one's features are made from, or read by.
        self.field = "key" if plan.is_cached else "image"
        given = {record["digest"].decode(): record[self.field] for record in read_records(shards(plan.records))}
        names = {digest: name for name in numbers for digest in data.seen[name]}
        self.digests = sorted(names)
        self.inputs = np.array([given[digest] for digest in self.digests], object)
        self.labels = np.array([numbers[names[digest]] for digest in self.digests])
        first = data.units
        self.units = np.unique([first.get(digest, digest) for digest in self.digests], return_inverse=True)[1]
        # Picked images are harder than most, and a class that is all one unit has nothing left to learn from.
        picked, validation = set(data.picked), set(data.validation)
        spread = np.bincount(np.unique([self.labels, self.units], axis=1)[0])[self.labels] > 1
        self.scored = (spread & [d not in picked for d in self.digests]) | [d in validation for d in self.digests]
        self.counts = Counter(names[self.digests[row]] for row in np.flatnonzero(self.scored))
        sizes = np.array([data.counts["train"][name] for name in numbers], np.float32)
        self.weights = (sizes.mean() / sizes)[self.labels] if plan.weighs_classes else np.ones(len(names), np.float32)


def deal(units: np.ndarray, labels: np.ndarray, folds: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each image's fold, and its place from 0 to 1 in a random order. Both are a whole unit's, and even by class."""
    sizes, totals = np.bincount(units), np.bincount(labels)
    # A unit goes where its rarest class needs it.
    rarest, by_rarity = np.zeros(len(sizes), int), np.argsort(-totals[labels], kind="stable")
    rarest[units[by_rarity]] = labels[by_rarity]
    fold, place, filled = np.zeros(len(sizes), int), np.zeros(len(sizes)), np.zeros(folds)
    order = np.random.default_rng(seed).permutation(len(sizes))
    for label in np.unique(rarest):
        members, own = order[rarest[order] == label], np.zeros(folds)
        for unit in sorted(members, key=lambda unit: -sizes[unit]):
            fold[unit] = np.lexsort((filled, own))[0]
            own[fold[unit]] += sizes[unit]
            filled[fold[unit]] += sizes[unit]
        place[members] = (sizes[members].cumsum() - sizes[members]) / sizes[members].sum()
    return fold[units], place[units]


class _Heads:
    """Those that follow one plan: for each of `shares` of the images, a head for each fold."""

    def __init__(self, plan: Plan, shares: Sequence[float], images: _Images, fold: np.ndarray, place: np.ndarray):
        self.plan, self._images, self._fold, self._shares = plan, images, fold, len(shares)
        others = fold[:, None] != range(plan.train.folds)
        self.learns = np.hstack([others & (place[:, None] < share) for share in shares]).astype(np.float32)
        self.layers = Layers(training=False, seed=plan.train.seed)
        # The latest answer for each image, from each share's head that does not learn from it.
        self.logits = np.zeros([len(fold), len(shares), len(plan.analysis.classes)], np.float32)
        self.epochs: list[Epoch] = []

    def answering(self, rows: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Every head's logits, and those of the heads to which the images are new."""
        plan, classes, count = self.plan, len(self.plan.analysis.classes), self.learns.shape[1]
        # Otherwise the weights' names would get numbers, and the optimizer tells a bias by its name.
        with tf.name_scope("heads"):
            logits = plan.network.heads(self.layers, x, classes, count)
        by_fold = tf.reshape(logits, [-1, self._shares, plan.train.folds, classes])
        return logits, tf.gather(by_fold, tf.gather(self._fold, rows), axis=2, batch_dims=1)

    def learning(self, step: tf.Tensor, rows: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Operation]:
        plan, (logits, unseen) = self.plan, self.answering(rows, x)
        labels = tf.repeat(tf.gather(self._images.labels, rows), self.learns.shape[1], axis=0)
        losses = plan.task.losses(labels, tf.reshape(logits, [-1, logits.shape[-1]]), plan.train.label_smoothing)
        parts = self.learns / np.maximum(self.learns.mean(0), 1e-6) / plan.train.batch_size
        parts *= self._images.weights[:, None]
        loss = tf.reduce_sum(losses * tf.reshape(tf.gather(parts, rows), [-1]))
        rate = optimizer.learning_rate(plan.train, step, plan.steps)
        with tf.control_dependencies([unseen]):
            return unseen, optimizer.update(plan.train, rate, 1, loss, self.layers.trainable)


def cross_validate(plan: Plan, placement: devices.Placement, start: Arrays) -> Outcome:
    images = _Images(plan)
    fold, place = deal(images.units, images.labels, plan.train.folds, plan.train.seed)
    rivals: list[_Heads] = []

    def train(longest: float, *shorter: float) -> _Heads:
        """For these shares of the epochs. Returns the best so far."""
        plans = {option.steps: option for option in map(plan.on_all_images, (longest, *shorter))}
        new = [_Heads(option, [1] if n else _SHARES, images, fold, place) for n, option in enumerate(plans.values())]
        for heads, step in _train(new, images, placement, start):
            heads.epochs.append(_scores(heads, images, step))
        rivals[:0] = new
        return min(rivals, key=lambda heads: _calibrated_losses(heads, images).mean())

    best = train(0.5, 0.25)
    may_improve = best is rivals[0] or best.epochs[-1].score(plan.metric) < _POOR
    if may_improve and plan.on_all_images(1).steps > rivals[0].plan.steps:
        best = train(1)
    longest = rivals[0]
    logits, scored = best.logits[:, -1], images.scored
    believed, doubted, others = (t.numpy() for t in plan.task.doubts(images.labels, logits, plan.data))
    digests = np.array([digest.encode() for digest in images.digests])
    validation = {
        "logits": logits[scored],
        "labels": images.labels[scored],
        "digests": np.array([list(digest) for digest in digests[scored]], np.uint8),
        "units": images.units[scored],
        "folds": fold[scored],
        "by_share": longest.logits[scored],
        "learned": longest.learns.sum(0).reshape(len(_SHARES), -1).mean(1),
    }
    answers = {"digests": digests, "believed": believed, "doubted": doubted, "rivals": others}
    return Outcome(best.epochs, answers, validation)


def try_out(plan: Plan, placement: devices.Placement, start: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With every class counting alike. For each image: its part of the score, its loss, and its unit."""
    images = _Images(plan := replace(plan, train=plan.train.model_copy(update={"class_weights": True})))
    heads = _Heads(plan, [1], images, *deal(images.units, images.labels, plan.train.folds, plan.train.seed))
    deque(_train([heads], images, placement, start), 0)
    right, weights = (heads.logits[:, -1].argmax(1) == images.labels)[images.scored], images.weights[images.scored]
    return right * weights / weights.mean(), _calibrated_losses(heads, images), images.units[images.scored]


def _train(
    rivals: Sequence[_Heads], images: _Images, placement: devices.Placement, start: Arrays
) -> Iterator[tuple[_Heads, int]]:
    """The first takes longest. Each is yielded as it ends an epoch."""
    plan, count = rivals[0].plan, len(images.digests)
    with tf.Graph().as_default() as graph, tf.device(placement.devices[0]):
        with tf.device("/cpu:0"):
            shuffled = tf.data.Dataset.range(count).shuffle(count, plan.train.seed).repeat()
            step, rows, x = _batches(plan, images, shuffled, training=True)
            _, whole_rows, whole_x = _batches(plan, images, tf.data.Dataset.range(count), training=False)
        updates = [heads.learning(step, rows, x) for heads in rivals]
        finals = [heads.answering(whole_rows, whole_x)[1] for heads in rivals]
        initializer = tf.compat.v1.global_variables_initializer()
    with closing(tf.compat.v1.Session(graph=graph, config=devices.session_config(plan.runtime, placement))) as session:
        session.run(initializer)
        for heads in rivals:
            load(session, heads.layers.weights, start)
        for done in progress.track(range(1, plan.steps + 1), "Cross-validating", plan.steps):
            going = [heads for heads in rivals if done <= heads.plan.steps]
            numbers, results = session.run([rows, updates[: len(going)]])
            for heads, (unseen, _) in zip(going, results, strict=True):
                heads.logits[numbers] = unseen
                if done % plan.steps_per_epoch == 0 and done < heads.plan.steps:
                    yield heads, done
        # Until now the answers were for cropped images, and came as the heads were still learning.
        for _ in range(math.ceil(count / plan.train.batch_size)):
            numbers, results = session.run([whole_rows, finals])
            for heads, unseen in zip(rivals, results, strict=True):
                heads.logits[numbers] = unseen
    yield from ((heads, heads.plan.steps) for heads in rivals)


def _batches(plan: Plan, images: _Images, rows: tf.data.Dataset, training: bool) -> tuple[tf.Tensor, ...]:
    """The next one's number, its images' rows, and their features."""

    def prepare(step: tf.Tensor, batch: tf.Tensor) -> tuple[tf.Tensor, ...]:
        seed = tf.stack([tf.constant(plan.train.seed, tf.int64), step])
        flipped = tf.random.stateless_uniform(tf.shape(batch), tf.random.fold_in(seed, 0)) < 0.5
        given = tf.numpy_function(images.inputs.take, [batch], tf.string, stateful=False)
        flipped &= training and plan.train.flip
        x = inputs.features_of(plan, {images.field: given}, flipped, seed if training else None)
        return step, batch, tf.cast(x, tf.float32)

    batches = inputs.ahead(rows.batch(plan.train.batch_size).enumerate(), prepare)
    return tf.compat.v1.data.make_one_shot_iterator(batches).get_next()


def _scores(heads: _Heads, images: _Images, step: int) -> Epoch:
    plan, logits, labels = heads.plan, heads.logits[images.scored, -1], images.labels[images.scored]
    smoothing, logarithms = plan.train.label_smoothing, log_softmax(logits, axis=1)
    losses = -(1 - smoothing) * logarithms[np.arange(len(labels)), labels] - smoothing * logarithms.mean(1)
    if not np.isfinite(loss := losses.mean()):
        raise diverged(plan, step, loss)
    answers = {"logits": logits, "labels": labels, "losses": losses}
    return Epoch(plan.epoch_of(step), step, **plan.task.scores(answers, images.counts, plan.weighs_classes))


def _calibrated_losses(heads: _Heads, images: _Images) -> np.ndarray:
    """Of the scored images. They are steadier than a count of right answers, and fair to a short, unsure training."""
    rows = np.flatnonzero(images.scored)
    losses = (-log_softmax(heads.logits[:, -1] / t, axis=1)[rows, images.labels[rows]] for t in _TEMPERATURES)
    return min((each * images.weights[rows] / images.weights[rows].mean() for each in losses), key=np.sum)
