"""Find shots of one object that are no copies: another exposure, a slight shift, the next frame of a clip.

Two images of one label look alike if, once they are lined up, each is much nearer to the other than to the crowd of
that label. So a class whose images are all alike, as from a fixed camera, has none.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.cluster.hierarchy import DisjointSet

from sightmill.artifacts import Label
from sightmill.data.audit.duplicates import MOST_COPIES
from sightmill.data.audit.thumbnails import LUMA_CHROMA, SIDE, Thumbnails
from sightmill.data.splits.ties import connected

# A smaller class has no crowd to stand out from.
_LEAST_IMAGES = 6
# An image is lined up with this many of its nearest, and with this many of the crowd.
_NEAREST, _CROWD = 8, 4
# Shares of the distance to the crowd: between signatures, to be lined up at all; and then, to look alike.
_PROMISING, _ALIKE = 0.8, 0.5
# Between lined-up thumbnails, whose length is about 1: the farthest that look alike, and the noise.
_FARTHEST, _NOISE = 0.6, 0.02
# In cells of a thumbnail, each way.
_SHIFT = 2
# The search takes the square of a class's size, so a larger class is searched in parts.
_LARGEST_PART = 12_000
_BUCKETS, _ROWS = 64, 256

_Pair = tuple[float, int, int]


def find(labels: Mapping[str, Label], thumbnails: Thumbnails) -> list[list[str]]:
    """Sets of digests, in sorted order. None holds over a third of its label's images."""
    rows = defaultdict(list)
    for row, digest in enumerate(thumbnails.digests):
        rows[labels[digest]].append(row)
    found = []
    for members in rows.values():
        if len(members) >= _LEAST_IMAGES:
            pairs = [pair for part in _parts(np.array(members), thumbnails) for pair in _pairs(part, thumbnails)]
            found += _chains(pairs, len(members))
    return sorted([thumbnails.digests[row] for row in chain] for chain in found)


def _parts(rows: np.ndarray, thumbnails: Thumbnails) -> list[np.ndarray]:
    """Halved across the direction in which they vary most, which parts the fewest neighbours."""
    if len(rows) <= _LARGEST_PART:
        return [rows]
    signatures = thumbnails.signatures[rows]
    order = np.argsort(signatures @ np.linalg.eigh(np.cov(signatures.T))[1][:, -1], kind="stable")
    return [part for half in np.array_split(rows[order], 2) for part in _parts(np.sort(half), thumbnails)]


