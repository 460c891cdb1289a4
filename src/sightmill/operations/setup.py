"""Make a workspace, or bring one up to date with a command's options. Nothing is written until all is checked."""

import os
import sysconfig
from pathlib import Path

from sightmill.core import git, progress, storage
from sightmill.core.errors import InputError
from sightmill.core.params import file as params_file
from sightmill.core.params.file import Settings
from sightmill.core.workspace import FORMAT, OWNED_FOLDERS, TEMPLATE, Workspace
from sightmill.data.sources import readers
from sightmill.data.sources.survey import SAMPLE_SURVEY, survey
from sightmill.networks import weights
from sightmill.operations import presets
from sightmill.operations.writer import writing

_FILES = {
    "dvc.yaml": "dvc.yaml",
    "params.yaml": "params.yaml",
    "prefect.yaml": "prefect.yaml",
    "mlflow/server.env": "server.env",
    ".dvc/config": "dvc-config",
    ".dvc/.gitignore": "dvc-gitignore",
}
# A user's project may have these already, so they are added to.
_IGNORE_FILES = {".gitignore": "gitignore", ".dvcignore": "dvcignore"}
TRACKED_FILES = (*_FILES, *_IGNORE_FILES, ".sightmill/format")


def prepare(folder: Path, data: str | None, overrides: Settings) -> Workspace:
    """The workspace in `folder`, set to use `data` and `overrides`."""
    workspace = Workspace.at(folder)
    if not workspace.exists():
        return _prepare(workspace, data, overrides, is_new=True)
    with writing(Workspace.open(folder)):
        return _prepare(workspace, data, overrides, is_new=False)


def _prepare(workspace: Workspace, data: str | None, overrides: Settings, is_new: bool) -> Workspace:
    current = params_file.defaults() if is_new else params_file.read(workspace.params)
    if data is not None:
        overrides = {**overrides, "data.path": _data_path(workspace, data)}
    changes, preset = _changes(workspace, current, overrides, is_new)
    params = params_file.check({**current, **changes})
    weights.identify(params.model, workspace)
    if is_new:
        _create(workspace)
        progress.heading(f"Made a workspace in {workspace.root}")
    with writing(workspace):
        if changes:
            checked = params.flat()
            params_file.write(workspace.params, {key: checked[key] for key in changes})
        git.start(workspace.root, TRACKED_FILES)
        _link_environment(workspace)
    if preset:
        progress.heading(preset.description)
    return workspace


def bring_up_to_date(workspace: Workspace) -> None:
    """After an upgrade, a move or a clone. Unlike `prepare`, it does not look at the images."""
    if missing := _missing(params_file.read(workspace.params)):
        with writing(workspace):
            params_file.write(workspace.params, missing)
    _link_environment(workspace)


def _missing(current: Settings) -> Settings:
    """DVC stops if a param that a stage lists is absent, so those that an upgrade added are written out."""
    return {key: value for key, value in params_file.defaults().items() if key not in current}


def _changes(
    workspace: Workspace, current: Settings, overrides: Settings, is_new: bool
) -> tuple[Settings, presets.Preset | None]:
    defaults, missing = params_file.defaults(), _missing(current)
    data = params_file.check_data({**current, **overrides})
    if "data.path" not in overrides and readers.snapshot_stands_in(data, workspace):
        return missing | overrides, None
    if data.path == readers.SAMPLE:
        # The defaults are the sample's preset, so only another network needs one.
        found, needs_preset = SAMPLE_SURVEY, is_new and "model.name" in overrides
    else:
        found = survey(readers.scan(data, workspace))
        needs_preset = is_new or current.get("data.path") == readers.SAMPLE
    if not needs_preset:
        return missing | overrides, None
    edited = {key: value for key, value in current.items() if value != defaults.get(key)}
    preset = presets.choose(found, edited | overrides)
    return missing | preset.settings | edited | overrides, preset


def _data_path(workspace: Workspace, data: str) -> str:
    """Relative if the data is inside the workspace, so that the two can move together."""
    if data == readers.SAMPLE:
        return data
    path = Path(os.path.normpath(Path(data).expanduser().absolute()))
    return str(path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path)


def _create(workspace: Workspace) -> None:
    root = workspace.root
    if special := set("[]*?#%") & set(str(root)):
        raise InputError(
            f"TensorFlow or MLflow would read the {min(special)} in {root} as part of a pattern or an address. "
            "Choose a workspace path with none of [ ] * ? # %."
        )
    names = ("dvc.yaml", "dvc.lock", "params.yaml", "prefect.yaml", *OWNED_FOLDERS)
    if clashes := [name for name in names if (root / name).exists()]:
        raise InputError(
            f"{root} already holds {', '.join(clashes)}, which a workspace would overwrite. "
            "Choose another folder for the workspace."
        )
    try:
        root.mkdir(parents=True, exist_ok=True)
        for name, source in _FILES.items():
            if not (root / name).exists():
                storage.write_bytes(root / name, (TEMPLATE / source).read_bytes())
        for name, source in _IGNORE_FILES.items():
            existing = (root / name).read_bytes() + b"\n" if (root / name).exists() else b""
            storage.write_bytes(root / name, existing + (TEMPLATE / source).read_bytes())
        storage.write_bytes(workspace.format_file, f"{FORMAT}\n".encode())
    except OSError as error:
        raise InputError(f"Cannot make a workspace in {root}: {error.strerror}. Choose another folder.") from None


def _link_environment(workspace: Workspace) -> None:
    link = workspace.root / ".sightmill/bin"
    link.unlink(missing_ok=True)
    link.symlink_to(sysconfig.get_path("scripts"))
