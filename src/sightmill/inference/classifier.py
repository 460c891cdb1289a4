"""Answer with an exported model. Evaluation, `predict`, `serve` and the MLflow model all use this.

The MLflow model and every exported folder carry a copy of this file, so it imports nothing from Sightmill.
"""

import io
import json
import runpy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

_BATCH_PIXELS = 16 * 224 * 224
_cores = runpy.run_path(str(Path(__file__).with_name("cores.py")))


class Scores(NamedTuple):
    """What the model makes of one image."""

    probabilities: np.ndarray
    # How like the training images it is. A model from an earlier release cannot tell.
    familiarity: float | None = None
    # From a model of good images alone: above 1 it is an anomaly, and a grid from 0 to 1 of where it differs.
    anomaly_score: float | None = None
    heat: np.ndarray | None = None


class OneLabel:
    """The decision rule that answers the likeliest class, unless another has reached a threshold of its own."""

    def __init__(self, classes: Sequence[str], thresholds: Mapping[str, float]) -> None:
        self.classes = classes
        self.least = np.array([thresholds.get(name, 2) for name in classes], np.float32)

    def leader(self, probabilities: Any, library: Any = np) -> Any:
        """The index of the first class to name, for each row. An export runs this with TensorFlow as `library`."""
        return library.argmax(library.where(probabilities >= self.least, probabilities + 1, probabilities), -1)

    def outputs(self, probabilities: Any, library: Any) -> dict[str, Any]:
        """What a model's own file gives as its answer."""
        return {"label": library.cast(self.leader(probabilities, library), "int32")}

    def answer(self, probabilities: np.ndarray) -> tuple[str | tuple[str, ...], float]:
        """What the image would be labelled, and the probability that that is right."""
        return self.classes[index := self.leader(probabilities)], float(probabilities[index])

    def describe(self, probabilities: np.ndarray) -> dict[str, Any]:
        return dict(zip(("label", "confidence"), self.answer(probabilities), strict=True))

    def ranked(self, probabilities: np.ndarray) -> list[tuple[str, float]]:
        """The answer, and then the other classes from the likeliest down."""
        order = np.lexsort([-probabilities, probabilities < self.least])
        return [(self.classes[index], float(probabilities[index])) for index in order]


class SeveralLabels(OneLabel):
    """The decision rule that answers every class that has reached its threshold."""

    def outputs(self, probabilities: Any, library: Any) -> dict[str, Any]:
        """Whether each class is in the answer. There is no index, since none could stand for no label."""
        return {"labels": probabilities >= self.least}

    def answer(self, probabilities: np.ndarray) -> tuple[tuple[str, ...], float]:
        given = self.outputs(probabilities, np)["labels"]
        names = sorted(name for name, is_given in zip(self.classes, given, strict=True) if is_given)
        return tuple(names), float(np.where(given, probabilities, 1 - probabilities).prod())

    def describe(self, probabilities: np.ndarray) -> dict[str, Any]:
        labels, confidence = self.answer(probabilities)
        first = self.classes[self.leader(probabilities)] if labels else ""
        return {"label": first, "labels": list(labels), "confidence": confidence}


def rule_of(card: Mapping[str, Any]) -> OneLabel:
    # Cards up to format 3 say only whether there are several labels.
    task = card.get("task") or ("several labels" if card.get("multi_label") else "one label")
    return (SeveralLabels if task == "several labels" else OneLabel)(card["classes"], card["thresholds"])


def label_in(prediction: Mapping[str, Any]) -> str | tuple[str, ...]:
    """The whole answer, from what `describe` made of it."""
    return tuple(prediction["labels"]) if "labels" in prediction else prediction["label"]


def is_familiar(familiarity: float | None, least: float | None) -> bool | None:
    return None if familiarity is None or least is None else familiarity >= least


def needs_review(confidence: float, familiar: bool | None, least: float | None) -> bool | None:
    """None from a model that promises no share of mistakes."""
    return None if least is None else bool(confidence < least or familiar is False)