def _pairs(rows: np.ndarray, thumbnails: Thumbnails) -> Iterator[_Pair]:
    """The distance and the rows of each two that look alike."""
    rank = min(MOST_COPIES, len(rows) // 2)
    others, rough = _neighbours(thumbnails.signatures[rows], rank)
    nearest = min(_NEAREST, rank - 1)
    columns = [*range(nearest), *range(max(nearest, rank - _CROWD), rank)]
    promising = np.flatnonzero(rough[:, 0] < _PROMISING * rough[:, -1])
    others = others[promising][:, columns]
    distances = _lined_up(thumbnails.colours[rows], promising, others)
    # An image that stands out with no other has a crowd at no distance, and so is in no pair.
    crowd = np.zeros(len(rows))
    crowd[promising] = distances[:, nearest:].min(axis=1)
    limits = np.minimum(_ALIKE * np.minimum(crowd[promising, None], crowd[others]), _FARTHEST)
    for row, column in np.argwhere(distances + _NOISE < limits):
        yield float(distances[row, column]), int(rows[promising[row]]), int(rows[others[row, column]])


def _neighbours(signatures: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and distances of each one's nearest, in order.

    Sorting every distance would take too long. So they are dealt into buckets, and only each bucket's nearest counts.
    """
    size = len(signatures)
    depth = -(-size // _BUCKETS) if size > 8 * _BUCKETS else 1
    width, squares = -(-size // depth) * depth, np.square(signatures).sum(axis=1, keepdims=True)
    # The product of a query and a key is the square of their distance, less that of the query's length.
    queries, keys = np.hstack([-2 * signatures, np.ones_like(squares)]), np.zeros((width, signatures.shape[1] + 1))
    keys[:size], keys[size:, -1] = np.hstack([signatures, squares]), 1e6
    keys, numbers, distances = keys.T.astype(np.float32), [], []
    for start in range(0, size, _ROWS):
        block = queries[start : start + _ROWS] @ keys
        np.fill_diagonal(block[:, start:], np.inf)
        best = block.reshape(len(block), -1, depth).argmin(axis=2) + np.arange(0, width, depth)
        values = np.take_along_axis(block, best, axis=1)
        order = np.argsort(values, axis=1)[:, :count]
        numbers.append(np.take_along_axis(best, order, axis=1))
        distances.append(np.take_along_axis(values, order, axis=1))
    return np.concatenate(numbers), np.sqrt(np.maximum(np.concatenate(distances) + squares, 0))


def _lined_up(colours: np.ndarray, images: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each of the images to each in its row of `others`: the least distance at any shift and exposure."""
    side = SIDE - 2 * _SHIFT
    luma = (colours.reshape(-1, 3) @ LUMA_CHROMA[0]).reshape(-1, SIDE, SIDE)
    luma -= luma.mean(axis=(1, 2), keepdims=True)
    middles = luma[:, _SHIFT:-_SHIFT, _SHIFT:-_SHIFT].reshape(len(luma), -1)
    middles = middles - middles.mean(axis=1, keepdims=True)
    # As in a signature, a constant keeps the noise in a blank frame from being stretched into a pattern.
    middles /= np.sqrt(np.square(middles).sum(axis=1, keepdims=True) + side * side)
    result = np.empty(others.shape, np.float32)
    for start in range(0, len(images), _ROWS):
        batch = slice(start, start + _ROWS)
        windows = sliding_window_view(luma[images[batch]], (1, side, side))
        windows = windows.reshape(len(windows), -1, side * side)
        means = windows @ np.full(side * side, 1 / side, np.float32)
        lengths = np.sqrt(np.maximum(np.einsum("nsp,nsp->ns", windows, windows) - means * means, 0) + side * side)
        cosines = windows @ middles[others[batch]].transpose(0, 2, 1) / lengths[:, :, None]
        result[batch] = np.sqrt(np.maximum(2 - 2 * _peak(cosines.transpose(0, 2, 1)), 0))
    return result


def _peak(values: np.ndarray) -> np.ndarray:
    """The highest along the last axis, which is a square of shifts. A parabola finds it between two cells too."""
    count, best = 2 * _SHIFT + 1, values.argmax(axis=-1, keepdims=True)
    peak = top = np.take_along_axis(values, best, axis=-1)
    for step, place in ((1, best % count), (count, best // count)):
        inside = step * ((place > 0) & (place < count - 1))
        before, after = (np.take_along_axis(values, best + side * inside, axis=-1) for side in (-1, 1))
        peak = peak + np.square(before - after) / (8 * np.maximum(2 * top - before - after, 1e-6))
    return peak[..., 0]


def _chains(pairs: list[_Pair], images: int) -> list[list[int]]:
    """A chain that is too long for a class of so many images is a scene that changes slowly, and is cut into pieces."""
    longest, piece = max(min(MOST_COPIES, images // 3), images // 20), min(MOST_COPIES, images // 10)
    chains = connected((a, b) for _, a, b in pairs)
    pieces = DisjointSet(row for chain in chains if len(chain) > longest for row in chain)
    for _, a, b in sorted(pair for pair in pairs if pair[1] in pieces):
        if pieces.subset_size(a) + pieces.subset_size(b) <= piece:
            pieces.merge(a, b)
    return [chain for chain in (*chains, *map(sorted, pieces.subsets())) if 1 < len(chain) <= longest]
