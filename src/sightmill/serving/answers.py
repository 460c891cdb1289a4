"""From a request's images to its answers, within the memory that all requests share."""

import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sightmill.artifacts import Said
from sightmill.inference.classifier import Classifier, Scores, label_in
from sightmill.serving import decoding_cost
from sightmill.serving.memory import Budget
from sightmill.serving.refusals import Refusal

MOST_IMAGES = 1000
# For one image, and for all together. A progressive JPEG of 200 megapixels just fits.
DECODING_BYTES = 640_000_000
# Small, since other requests wait while a batch is scored.
_BATCH_PIXELS = 4 * 224 * 224
# About what DINOv2-small takes for such a batch.
_SCORING_BYTES = 100_000_000
_LONGEST_NAME = 255


@dataclass(frozen=True)
class Upload:
    # What an error calls it.
    title: str
    file: bytes


@dataclass(frozen=True)
class Question:
    images: Sequence[Upload]
    min_confidence: float | None = None
    top: int | None = None


def title(position: int, name: str | None) -> str:
    return f"Image {position}" if name is None else f"Image {position} ({name[:_LONGEST_NAME]})"


def require_few(count: int) -> None:
    if count > MOST_IMAGES:
        raise Refusal(f"A request may hold {MOST_IMAGES:,} images at most.")


class Answerer:
    """One for a server. Requests take turns on it a batch at a time, so a long one does not hold up a short one."""

    def __init__(self, decoding_bytes: int = DECODING_BYTES) -> None:
        self.budget = Budget(decoding_bytes)
        self._decoders = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        self._scorer = ThreadPoolExecutor(1)

    def answer(
        self, classifier: Classifier, question: Question, gone: threading.Event
    ) -> Iterator[tuple[dict[str, Any], Said]]:
        """Each as it is sent, and as it is recorded.

        It ends early once `gone` is set. Every image's header is checked before any image is decoded.
        """
        require_few(len(question.images))
        waiting = iter([(image, self._cost(classifier, image)) for image in question.images])
        size = max(1, min(256, _BATCH_PIXELS // (classifier.height * classifier.width)))
        ahead: deque[Future[bytes]] = deque()
        try:
            while not gone.is_set():
                # One batch is decoded while the one before it is scored.
                for image, cost in islice(waiting, 2 * size - len(ahead)):
                    ahead.append(self._decoders.submit(self._decode, classifier, image, cost))
                if not (batch := [ahead.popleft().result() for _ in range(min(size, len(ahead)))]):
                    return
                for scores in self._scorer.submit(self._score, classifier, batch).result():
                    row, least = classifier.describe(scores, question.top), question.min_confidence
                    said = Said(label_in(row), row["confidence"], scores.familiarity, row["familiar"])
                    yield row if least is None else row | {"review": row["confidence"] < least}, said
        finally:
            for future in ahead:
                future.cancel()

    def _cost(self, classifier: Classifier, image: Upload) -> int:
        cost = decoding_cost.estimate(image.file, max(classifier.height, classifier.width), self.budget)
        if cost.bytes > self.budget.total:
            raise Refusal(
                f"{image.title} cannot be read: its {cost.width}x{cost.height} pixels would take about "
                f"{cost.bytes / 1e6:,.0f} MB to decode, and the limit is {self.budget.total / 1e6:,.0f} MB. "
                "Send a smaller copy, or a JPEG that is not progressive."
            )
        return cost.bytes

    def _score(self, classifier: Classifier, batch: list[bytes]) -> list[Scores]:
        with self.budget.using(_SCORING_BYTES, keep=True):
            return classifier.score(batch)

    def _decode(self, classifier: Classifier, image: Upload, cost: int) -> bytes:
        with self.budget.using(cost):
            pixels = classifier.normalise(image.file)
        if isinstance(pixels, str):
            raise Refusal(f"{image.title} cannot be read: {pixels}.")
        return pixels
