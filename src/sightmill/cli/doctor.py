"""`sightmill doctor`."""

import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from sightmill.cli.options import WorkspaceOption
from sightmill.core import progress, terminal
from sightmill.workspace.layout import Workspace

_PACKAGES = ("tensorflow", "tensorflow-transform", "apache-beam", "prefect", "mlflow", "dvc", "pillow")


def doctor(folder: WorkspaceOption = Path()) -> None:
    """Show versions, the devices that TensorFlow sees, and what training would use."""
    from sightmill.core.params import file as params_file

    inside = folder != Path() or Workspace.at(folder).exists()
    workspace = Workspace.open(folder) if inside else None
    params = params_file.load(workspace.params) if workspace else params_file.check({})
    log = workspace.log("doctor") if workspace else Path(tempfile.mkdtemp(prefix="sightmill-"), "doctor.log")
    terminal.divert_libraries(log)
    from sightmill.training import devices

    gpus = devices.usable_gpus()
    facts = {
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: version(name) for name in ("sightmill", *_PACKAGES)},
        "built with CUDA": devices.cuda_build() or "no",
        "CPU cores": len(os.sched_getaffinity(0)),
        "GPUs": ", ".join(f"{number}: {name}" for number, name in enumerate(gpus)) or "none that TensorFlow can use",
    }
    progress.result("\n".join(f"{name:22}{fact}" for name, fact in facts.items()))
    if warning := devices.unusable_card_warning(len(gpus)):
        progress.heading(f"{warning} Its reasons are in {log}.")
    progress.result(f"{'training would use':22}{devices.place(params.runtime, len(gpus))}")
