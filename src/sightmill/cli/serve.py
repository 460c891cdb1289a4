"""`sightmill serve`."""

import gc
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from sightmill.cli.options import WorkspaceOption, port_option
from sightmill.core import InputError, ports, processes, progress, terminal
from sightmill.core.workspace import Workspace


def serve(
    folder: WorkspaceOption = Path(),
    port: Annotated[int, port_option("The port.")] = 5001,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 opens it to the network, with no authentication.")
    ] = ports.LOOPBACK,
    gpu: Annotated[bool, typer.Option("--gpu", help="Use a GPU, which training may then not have to itself.")] = False,
) -> None:
    """Serve the champion over HTTP, and follow promotions and rollbacks."""
    workspace = Workspace.open(folder)
    with ports.listen(host, port, "--port") as listener, suppress(KeyboardInterrupt):
        terminal.divert_libraries(workspace.log(f"serve-{port}"))
        processes.interrupt_on_signals()
        os.environ.update({"TF_FORCE_GPU_ALLOW_GROWTH": "true"} if gpu else {"CUDA_VISIBLE_DEVICES": ""})
        # TensorFlow's own allocator would never give back the memory of a model that has been replaced.
        os.environ.setdefault("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "1")
        from sightmill.stages.store import open_store
        from sightmill.training import devices
        from sightmill.web import server
        from sightmill.web.champion import Champion

        # A collection stops every thread, and would spend most of its time on the libraries' own objects.
        gc.freeze()
        if gpu and not devices.usable_gpus():
            raise InputError("--gpu was given, but TensorFlow sees no GPU. Leave it out, or see `sightmill doctor`.")
        champion = Champion(open_store(workspace))
        url = f"http://{host}:{port}/invocations"
        progress.result(
            f"Serving version {champion.serving.version} at {url}\n\n"
            """  printf '{"inputs": {"image": ["%s"]}}' "$(base64 -w0 photo.jpg)" |\n"""
            f"    curl -H 'Content-Type: application/json' --data-binary @- {url}\n\n"
            "Ctrl-C stops it."
        )
        server.serve(champion, listener)