def by_image(outputs: Mapping[str, Any]) -> list[Scores]:
    """From a model's outputs for a batch."""
    rows = np.asarray(outputs["probabilities"])
    familiarity, scores, heat = (np.asarray(outputs.get(name, [None] * len(rows))) for name in Scores._fields[1:])
    return list(map(Scores, rows, familiarity.tolist(), scores.tolist(), heat))


class Classifier:
    def __init__(self, export: Path | str) -> None:
        export = Path(export)
        card = json.loads((export / "card.json").read_bytes())
        self.classes: list[str] = card["classes"]
        self.image, self.rule = card["image"], rule_of(card)
        self._familiar_from: float | None = card.get("familiar_from")
        self._review_below: float | None = card.get("review_below")
        self.height, self.width = self.image["height"], self.image["width"]
        self._batch_size = max(1, min(256, _BATCH_PIXELS // (self.height * self.width)))
        # The model's own copy, so that it reads images as it did in training whatever is installed now.
        self._normalising = runpy.run_path(str(export / "normalise.py"))
        # For a server, which runs it in other processes, and may outlast the folder.
        self.normalise_code = (export / "normalise.py").read_text("utf-8")
        self._score = (_converted if (export / "runtime.py").is_file() else _saved_model)(export)

    def answers(self, images: Iterable[Path | str | bytes]) -> Iterator[Scores | str]:
        """For each image in turn, what `describe` takes, or the reason that it cannot be read."""
        remaining = iter(images)
        with ThreadPoolExecutor(_cores["usable"]()) as pool:
            ahead: deque[Future[bytes | str]] = deque()
            while True:
                # One batch is decoded while the one before it is scored.
                ahead += (pool.submit(self.normalise, x) for x in islice(remaining, 2 * self._batch_size - len(ahead)))
                batch = [ahead.popleft().result() for _ in range(min(self._batch_size, len(ahead)))]
                if not batch:
                    return
                rows = iter(self.score([png for png in batch if isinstance(png, bytes)]))
                yield from (next(rows) if isinstance(png, bytes) else png for png in batch)

    def describe(self, scores: Scores, top: int | None = None, heat: bool = False) -> dict[str, Any]:
        """`top` adds a list of that many classes, the answer first. `heat` adds that grid, if the model gives one."""
        probabilities, familiarity = scores[:2]
        answer: dict[str, Any] = self.rule.describe(probabilities) | {
            **({} if scores.anomaly_score is None else {"anomaly_score": scores.anomaly_score}),
            "probabilities": dict(sorted(zip(self.classes, probabilities.tolist(), strict=True))),
            "familiar": is_familiar(familiarity, self._familiar_from),
        }
        if (review := needs_review(answer["confidence"], answer["familiar"], self._review_below)) is not None:
            answer["review"] = review
        if top:
            leading = self.rule.ranked(probabilities)[:top]
            answer["top"] = [{"label": name, "confidence": probability} for name, probability in leading]
        if heat and scores.heat is not None:
            answer["heat"] = scores.heat.astype(float).round(2).tolist()
        return answer

    def normalise(self, image: Path | str | bytes) -> bytes | str:
        """What `score` takes, or the reason that the image cannot be read."""
        source = image if isinstance(image, bytes) else Path(image)
        try:
            return self._normalising["normalise"](source, **self.image, compress=False)
        except self._normalising["UnreadableImage"] as error:
            return str(error)

    def score(self, pngs: list[bytes]) -> list[Scores]:
        return self._score(pngs) if pngs else []


def _saved_model(export: Path) -> Callable[[list[bytes]], list[Scores]]:
    import tensorflow as tf

    _cores["limit_tensorflow"]()
    model = tf.saved_model.load(str(export / "servo"))
    # Called directly, an Estimator's signature first prints every image into an error that it then discards.
    call = tf.function(
        lambda pngs: model.signatures["serving_default"](image=pngs),
        input_signature=[tf.TensorSpec([None], tf.string)],
        autograph=False,
    )
    return lambda pngs: by_image(call(pngs))


def _converted(export: Path) -> Callable[[list[bytes]], list[Scores]]:
    runtime = runpy.run_path(str(export / "runtime.py"))["Runtime"](export)
    return lambda pngs: [by_image(runtime.run(np.array(Image.open(io.BytesIO(png)))))[0] for png in pngs]
