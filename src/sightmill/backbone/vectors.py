"""One vector an image, from a pretrained network as it was published, for telling which images are alike."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sightmill.backbone.cache import FeatureCache
from sightmill.backbone.features import Frozen, NetworkBackbone


class Vectors:
    def __init__(self, frozen: Frozen, caches: Path) -> None:
        self._backbone = NetworkBackbone(frozen, caches)
        self._cache = FeatureCache(caches / "vectors" / self._backbone.info.key, self._backbone.info.shape[1:])

    def recall(self, digest: str) -> np.ndarray | None:
        return self._cache.checked(digest)

    def make(self, pngs: Mapping[str, bytes], keep: bool) -> dict[str, np.ndarray]:
        """Both are by the file's hash. With `keep`, all of the features are cached too, which spares a run the work."""
        keep = keep and self._backbone.cache.has_room(len(pngs))
        # The first token stands for the whole image.
        features = self._backbone.features(pngs.values(), keep=keep)
        found = {digest: x[0].astype(np.float16) for digest, x in zip(pngs, features, strict=True)}
        for digest, vector in found.items() if self._cache.has_room(len(found)) else ():
            self._cache.write(digest, vector)
        return found
