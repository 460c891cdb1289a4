"""Find resized and recompressed copies among the normalised images.

A perceptual hash would call all photos from a fixed camera duplicates. So two images count as copies only
if they are close, are much closer to each other than to the crowd around them, and differ in no one spot.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from sightmill.artifacts import Label, count_filed, filed_under
from sightmill.data.audit.thumbnails import LUMA_CHROMA, Thumbnails, shrunk, signatures_of
from sightmill.data.pixels import PixelCache
from sightmill.data.splits.ties import connected
from sightmill.inference import cores

# More look-alikes than this, or than half of their class, are one scene and not copies of one image.
MOST_COPIES = 32
# Distances between signatures, whose length is about 1.
_CLOSE = 0.08
_CROWD_RATIO = 4
_ROUNDING = 0.002
# The largest difference in any cell of a coarse grid, in levels of 255. Recompression changes the whole frame a
# little, and a moved or added object changes one spot a lot, so the limit also follows the typical difference.
_SPOT = 30
_SPOT_FLOOR = 4
_SPOT_RATIO = 8
_QUERIES = 4096
# The rough search may be out by this much more than the true distance. A copy is closer than that, so it is seen.
_ROUGHNESS = _CROWD_RATIO - 1


def near_pairs(labels: Mapping[str, Label], thumbnails: Thumbnails) -> list[tuple[str, str]]:
    """The pairs of digests, among the thumbnails', that show one picture."""
    digests, pixels = thumbnails.digests, thumbnails.pixels
    if len(digests) < 3:
        return []
    sizes = count_filed(labels.values())
    most = np.clip([max(sizes[name] for name in filed_under(labels[d])) // 2 for d in digests], 2, MOST_COPIES)
    grid = lru_cache(maxsize=1024)(lambda number: _grid(digests[number], pixels))
    pairs = [(a, b) for a, b in _candidates(thumbnails.signatures, most) if _agree(grid(a), grid(b))]
    # A slowly changing scene makes a chain, in which each frame is like the next.
    scenes = {n for chain in connected(pairs) if len(chain) > most[chain].max() for n in chain}
    return [(digests[a], digests[b]) for a, b in pairs if a not in scenes]


class Distinct:
    """Images of which no two look alike. Unlike `near_pairs`, it also takes a still scene for one picture."""

    def __init__(self, pixels: PixelCache) -> None:
        self._pixels = pixels
        self._members: list[tuple[np.ndarray, np.ndarray]] = []

    def admits(self, digest: str) -> bool:
        """It becomes a member, unless it looks like one."""
        signature, grid = signatures_of(shrunk(self._pixels.path(digest))), _grid(digest, self._pixels)
        if any(np.linalg.norm(signature - other) < _CLOSE and _agree(grid, cells) for other, cells in self._members):
            return False
        self._members.append((signature, grid))
        return True


def _candidates(signatures: np.ndarray, most: np.ndarray) -> list[tuple[int, int]]:
    tree, pairs = KDTree(signatures), set[tuple[int, int]]()
    reach, jobs = _CROWD_RATIO * (_CLOSE + _ROUNDING), cores.usable()
    for start in range(0, len(signatures), _QUERIES):
        # In a crowd an exact search visits every image, so a rough one first picks those that may have a copy.
        batch = signatures[start : start + _QUERIES]
        rough, _ = tree.query(batch, [2, MOST_COPIES + 1], eps=_ROUGHNESS, distance_upper_bound=reach, workers=jobs)
        rows = start + np.flatnonzero(_stands_out(rough[:, 0], rough[:, 1]))
        distances, others = tree.query(signatures[rows], MOST_COPIES + 1, distance_upper_bound=reach, workers=jobs)
        crowd = distances[np.arange(len(rows)), most[rows], None]
        for row, rank in np.argwhere(_stands_out(distances, crowd)):
            a, b = sorted((int(rows[row]), int(others[row, rank])))
            if a != b:
                pairs.add((a, b))
    return sorted(pairs)


def _stands_out(distance: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    return (distance < _CLOSE) & (_CROWD_RATIO * (distance + _ROUNDING) < crowd)


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    difference = np.abs(a - b)
    return difference.max() <= min(_SPOT, _SPOT_FLOOR + _SPOT_RATIO * np.sqrt(np.square(difference).mean()))


def _grid(digest: str, pixels: PixelCache) -> np.ndarray:
    height, width = (min(32, max(8, side // 4)) for side in (pixels.image.height, pixels.image.width))
    return shrunk(pixels.path(digest), height, width) @ LUMA_CHROMA.T
