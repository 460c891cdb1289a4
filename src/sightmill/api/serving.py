"""`sightmill serve` and `sightmill monitor`."""

import gc
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING

from sightmill.artifacts import SAVED_MODEL
from sightmill.core import InputError, ports, processes, progress, storage
from sightmill.exporting import loading
from sightmill.monitoring.recording import recorder_of
from sightmill.serving import tokens
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import models

if TYPE_CHECKING:
    from sightmill.monitoring.watch import Watched


def serve(
    workspace: Workspace | None,
    which: str,
    host: str,
    port: int,
    gpu: bool,
    origins: Sequence[str] = (),
    no_token: bool = False,
) -> None:
    """Until Ctrl-C."""
    origins = [origin.rstrip("/").lower() for origin in origins]
    if odd := [origin for origin in origins if not re.fullmatch(r"https?://[\w.-]+(:\d+)?", origin)]:
        raise InputError(f"--origin is {odd[0]}. Give a site's address with no path, such as https://models.example.")
    with ports.listen(host, port, "--port") as listener, suppress(KeyboardInterrupt), ExitStack() as stack:
        processes.interrupt_on_signals()
        kept = workspace.logins / "serve" if workspace else None
        token = None if no_token else tokens.token_for(listener.getsockname()[0], kept)
        # TensorFlow's own allocator would never give back the memory of a model that has been replaced.
        os.environ.setdefault("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "1")
        # Or the processes that decode images would import from the folder that the server was started in.
        os.environ["PYTHONSAFEPATH"] = "1"
        # Imported late: a port that is taken is reported at once.
        from sightmill.serving import server
        from sightmill.serving.champion import Champion, Model

        recorder = recorder_of(workspace) if workspace else None
        located = models.locate(workspace, which)
        if gpu:
            _require_gpu(located.folder)
        if workspace and which.lower() == "champion":
            # Before the freeze, so that it covers TensorFlow's objects and not those of a model that may be replaced.
            import_module("tensorflow")
            # A collection stops every thread, and would spend most of its time on the libraries' own objects.
            gc.freeze()
            in_service = stack.enter_context(Champion(models.trained_store(workspace)).following())
        else:
            in_service = repeat(Model(located.version, loading.load(located.folder, located.version))).__next__
            gc.freeze()
        url, header = ports.address_of(host, port), f" {token.curl_option}" if token else ""
        progress.result(
            f"Serving version {in_service().version}. Open {url} to drop a photo on it, or send one:\n\n"
            f"  curl{header} --data-binary @photo.jpg {url}/predict\n\n"
            + (f"Every request but a health check needs the token in {token.place}.\n" if token else "")
            + f"MLflow's clients can use {url}/invocations. Ctrl-C stops it."
        )
        record = stack.enter_context(recorder.running()).add if recorder else None
        server.serve(in_service, listener, record, origins, token.login if token else None)


def monitor(workspace: Workspace) -> "tuple[Watched | None, bool]":
    """Also whether its page was written, which it is not in a read-only workspace."""
    # Imported late: a server has no use for Matplotlib or SciPy.
    from sightmill.monitoring import watch

    watched = watch.compare(workspace)
    if watched and storage.can_write_in(workspace.reports):
        watch.write_page(workspace.monitor_report, watched)
        return watched, True
    return watched, False


def _require_gpu(export: Path) -> None:
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    from sightmill.training import devices

    if not (export / SAVED_MODEL).is_dir():
        raise InputError("An ONNX or TensorFlow Lite export is served on the CPU. Leave out --gpu.")
    if not devices.usable_gpus():
        raise InputError("--gpu was given, but TensorFlow sees no GPU. Leave it out, or see `sightmill doctor`.")
