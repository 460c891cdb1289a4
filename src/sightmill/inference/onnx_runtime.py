"""Run model.onnx. An exported folder has this as runtime.py."""

import os
import runpy
from pathlib import Path

import numpy as np


class Runtime:
    def __init__(self, folder: Path) -> None:
        # It is read as the library loads, which would otherwise report to its maker.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Its own count is of the machine's cores, and not of those that this process may use.
        options.intra_op_num_threads = runpy.run_path(str(Path(__file__).with_name("cores.py")))["usable"]()
        # Threads that wait by spinning make it many times slower on a machine that has other work.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(str(folder / "model.onnx"), options, ["CPUExecutionProvider"])
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """For one image. A quantised model's answer would depend on the others in a batch."""
        return dict(zip(self._outputs, self._session.run(self._outputs, {"pixels": pixels[None]}), strict=True))
