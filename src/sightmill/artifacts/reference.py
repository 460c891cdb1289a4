"""The sample of training images that an export compares each new image with."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from sightmill.artifacts.training import EMBEDDINGS


@dataclass(frozen=True)
class Sample:
    digests: list[str]
    # A row for each, in 8 bits. Only its direction counts.
    embeddings: np.ndarray

    @staticmethod
    def read(training: Path, split: str) -> "Sample":
        arrays = load_file(training / EMBEDDINGS)
        rows = arrays[f"{split}/embeddings"].astype(np.float32)
        scales = 127 / np.maximum(np.abs(rows).max(1, keepdims=True), 1e-12)
        digests = [row.tobytes().decode() for row in arrays[f"{split}/digests"]]
        return Sample(digests, np.round(rows * scales).astype(np.int8))

    @property
    def lengths(self) -> np.ndarray:
        return np.maximum(np.linalg.norm(self.embeddings.astype(np.float32), axis=1), 1)

    @property
    def directions(self) -> np.ndarray:
        return self.embeddings / self.lengths[:, None]
