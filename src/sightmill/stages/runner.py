"""What surrounds every stage: its time, marking a failed run, and making sure that params hold still."""

import importlib
import time

from sightmill.core import InputError, storage
from sightmill.core.params import file as params_file
from sightmill.core.params.schema import Params
from sightmill.workspace.layout import STAGES, Workspace
from sightmill.workspace.versions import unfinished


def run_stage(name: str, workspace: Workspace) -> None:
    """The caller holds the workspace's lock."""
    if name not in STAGES:
        raise InputError(f"There is no stage {name}. The stages are {', '.join(STAGES)}.")
    started = time.monotonic()
    try:
        _run(name, workspace)
    except BaseException as error:
        # An earlier run that is still open when `ingest` fails was killed, whatever is wrong now.
        failed = isinstance(error, Exception) and name != "ingest"
        unfinished.close(workspace, unfinished.own(workspace), "FAILED" if failed else "KILLED")
        raise
    if name == "register":
        workspace.times.unlink(missing_ok=True)
    else:
        storage.save(
            workspace.times, storage.recall(workspace.times, dict, {}) | {name: round(time.monotonic() - started, 1)}
        )


def _run(name: str, workspace: Workspace) -> None:
    params = params_file.load(workspace.params)
    if name != "ingest":
        _require_unchanged(storage.load(workspace.ingested_params, dict, {}), params)
    importlib.import_module(f"sightmill.stages.{name}").run(workspace, params)
    # DVC hashes params after the stage, and would file this output under an edit made meanwhile.
    _require_unchanged(params.flat(), params_file.load(workspace.params))


def _require_unchanged(before: params_file.Settings, params: Params) -> None:
    if changed := [key for key, value in params.flat().items() if not before or before.get(key, value) != value]:
        raise InputError(
            f"{changed[0]} has changed since this run's ingest stage, so its outputs would mix two settings. "
            "Run the whole pipeline again; finished work is reused."
        )
