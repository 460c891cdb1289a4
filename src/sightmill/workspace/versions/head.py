"""Score images with only an export's trained layers, on the cached outputs of its frozen ones."""

import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from sightmill.artifacts import FEATURES, HEAD_MODEL, SAVED_MODEL, Backbone, Card
from sightmill.artifacts.records import key_of
from sightmill.backbone.cache import FeatureCache
from sightmill.core import progress
from sightmill.core.params.schema import ImageParams
from sightmill.data.pixels import PixelCache
from sightmill.inference.classifier import Scores, by_image

_BATCH = 8
# This many images also go through the whole export, and no probability may differ by more than the tolerance.
_CHECKED, _TOLERANCE = 4, 1e-3


class HeadScorer:
    def __init__(self, export: Path, card: Card, backbone: Backbone, caches: Path) -> None:
        self._export, self._suffix = export, backbone.suffix
        self._features = FeatureCache(caches / "features" / backbone.key, backbone.shape)
        self._pixels = PixelCache(caches / "pixels", ImageParams(**card.image), export / "normalise.py")

    def score(self, digests: Sequence[str], check: bool, rough: bool) -> dict[str, Scores]:
        """By digest. It leaves out the images whose features it neither has nor can keep."""
        names = {d: key_of(path.read_bytes()) for d in digests if (path := self._pixels.path(d)).is_file()}
        if rough and self._suffix:
            names |= {
                d: name + self._suffix for d, name in names.items() if self._features.has_intact(name + self._suffix)
            }
        missing = [digest for digest, name in names.items() if not self._features.has_intact(name)]
        if self._features.has_room(len(missing)):
            self._add(missing, names)
        ready = [digest for digest, name in names.items() if self._features.has(name)]
        found: dict[str, Scores] = {}
        for batch in _batches(ready, "Scoring"):
            rows = self._head(self._features.read([names[digest] for digest in batch]))
            found |= dict(zip(batch, by_image(rows), strict=True))
        # Those that the model is least sure of show a difference soonest.
        sample = sorted(found, key=lambda digest: found[digest].probabilities.max())[: _CHECKED if check else 0]
        if sample and not np.allclose(
            self._run(sample)["probabilities"], [found[d].probabilities for d in sample], 0, _TOLERANCE
        ):
            progress.note("The cached features do not give the export's answers, so they are discarded")
            shutil.rmtree(self._features.folder)
            return {}
        return found

    def _add(self, digests: list[str], names: dict[str, str]) -> None:
        if digests:
            progress.note(f"Frozen layers: {len(digests):,} images to run")
        for batch in _batches(digests, "Frozen layers"):
            for digest, features in zip(batch, self._run(batch)[FEATURES].numpy(), strict=True):
                self._features.write(names[digest], features)

    def _run(self, digests: list[str]) -> dict[str, Any]:
        return self._whole(tf.constant([self._pixels.path(digest).read_bytes() for digest in digests]))

    @cached_property
    def _whole(self) -> Any:
        self._whole_model = tf.saved_model.load(str(self._export / SAVED_MODEL))
        return self._whole_model.prune("image:0", {name: f"{name}:0" for name in (FEATURES, "probabilities")})

    @cached_property
    def _head(self) -> Any:
        model = tf.saved_model.load(str(self._export / HEAD_MODEL))
        return tf.function(
            lambda features: model.signatures["serving_default"](features=features),
            input_signature=[tf.TensorSpec([None, *self._features.shape], tf.float16)],
            autograph=False,
        )


def _batches(digests: list[str], activity: str) -> Iterator[list[str]]:
    meter = progress.Meter(activity, len(digests))
    for start in range(0, len(digests), _BATCH):
        yield digests[start : start + _BATCH]
        meter.update(min(len(digests), start + _BATCH))
