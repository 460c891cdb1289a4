"""Bring a workspace of an earlier format to the present one.

To add a format, raise FORMAT and add a migration. Each must be safe to repeat, since the format file is written
after it, and an interrupted one runs again. Models and other artifacts are never rewritten: they are read as they are.
"""

import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from ruamel.yaml import YAML, YAMLError

from sightmill.core import InputError, progress, storage
from sightmill.core.params import file as params_file
from sightmill.workspace import presets
from sightmill.workspace.layout import FORMAT, TEMPLATE, Workspace


def upgrade(workspace: Workspace) -> None:
    """The caller holds the workspace's lock."""
    for number in range(int(workspace.format_file.read_text()) + 1, FORMAT + 1):
        MIGRATIONS[number](workspace)
        params_file.add_missing(workspace.params)
        storage.write_bytes(workspace.format_file, f"{number}\n".encode())
        progress.heading(
            f"Upgraded the workspace from format {number - 1} to {number}. Its settings and models are kept."
        )


def _to_format_2(workspace: Workspace) -> None:
    _refresh_pipeline(workspace, {"train": ["outputs/inputs/code/export", "export"]})
    # The defaults of format 1, for the params that a preset sets.
    model = {"name": "cnn", "trainable": "all", "weights": "auto"}
    train = {"epochs": 10, "batch_size": 32, "learning_rate": 0.004, "weight_decay": 0.05, "crop": False, "flip": False}
    first = {"image": {"height": 16, "width": 16}, "model": model, "train": train}
    storage.save(workspace.first_params, params_file.flatten(first))


def _to_format_3(workspace: Workspace) -> None:
    """Nothing moves. The number keeps out the earlier releases, which would train without the decisions of `review`."""


def _to_format_4(workspace: Workspace) -> None:
    _refresh_pipeline(workspace, {"evaluate": ["outputs/records"]})


def _to_format_5(workspace: Workspace) -> None:
    """The number also keeps out the earlier releases, which would forget all picks but the last."""
    params_file.drop_retired(workspace.params)
    _refresh_pipeline(workspace, {})
    if params_file.read(workspace.params).get("model.name") == presets.PHOTOS:
        progress.heading(
            "This workspace keeps its settings. To cross-validate, and to choose the input size by trying it, as a "
            "new one does, use: sightmill run --race -S train.folds=5"
        )


def _to_format_6(workspace: Workspace) -> None:
    _refresh_pipeline(workspace, {"train": ["runtime"]})
    if b"/.env" not in _content(ignored := workspace.root / ".gitignore").splitlines():
        _append(ignored, "# Prefect's settings, which hold a secret while `sightmill up` runs.\n/.env")
    name, settings = "MLFLOW_UVICORN_OPTS", workspace.server_settings
    login = str(dotenv_values(TEMPLATE / "server.env")[name])
    if settings.is_file() and login not in (own := dotenv_values(settings).get(name) or ""):
        # Of two lines with one name, the later counts.
        options = json.dumps(f"{own} {login}".strip(), ensure_ascii=False)
        _append(settings, f"# This asks for a login.\n{name}={options}")


MIGRATIONS = {2: _to_format_2, 3: _to_format_3, 4: _to_format_4, 5: _to_format_5, 6: _to_format_6}


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _append(path: Path, lines: str) -> None:
    storage.write_bytes(path, _content(path) + f"\n{lines}\n".encode())


def _refresh_pipeline(workspace: Workspace, retired: Mapping[str, Sequence[str]]) -> None:
    """Add what today's stages list, and drop `retired`. The user's own stages, entries and comments stay."""
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.preserve_quotes, yaml.width = True, 4096
    try:
        stages = (document := yaml.load(workspace.pipeline))["stages"]
    except (OSError, YAMLError, KeyError, TypeError):
        raise InputError(
            f"{workspace.pipeline} must be YAML that lists stages, or the workspace cannot be upgraded. "
            "Correct it, or restore it with `git checkout dvc.yaml`."
        ) from None
    for name, wanted in YAML(typ="safe").load(TEMPLATE / "dvc.yaml")["stages"].items():
        stage = stages.setdefault(name, wanted)
        for kind in ("deps", "params", "outs", "metrics"):
            if kind in wanted:
                if kind not in stage:
                    stage.insert(len(stage) - 1, kind, wanted[kind])
                _merge(stage[kind], wanted[kind], retired.get(name, ()))
    yaml.dump(document, text := io.StringIO())
    storage.write_if_changed(workspace.pipeline, text.getvalue().encode())


def _merge(entries: Any, wanted: Sequence[Any], retired: Sequence[str]) -> None:
    """A comment hangs on the entry above it, so nothing goes after the last, and a dropped entry's comment moves up."""
    for place, entry in enumerate(wanted):
        if _path(entry) not in map(_path, entries):
            entries.insert(min(place, len(entries) - 1), entry)
    for entry in set(retired).intersection(map(_path, entries)):
        place = list(map(_path, entries)).index(entry)
        comment = entries.ca.items.get(place, [None])[0]
        del entries[place]
        if comment:
            slot = entries.ca.items.setdefault(max(0, place - 1), [None] * 4)
            comment.value = (slot[0].value.rstrip("\n") if slot[0] else "") + comment.value
            slot[0] = comment


def _path(entry: Any) -> str:
    return entry if isinstance(entry, str) else next(iter(entry))
