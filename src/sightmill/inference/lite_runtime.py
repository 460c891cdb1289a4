"""Run model.tflite. An exported folder has this as runtime.py."""

import runpy
import threading
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np


class Runtime:
    def __init__(self, folder: Path) -> None:
        """With LiteRT, or with TensorFlow where that is what is installed."""
        if find_spec("ai_edge_litert"):
            lite = import_module("ai_edge_litert.interpreter")
        else:
            lite = import_module("tensorflow").lite
        cores = runpy.run_path(str(Path(__file__).with_name("cores.py")))["usable"]()
        self._turn = threading.Lock()
        self._interpreter = lite.Interpreter(str(folder / "model.tflite"), num_threads=cores)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = {output["name"]: output["index"] for output in self._interpreter.get_output_details()}

    def run(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """For one image."""
        with self._turn:
            self._interpreter.set_tensor(self._input, pixels[None])
            self._interpreter.invoke()
            return {name: self._interpreter.get_tensor(index) for name, index in self._outputs.items()}
