"""What marks a folder as one that `sightmill export` wrote."""

from dataclasses import dataclass
from typing import Literal

from sightmill.artifacts.stored import Stored

ModelFormat = Literal["onnx", "tflite", "savedmodel"]


@dataclass(frozen=True)
class Exported(Stored):
    FILE = "export.json"
    # Of the registered model.
    name: str
    version: int
    model_format: ModelFormat
    int8: bool
    # All that was written, so that nothing else is ever replaced.
    files: list[str]
