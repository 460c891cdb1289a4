"""One image's features as bytes. They have already been rounded, in the graph, so packing them loses nothing more."""

import math
from dataclasses import dataclass

import numpy as np

# Of a channel, in six bits: the steps from its lowest value to its highest, and the least that a step may be.
STEPS, LEAST_STEP = 63, 1e-6
# Along the first axis.
Rows = np.ndarray | slice


@dataclass(frozen=True)
class Float16:
    shape: tuple[int, ...]
    # Of what is unpacked.
    dtype = "float16"

    @property
    def size(self) -> int:
        return 2 * math.prod(self.shape)

    def pack(self, features: np.ndarray) -> bytes:
        return features.astype(np.float16).tobytes()

    def unpack(self, content: bytes, rows: Rows = slice(None), out: np.ndarray | None = None) -> np.ndarray:
        features = np.frombuffer(content, np.float16, self.size // 2).reshape(self.shape)[rows]
        if out is not None:
            out[:] = features
        return features


class SixBits(Float16):
    """For tokens by channels. Each channel's lowest value and its step, and then four values in every three bytes.

    The last quarter of a token's values is in the lowest two bits of the other three, so that NumPy unpacks it quickly.
    """

    dtype = "float32"

    @property
    def size(self) -> int:
        return 8 * self.shape[1] + math.prod(self.shape) * 3 // 4

    def pack(self, features: np.ndarray) -> bytes:
        lowest = features.min(0)
        step = np.maximum((features.max(0) - lowest) / STEPS, LEAST_STEP)
        *first, last = np.split(np.rint((features - lowest) / step).astype(np.uint8), 4, 1)
        planes = [values << 2 | last >> shift & 3 for values, shift in zip(first, (4, 2, 0), strict=True)]
        return np.array([lowest, step], np.float32).tobytes() + np.array(planes).tobytes()

    def unpack(self, content: bytes, rows: Rows = slice(None), out: np.ndarray | None = None) -> np.ndarray:
        tokens, channels = self.shape
        lowest, step = (scales := np.frombuffer(content, np.float32, 2 * channels)).reshape(2, -1)
        planes = np.frombuffer(content, np.uint8, self.size - scales.nbytes, scales.nbytes)
        planes = planes.reshape(3, tokens, -1)[:, rows]
        low = planes & 3
        values = np.concatenate([*(planes // 4), low[0] * 16 + low[1] * 4 + low[2]], 1, out, casting="unsafe")
        values = values.astype(np.float32, copy=False)
        values *= step
        values += lowest
        return values


def of(shape: tuple[int, ...], bits: int) -> Float16:
    return {16: Float16, 6: SixBits}[bits](shape)
