"""Run an exported folder's model on its example, in a process of its own, to see what it gives and how long it takes.

The clock would also count a busy machine's other work, and threads that wait for each other by spinning. So the process
keeps to one core, and counts the processor's time.
"""

import json
import os
import runpy
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from PIL import Image

from sightmill.artifacts import SAVED_MODEL, ModelFormat
from sightmill.core import Failure, processes
from sightmill.exporting import example

_RUNTIMES = {
    "onnx": ("ONNX Runtime", "onnxruntime"),
    "tflite": ("LiteRT", "ai-edge-litert"),
    "savedmodel": ("TensorFlow", "tensorflow"),
}
_WARMING, _TIMED = 2, 9


@dataclass(frozen=True)
class Speed:
    # Of the processor's time on one core: the median for one image, without decoding it.
    seconds: float
    runtime: str
    processor: str

    def __str__(self) -> str:
        milliseconds = f"{1000 * self.seconds:,.{0 if self.seconds >= 0.01 else 1 if self.seconds >= 0.001 else 2}f} ms"
        return f"{milliseconds} of processor time an image, on one core ({self.processor}) in {self.runtime}"


@dataclass(frozen=True)
class Output:
    name: str
    type: str
    # For a batch of one.
    shape: list[int]
    values: list[Any]


def run(folder: Path, model_format: ModelFormat) -> tuple[list[Output], Speed]:
    variables = {"CUDA_VISIBLE_DEVICES": "-1", "OPENBLAS_NUM_THREADS": "1"}
    with processes.start([__name__, str(folder), model_format], None, variables) as child:
        printed, complaints = child.communicate()
    if child.returncode:
        reason = complaints.strip().rpartition("\n")[2] or f"status {child.returncode}"
        raise Failure(f"The converted model does not run ({reason}), so nothing was written. Try another format.")
    outputs, seconds = json.loads(printed.splitlines()[-1])
    name, package = _RUNTIMES[model_format]
    return [Output(*output) for output in outputs], Speed(seconds, f"{name} {version(package)}", _processor())


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), os.uname().machine)


def _call(folder: Path, model_format: str) -> Callable[[], Mapping[str, Any]]:
    if model_format != "savedmodel":
        runtime = runpy.run_path(str(folder / "runtime.py"))["Runtime"](folder)
        pixels = np.array(Image.open(folder / example.PIXELS))
        return lambda: runtime.run(pixels)
    import tensorflow as tf

    model, pngs = tf.saved_model.load(str(folder / SAVED_MODEL)), tf.constant([(folder / example.PIXELS).read_bytes()])
    return tf.function(lambda: model.signatures["serving_default"](image=pngs), autograph=False)


def _described(name: str, tensor: Any) -> tuple[str, str, tuple[int, ...], list[Any]]:
    if (values := np.asarray(tensor)).dtype == object:
        return name, "string", values.shape, np.vectorize(bytes.decode, [object])(values).tolist()
    return name, values.dtype.name, values.shape, values.tolist()


def main(folder: Path, model_format: str) -> None:
    # Each runtime makes a thread for each core that it may use.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    call, times = _call(folder, model_format), []
    for _ in range(_WARMING + _TIMED):
        started = time.process_time()
        outputs = call()
        times.append(time.process_time() - started)
    print(json.dumps([[_described(*output) for output in outputs.items()], median(times[_WARMING:])]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
    processes.finish()
    os._exit(0)
