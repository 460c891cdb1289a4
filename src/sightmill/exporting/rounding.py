"""Round weights to 8 bits, with a scale for each output channel.

Neighbouring pixels are alike, and most activations are positive, so errors in weights add up unless they cancel. Each
kernel and each channel therefore keeps its sum, after SQuant (Guo et al., 2022). That needs no calibration images.
"""

import numpy as np


def worth_storing(total: int) -> int:
    """How many of a model's weights a layer needs for it to pay to store them in 8 bits.

    A small layer saves little, and can cost much: most of a ResNet-50's error is from its first few.
    """
    return max(4096, total // 1000)


def rounded(weights: np.ndarray, outputs: int, inputs: int, least_share: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """`outputs` and `inputs` are the channels' axes. No scale is under `least_share` of the largest."""
    ordered = np.moveaxis(weights, (outputs, inputs), (0, 1))
    kernels = ordered.reshape(*ordered.shape[:2], -1).astype(np.float64)
    scales = np.abs(kernels).max((1, 2)) / 127
    scales = np.maximum(scales, max(least_share * scales.max(), 1e-12)).astype(np.float32)
    kernels /= scales[:, None, None]
    values = _with_sums(kernels, _with_sums(kernels.sum(2), kernels.sum((1, 2)).round())).clip(-127, 127)
    return np.moveaxis(values.astype(np.int8).reshape(ordered.shape), (0, 1), (outputs, inputs)), scales


def _with_sums(values: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Whole numbers with these sums along the last axis. Those with the largest fractions are rounded up."""
    floors = np.floor(values)
    return floors + ((floors - values).argsort().argsort() < (sums - floors.sum(-1))[..., None])
