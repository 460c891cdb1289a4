"""What each task means to training and to the exported graph: the targets, the loss and the outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from sightmill.artifacts import ANOMALY, Card, History, Label, Summary, Task
from sightmill.artifacts.records import SEPARATOR
from sightmill.core import InputError
from sightmill.core.params.schema import Metric
from sightmill.networks import catalogue
from sightmill.networks.layers import Layers
from sightmill.networks.patches import DISTANCES
from sightmill.networks.weight_files import Arrays

Tensors = dict[str, tf.Tensor]
# Images by class.
Counts = Mapping[str, int]
# Past this ratio of largest class to smallest, accuracy hides how the small classes fare.
LOPSIDED = 5
# Good only: the share of the threshold at which a place begins to show in a heat map.
_WARM = 0.7


@dataclass(frozen=True)
class OneLabel:
    """An image's labels are the index of its class, and the classes compete in a softmax."""

    classes: Sequence[str]
    # For how many epochs an image's label is doubted. By later ones a small dataset is memorised, wrong labels and all.
    doubting_epochs = 8
    cross_validates = True
    # Otherwise it fills a bank of patches.
    has_loss = True

    def metric(self, wanted: Metric | str, counts: Counts) -> Metric:
        if wanted == "mean_average_precision":
            raise InputError(f"train.metric is {wanted}, which is for several labels an image. Set it to auto.")
        is_lopsided = max(counts.values()) > LOPSIDED * min(counts.values())
        is_balanced = is_lopsided if wanted == "auto" else wanted == "balanced_accuracy"
        return "balanced_accuracy" if is_balanced else "accuracy"

    def can_learn(self, record: tf.Tensor) -> tf.Tensor:
        """Whether an image with this label in its record is of any use."""
        return tf.reduce_any(tf.equal(self.classes, record))

    def encode(self, records: tf.Tensor) -> tf.Tensor:
        """The labels, from the records' text."""
        return tf.argmax(tf.equal(records[:, None], self.classes), 1)

    def read(self, transformed: Tensors, counts: Counts) -> tuple[tf.Tensor, tf.Tensor]:
        """The labels from the transform graph's outputs, and weights under which every class counts alike."""
        return transformed["class_id"], transformed["class_weight"]

    def losses(self, labels: tf.Tensor, logits: tf.Tensor, smoothing: float, weights: tf.Tensor = 1.0) -> tf.Tensor:
        """For each image."""
        targets = tf.one_hot(labels, len(self.classes))
        return weights * tf.keras.losses.categorical_crossentropy(targets, logits, True, smoothing)

    def scores(self, answers: Arrays, counts: Counts, weighs: bool) -> dict[str, float]:
        """Of the validation split. The Estimator's own loss is a mean over batches, which overweighs a short one."""
        right = answers["logits"].argmax(1) == answers["labels"]
        balance = [1 / counts[self.classes[label]] for label in answers["labels"]]
        return {
            "val_loss": float(np.average(answers["losses"], weights=balance if weighs else None)),
            "val_accuracy": float(right.mean()),
            "val_balanced_accuracy": float(np.average(right, weights=balance)),
        }

    def doubts(self, labels: tf.Tensor, logits: tf.Tensor, data: Summary) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For each image: the probability of its label, that of the strongest rival, and the rival's class."""
        probabilities, targets = tf.nn.softmax(logits), tf.one_hot(labels, len(self.classes))
        others = probabilities * (1 - targets)
        return tf.reduce_sum(probabilities * targets, 1), tf.reduce_max(others, 1), tf.argmax(others, 1)

    def alternative(self, classes: tuple[str, ...], rival: int) -> Label:
        """What an image of these classes would be labelled if the rival were right."""
        return self.classes[rival]

    def probabilities(self, logits: tf.Tensor, card: Card) -> tf.Tensor:
        """Calibrated."""
        return tf.identity(tf.nn.softmax(logits / card.temperature), "probabilities")

    def confidence(self, probabilities: tf.Tensor, outputs: Tensors) -> tf.Tensor:
        """The probability that the decision rule's answer is right."""
        return tf.reduce_sum(probabilities * tf.one_hot(outputs["label"], len(self.classes)), 1)

    def named(self, leader: tf.Tensor, outputs: Tensors) -> Tensors:
        """The SavedModel's answer, from the decision rule's."""
        return {"label": tf.gather(self.classes, leader)}

    def heat(self, layers: Layers, x: tf.Tensor, logits: tf.Tensor, leader: tf.Tensor, card: Card) -> tf.Tensor:
        """A grid for each image. `x` is what the frozen layers gave."""
        lead = tf.gather(logits, leader, batch_dims=1) - tf.reduce_mean(logits, 1)
        return catalogue.find(card.network).heat(layers, lead, card.image["height"], card.image["width"])

    def more_outputs(self, logits: tf.Tensor, heat: tf.Tensor | None, card: Card) -> Tensors:
        return {}

    def outcome(self, history: History) -> str:
        """What a finished training has to say."""
        best, metric = history.best, history.metric.replace("_", " ")
        if found := history.cross_validation:
            return (
                f"Cross-validated {metric}: {found.score:.1%} ({found.bounds[0]:.1%} to {found.bounds[1]:.1%}) on "
                f"{found.images:,} images in {found.folds} folds, with {best.epoch} epochs"
            )
        return f"Kept epoch {best.epoch} of {len(history.epochs)}: validation {metric} {best.score(history.metric):.1%}"


