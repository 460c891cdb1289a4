"""What images are compared by: a thumbnail of each, which is cached, and its signature."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.fft import dct

from sightmill.core import storage
from sightmill.data.arrays import cached
from sightmill.data.pixels import PixelCache, for_each

SIDE = 16
# JPEG keeps little of the colour, so it counts for half.
LUMA_CHROMA = np.array([[0.299, 0.587, 0.114], [-0.084, -0.166, 0.25], [0.25, -0.209, -0.041]], np.float32)
_COSINES = dct(np.eye(SIDE), norm="ortho", axis=0)
# From a thumbnail's values to its lowest frequencies: 5 by 5 of luma without the mean, and 2 by 2 of each chroma.
_WAVES = np.concatenate(
    [
        np.einsum("iy,jx,c->ijyxc", _COSINES[:count], _COSINES[:count], plane).reshape(count * count, -1) / SIDE
        for count, plane in zip((5, 2, 2), LUMA_CHROMA, strict=True)
    ],
    dtype=np.float32,
)[1:]
_BATCH = 2048


class Thumbnails:
    def __init__(self, digests: Iterable[str], pixels: PixelCache) -> None:
        def make(missing: list[str]) -> Iterator[np.ndarray]:
            return for_each(shrunk, list(map(pixels.path, missing)), "Comparing images", pixels.cluster)

        self.digests, self.pixels = sorted(digests), pixels
        # A row for each of the digests.
        file = pixels.folder / f"signatures-{storage.code_digest(Path(__file__))}.npz"
        self.colours = np.array(cached(file, self.digests, make), np.uint8).reshape(-1, SIDE, SIDE, 3)
        batches = np.array_split(self.colours, 1 + len(self.colours) // _BATCH)
        self.signatures = np.concatenate([signatures_of(batch) for batch in batches])


def shrunk(png: Path | bytes, height: int = SIDE, width: int = SIDE) -> np.ndarray:
    with Image.open(io.BytesIO(png) if isinstance(png, bytes) else png, formats=["PNG"]) as image:
        return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))


def signatures_of(colours: np.ndarray) -> np.ndarray:
    """The lowest spatial frequencies, which resizing and compression leave alone, without brightness and contrast."""
    values = colours.reshape(-1, _WAVES.shape[1]).astype(np.float32) @ _WAVES.T
    # The constant keeps the noise in a blank frame from being stretched into a pattern.
    return values / (np.linalg.norm(values, axis=1, keepdims=True) + 2)
