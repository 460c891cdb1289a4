"""The child process in which a call from Python does its work, so that no library touches the caller's process.

It reads the call from the file that it is given, and writes the result over it.
"""

import json
import sys
from pathlib import Path
from typing import Any

from sightmill.core import processes, storage, terminal


def _run(workspace: str, data: str | None, params: dict[str, Any], network: str | None) -> object:
    from sightmill.api import pipeline

    return pipeline.train(Path(workspace), data, params, network)


def _check(data: str | None, workspace: str | None, params: dict[str, Any]) -> object:
    from sightmill.api import audit

    terminal.divert_libraries(None)
    return audit.check(Path(data) if data else None, Path(workspace) if workspace else None, params)


def _locate(workspace: str, model: str) -> object:
    from sightmill.workspace.versions import models

    terminal.divert_libraries(None)
    found = models.locate(models.workspace_of(Path(workspace), model), model)
    return found.folder, found.version


def _call() -> None:
    name, arguments = json.loads((file := Path(sys.argv[1])).read_bytes())
    calls: dict[str, Any] = {"run": _run, "check": _check, "locate": _locate}
    storage.save(file, calls[name](**arguments))


if __name__ == "__main__":
    processes.main(_call)