class SeveralLabels(OneLabel):
    """An image's labels are a 0 or a 1 for each class, and each class is a question of its own."""

    doubting_epochs = 16
    # With a query for each class of each fold, it would take many times as long as the training.
    cross_validates = False

    def metric(self, wanted: Metric | str, counts: Counts) -> Metric:
        if wanted not in ("auto", "mean_average_precision"):
            raise InputError(f"train.metric is {wanted}, and these images have several labels. Set it to auto.")
        return "mean_average_precision"

    def can_learn(self, record: tf.Tensor) -> tf.Tensor:
        return tf.constant(True)

    def encode(self, records: tf.Tensor) -> tf.Tensor:
        names = tf.strings.split(records, SEPARATOR).to_tensor()
        return tf.cast(tf.reduce_any(tf.equal(names[:, :, None], self.classes), 1), tf.float32)

    def read(self, transformed: Tensors, counts: Counts) -> tuple[tf.Tensor, tf.Tensor]:
        ids = tf.ensure_shape(tf.sparse.to_dense(transformed["class_ids"], -1), [None, None])
        labels, sizes = tf.reduce_sum(tf.one_hot(ids, len(self.classes)), 1), [counts[n] for n in self.classes]
        return labels, labels * np.divide(np.mean(sizes), sizes, dtype=np.float32) + 1 - labels

    def losses(self, labels: tf.Tensor, logits: tf.Tensor, smoothing: float, weights: tf.Tensor = 1.0) -> tf.Tensor:
        targets = (1 - smoothing) * labels + smoothing / len(self.classes)
        return tf.reduce_sum(weights * tf.nn.sigmoid_cross_entropy_with_logits(targets, logits), 1)

    def scores(self, answers: Arrays, counts: Counts, weighs: bool) -> dict[str, float]:
        # Imported late: it takes half a second.
        from sklearn.metrics import average_precision_score

        logits, truth = answers["logits"], answers["labels"] > 0
        columns = [(has, scores) for has, scores in zip(truth.T, logits.T, strict=True) if has.any()]
        return {
            "val_loss": float(answers["losses"].mean()),
            "val_accuracy": float(((logits > 0) == truth).all(1).mean()),
            "val_mean_average_precision": float(np.mean([average_precision_score(*pair) for pair in columns])),
        }

    def doubts(self, labels: tf.Tensor, logits: tf.Tensor, data: Summary) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The rival is the opposite answer for the one class that the model disputes most.

        A rare class is doubted on its own images, and hardly suspected where its label was forgotten. Taking away half
        of its prior odds finds both kinds of mistake alike.
        """
        sizes = np.array([data.counts["train"][name] for name in self.classes], np.float32)
        disputed = tf.abs(labels - tf.sigmoid(logits - np.log(sizes / (data.sizes["train"] - sizes + 1)) / 2))
        return 1 - tf.reduce_max(disputed, 1), tf.reduce_max(disputed, 1), tf.argmax(disputed, 1)

    def alternative(self, classes: tuple[str, ...], rival: int) -> Label:
        return tuple(sorted({*classes} ^ {self.classes[rival]}))

    def probabilities(self, logits: tf.Tensor, card: Card) -> tf.Tensor:
        slopes, shifts = np.array([card.scaling[name] for name in self.classes], np.float32).T
        return tf.identity(tf.sigmoid(logits * slopes + shifts), "probabilities")

    def confidence(self, probabilities: tf.Tensor, outputs: Tensors) -> tf.Tensor:
        return tf.reduce_prod(tf.where(outputs["labels"], probabilities, 1 - probabilities), 1)

    def named(self, leader: tf.Tensor, outputs: Tensors) -> Tensors:
        labels = tf.where(outputs["labels"], tf.constant(self.classes), "")
        return {"label": tf.gather(labels, leader, batch_dims=1), "labels": labels}


class GoodOnly(OneLabel):
    """The network's one output is an image's distance from the good images."""

    cross_validates = has_loss = False

    def metric(self, wanted: Metric | str, counts: Counts) -> Metric:
        return "balanced_accuracy"

    def alternative(self, classes: tuple[str, ...], rival: int) -> Label:
        return ANOMALY

    def probabilities(self, logits: tf.Tensor, card: Card) -> tf.Tensor:
        """With no defects to learn from, they can only say how far the score is from the threshold."""
        assert card.alarm
        odds = tf.math.log(logits / card.alarm.threshold) / card.alarm.softness
        return tf.identity(tf.sigmoid(tf.concat([-odds, odds], 1)), "probabilities")

    def heat(self, layers: Layers, x: tf.Tensor, logits: tf.Tensor, leader: tf.Tensor, card: Card) -> tf.Tensor:
        """From 0 to 1. Only a place that is past the threshold reaches 1, so a good image stays cool."""
        assert card.alarm
        heat = tf.nn.relu(layers.taps[DISTANCES] / card.alarm.threshold - _WARM) / (1 - _WARM)
        grid = catalogue.find(card.network).grid(x, card.image["height"], card.image["width"])
        return tf.reshape(heat / tf.maximum(tf.reduce_max(heat, 1, keepdims=True), 1), [-1, *grid])

    def more_outputs(self, logits: tf.Tensor, heat: tf.Tensor | None, card: Card) -> Tensors:
        assert card.alarm
        return {"anomaly_score": logits[:, 0] / card.alarm.threshold} | ({} if heat is None else {"heat": heat})

    def outcome(self, history: History) -> str:
        return "Kept a bank of the good images' patches"


def of(classes: Sequence[str], task: Task) -> OneLabel:
    """`classes` are in the order of the model's outputs."""
    return {Task.ONE_LABEL: OneLabel, Task.SEVERAL_LABELS: SeveralLabels, Task.GOOD_ONLY: GoodOnly}[task](classes)
