"""`sightmill serve`."""

import gc
import os
from contextlib import ExitStack, suppress
from importlib import import_module
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sightmill.cli.options import ModelOption, WorkspaceOption, port_option
from sightmill.core import InputError, ports, processes, progress, terminal
from sightmill.workspace.layout import Workspace

if TYPE_CHECKING:
    from sightmill.monitoring.recording import Recorder


def serve(
    folder: WorkspaceOption = Path(),
    model: ModelOption = "champion",
    port: Annotated[int, port_option("The port.")] = 5001,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 opens it to the network, with no authentication.")
    ] = ports.LOOPBACK,
    gpu: Annotated[bool, typer.Option("--gpu", help="Use a GPU, which training may then not have to itself.")] = False,
) -> None:
    """Serve a model over HTTP. With the champion, it follows promotions and rollbacks."""
    from sightmill.workspace.versions import models

    workspace = models.workspace_of(folder, model)
    with ports.listen(host, port, "--port") as listener, suppress(KeyboardInterrupt), ExitStack() as stack:
        terminal.divert_libraries(workspace.log(f"serve-{port}") if workspace else None)
        processes.interrupt_on_signals()
        os.environ.update({"TF_FORCE_GPU_ALLOW_GROWTH": "true"} if gpu else {"CUDA_VISIBLE_DEVICES": ""})
        # TensorFlow's own allocator would never give back the memory of a model that has been replaced.
        os.environ.setdefault("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "1")
        from sightmill.exporting import loading
        from sightmill.serving import server
        from sightmill.serving.champion import Champion, Model
        from sightmill.workspace.versions.models import trained_store

        recorder = _recorder(workspace) if workspace else None
        located = models.locate(workspace, model)
        if gpu:
            _require_gpu(located.folder)
        if workspace and model.lower() == "champion":
            # Before the freeze, so that it covers TensorFlow's objects and not those of a model that may be replaced.
            import_module("tensorflow")
            # A collection stops every thread, and would spend most of its time on the libraries' own objects.
            gc.freeze()
            in_service = stack.enter_context(Champion(trained_store(workspace)).following())
        else:
            in_service = repeat(Model(located.version, loading.load(located.folder, located.version))).__next__
            gc.freeze()
        url = f"http://{host}:{port}"
        progress.result(
            f"Serving version {in_service().version}. Open {url} to drop a photo on it, or send one:\n\n"
            f"  curl --data-binary @photo.jpg {url}/predict\n\n"
            f"MLflow's clients can use {url}/invocations. Ctrl-C stops it."
        )
        server.serve(in_service, listener, stack.enter_context(recorder.running()).add if recorder else None)


def _recorder(workspace: Workspace) -> "Recorder | None":
    from sightmill.core import storage
    from sightmill.core.params import file as params_file
    from sightmill.monitoring.recording import Recorder

    settings = params_file.load_part(workspace.params, "monitor.").monitor
    if not storage.can_write_in(workspace.served.parent):
        progress.heading("The workspace is read-only, so no answers are recorded for `monitor`")
        return None
    return Recorder(workspace.served, workspace.kept, settings)


def _require_gpu(export: Path) -> None:
    from sightmill.artifacts import SAVED_MODEL
    from sightmill.training import devices

    if not (export / SAVED_MODEL).is_dir():
        raise InputError("An ONNX or TensorFlow Lite export is served on the CPU. Leave out --gpu.")
    if not devices.usable_gpus():
        raise InputError("--gpu was given, but TensorFlow sees no GPU. Leave it out, or see `sightmill doctor`.")
