"""The child process in which a call from Python does its work, so that no library touches the caller's process.

It reads the call from the file that it is given, and writes the result over it.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from sightmill.core import InputError, processes, progress, storage, terminal
from sightmill.workspace.layout import Workspace


def _run(workspace: str, data: str | None, params: dict[str, Any], network: str | None) -> object:
    from sightmill.api import pipeline

    return pipeline.train(Path(workspace), data, params, network)


def _check(data: str | None, workspace: str | None, params: dict[str, Any]) -> object:
    from sightmill.api import audit

    terminal.divert_libraries(None)
    return audit.check(data, Path(workspace) if workspace else None, params)


def _evaluate(data: str, workspace: str, params: dict[str, Any], model: str) -> object:
    terminal.divert_libraries(None)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from sightmill.api import evaluation
    from sightmill.workspace.versions import models

    result = evaluation.evaluate(data, models.workspace_of(Path(workspace), model), model, params)
    if not result.metrics:
        raise InputError(" ".join(["No image is left to score.", *result.not_scored()]))
    for line in result.not_scored() + result.never_labelled():
        progress.heading(line)
    return result.plain()


def _export(out: str, workspace: str, model: str, model_format: Any, int8: bool) -> object:
    terminal.divert_libraries((opened := Workspace.open(Path(workspace))).log("export-command"))
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from sightmill.api import exports

    return exports.export(opened, model, Path(out), model_format, int8).exported


def _locate(workspace: str, model: str) -> object:
    from sightmill.workspace.versions import models

    terminal.divert_libraries(None)
    found = models.locate(models.workspace_of(Path(workspace), model), model)
    return found.folder, found.version


def _call() -> None:
    name, arguments = json.loads((file := Path(sys.argv[1])).read_bytes())
    calls: dict[str, Any] = {"run": _run, "check": _check, "evaluate": _evaluate, "export": _export, "locate": _locate}
    storage.save(file, calls[name](**arguments))


if __name__ == "__main__":
    processes.main(_call)
