"""The commands that make a workspace and run its pipeline."""

import platform
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from shlex import quote
from typing import Any

from sightmill.artifacts import Verdict
from sightmill.core import InputError, processes, progress, terminal
from sightmill.core.params import file as params_file
from sightmill.inference import cores
from sightmill.services import launcher
from sightmill.services.servers import prefect_server
from sightmill.training import tf_config
from sightmill.workspace.layout import Workspace
from sightmill.workspace.setup import prepare, prepared

_PACKAGES = ("sightmill", "tensorflow", "tensorflow-transform", "apache-beam", "prefect", "mlflow", "dvc", "pillow")


def init(folder: Path, data: str | None) -> None:
    if Workspace.at(folder).exists():
        raise InputError(f"{folder} is a workspace already. Train in it with `sightmill run -w {quote(str(folder))}`.")
    prepare(folder, data, {})


def train(folder: Path, data: str | None, settings: dict[str, Any], network: str | None) -> Verdict:

    with (
        prepared(folder, data, settings, network) as workspace,
        processes.passing_on({processes.CALLER_VARIABLE: str(Path.cwd())}),
    ):
        terminal.divert_libraries(workspace.log("run"))
        try:
            with launcher.running(workspace.log("launcher")), prefect_server(workspace):
                from sightmill.flows.train import train as flow

                flow(str(workspace.root))
        except KeyboardInterrupt:
            progress.heading("Interrupted. Run the same command to go on from where it stopped.")
            raise
        return Verdict.read(workspace.verdict)


def join_cluster(folder: Path) -> bool:
    """Train on the chief's plan, if TF_CONFIG says that this host is one of the others."""
    if not (member := tf_config.member()) or not member.rank:
        return False
    terminal.divert_libraries((workspace := Workspace.open(folder)).log(f"worker-{member.rank}"))
    from sightmill.training.cluster import join

    join(workspace.cache("checkpoints"), member)
    return True


def diagnose(folder: Path) -> Iterator[tuple[str, object]]:
    """The facts of `sightmill doctor`, which needs no workspace."""
    workspace = Workspace.open(folder) if folder != Path() or Workspace.at(folder).exists() else None
    params = params_file.load(workspace.params) if workspace else params_file.check({})
    log = workspace.log("doctor") if workspace else Path(tempfile.mkdtemp(prefix="sightmill-"), "doctor.log")
    terminal.divert_libraries(log)
    from sightmill.training import devices

    gpus = devices.usable_gpus()
    yield "python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    yield from ((name, version(name)) for name in _PACKAGES)
    yield "built with CUDA", devices.cuda_build() or "no"
    yield "CPU cores", cores.usable()
    yield "GPUs", ", ".join(f"{number}: {name}" for number, name in enumerate(gpus)) or "none that TensorFlow can use"
    if warning := devices.unusable_card_warning(len(gpus)):
        progress.heading(f"{warning} Its reasons are in {log}.")
    yield "training would use", devices.place(params.runtime, len(gpus))
