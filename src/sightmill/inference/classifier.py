"""Answer with an exported model. Evaluation, `predict`, `serve` and the MLflow model all use this.

The MLflow model and every exported folder carry a copy of this file, so it imports nothing from Sightmill.
"""

import io
import json
import os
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


class Scores(NamedTuple):
    """What the model makes of one image."""

    probabilities: np.ndarray
    # How like the training images it is. A model from an earlier release cannot tell.
    familiarity: float | None = None


def choose(probabilities: Any, classes: Sequence[str], thresholds: Mapping[str, float], library: Any = np) -> Any:
    """The index of the class to answer, for each row. An export runs this same rule with TensorFlow as `library`."""
    least = np.array([thresholds.get(name, 2) for name in classes], np.float32)
    return library.argmax(library.where(probabilities >= least, probabilities + 1, probabilities), -1)


def ranked(
    probabilities: np.ndarray, classes: Sequence[str], thresholds: Mapping[str, float]
) -> list[tuple[str, float]]:
    """The answer, and then the other classes from the likeliest down."""
    chosen = choose(probabilities, classes, thresholds)
    order = sorted(range(len(classes)), key=lambda index: (index != chosen, -probabilities[index]))
    return [(classes[index], float(probabilities[index])) for index in order]


def is_familiar(familiarity: float | None, least: float | None) -> bool | None:
    return None if familiarity is None or least is None else familiarity >= least


def by_image(outputs: Mapping[str, Any]) -> list[Scores]:
    """From a model's outputs for a batch."""
    rows = np.asarray(outputs["probabilities"])
    familiarity = np.asarray(outputs.get("familiarity", [None] * len(rows))).tolist()
    return list(map(Scores, rows, familiarity))


class Classifier:
    def __init__(self, export: Path | str) -> None:
        export = Path(export)
        card = json.loads((export / "card.json").read_bytes())
        self.classes: list[str] = card["classes"]
        self._image, self._thresholds = card["image"], card["thresholds"]
        self._familiar_from: float | None = card.get("familiar_from")
        self.height, self.width = self._image["height"], self._image["width"]
        self._batch_size = max(1, min(256, _BATCH_PIXELS // (self.height * self.width)))
        # The model's own copy, so that it reads images as it did in training whatever is installed now.
        self._normalising = runpy.run_path(str(export / "normalise.py"))
        self._score = (_converted if (export / "runtime.py").is_file() else _saved_model)(export)

    def answers(self, images: Iterable[Path | str | bytes]) -> Iterator[Scores | str]:
        """For each image in turn, what `describe` takes, or the reason that it cannot be read."""
        remaining = iter(images)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            ahead: deque[Future[bytes | str]] = deque()
            while True:
                # One batch is decoded while the one before it is scored.
                ahead += (pool.submit(self.normalise, x) for x in islice(remaining, 2 * self._batch_size - len(ahead)))
                batch = [ahead.popleft().result() for _ in range(min(self._batch_size, len(ahead)))]
                if not batch:
                    return
                rows = iter(self.score([png for png in batch if isinstance(png, bytes)]))
                yield from (next(rows) if isinstance(png, bytes) else png for png in batch)

    def describe(self, scores: Scores, top: int | None = None) -> dict[str, Any]:
        """`top` adds a list of that many classes: the answer, and then the likeliest others."""
        probabilities, familiarity = scores
        chosen = choose(probabilities, self.classes, self._thresholds)
        answer = {
            "label": self.classes[chosen],
            "confidence": float(probabilities[chosen]),
            "probabilities": dict(sorted(zip(self.classes, probabilities.tolist(), strict=True))),
            "familiar": is_familiar(familiarity, self._familiar_from),
        }
        if top:
            leading = ranked(probabilities, self.classes, self._thresholds)[:top]
            answer["top"] = [{"label": name, "confidence": probability} for name, probability in leading]
        return answer

    def normalise(self, image: Path | str | bytes) -> bytes | str:
        """What `score` takes, or the reason that the image cannot be read."""
        source = image if isinstance(image, bytes) else Path(image)
        try:
            return self._normalising["normalise"](source, **self._image, compress=False)
        except self._normalising["UnreadableImage"] as error:
            return str(error)

    def score(self, pngs: list[bytes]) -> list[Scores]:
        return self._score(pngs) if pngs else []


def _saved_model(export: Path) -> Callable[[list[bytes]], list[Scores]]:
    import tensorflow as tf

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
