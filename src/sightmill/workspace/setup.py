"""Make a workspace, or bring one up to date with a command's options. Nothing is written until all is checked."""

import os
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from sightmill.core import InputError, addresses, progress, storage
from sightmill.core.errors import some
from sightmill.core.params import file as params_file
from sightmill.core.params.file import Settings
from sightmill.data.sources.listing import Listing
from sightmill.networks import catalogue
from sightmill.workspace import git, presets, source, weights
from sightmill.workspace.layout import FILES, FORMAT, OWNED_FOLDERS, TEMPLATE, TRACKED_FILES, Workspace
from sightmill.workspace.overrides import Changes, restore
from sightmill.workspace.survey import SAMPLE_SURVEY, survey
from sightmill.workspace.writer import upgrade_if_due, writing

# A user's project may have these already, so they are added to.
_IGNORE_FILES = (".gitignore", ".dvcignore")


class Plan(NamedTuple):
    """What params.yaml has, and what `prepare` would change in it."""

    current: Settings
    changes: Settings
    # How the source was read, which is said once nothing is left to refuse.
    reading: str = ""
    preset: presets.Choice | None = None


def prepare(folder: Path, data: str | None, overrides: Settings, network: str | None = None) -> Workspace:
    """The workspace in `folder`, set to use `data`, the preset of `network`, and `overrides`."""
    with prepared(folder, data, overrides, network) as workspace:
        return workspace


@contextmanager
def prepared(folder: Path, data: str | None, overrides: Settings, network: str | None = None) -> Iterator[Workspace]:
    """As `prepare`, holding the workspace. If the block finds bad input, the changes to params.yaml are taken back."""
    workspace = Workspace.at(folder)
    with writing(Workspace.open(folder)) if workspace.exists() else nullcontext():
        with addresses.scratch() as downloads:
            changed = _prepare(workspace, data, overrides, network, downloads)
        with writing(workspace):
            try:
                yield workspace
            except InputError:
                if changed:
                    with suppress(InputError):
                        restore(workspace, changed)
                        progress.heading(f"Not saved in params.yaml: {some(list(changed), 8)}")
                raise


def require_plain_path(root: Path, is_new: bool) -> None:
    # A workspace that was moved to a path with one of the others may still work.
    if special := set("[]{}*?#%" if is_new else "{}") & set(str(root)):
        raise InputError(
            f"TensorFlow, DVC or MLflow would read the {min(special)} in {root} as part of a pattern or an "
            "address. Choose a workspace path with none of [ ] { } * ? # %."
        )


def _prepare(
    workspace: Workspace, data: str | None, overrides: Settings, network: str | None, downloads: Path
) -> Changes:
    """`downloads` holds what is read from a bucket until there is a workspace."""
    is_new = not workspace.exists()
    require_plain_path(workspace.root, is_new)
    current, changes, reading, preset = plan(workspace, data, overrides, network, downloads if is_new else None)
    params = params_file.check(current | changes)
    if params.race.choose:
        # What this command sets, or was edited into a new workspace before its first run, is not raced.
        first = params_file.defaults() | storage.recall(workspace.preset, dict, current)
        has_run = workspace.ingested_params.exists()
        edited = (key for key, value in current.items() if value != first.get(key) and not has_run)
        changes = changes | {"race.choose": presets.left_to_race({*overrides, *edited}, params.race.choose)}
        params = params_file.check(current | changes)
    weights.identify(workspace, params)
    if reading:
        progress.heading(reading)
    if is_new:
        _create(workspace)
        if downloads.is_dir():
            workspace.caches.mkdir(exist_ok=True)
            shutil.move(downloads, workspace.downloads)
        progress.heading(f"Made a workspace in {workspace.root}")
    with writing(workspace):
        params_file.add_missing(workspace.params)
        if changes:
            checked = params.flat()
            params_file.write(workspace.params, {key: checked[key] for key in changes})
        params_file.drop_retired(workspace.params)
        git.start(workspace.root, TRACKED_FILES)
        _link_environment(workspace)
    if preset:
        storage.save(workspace.preset, preset.settings)
        progress.heading(preset.description)
    before = params_file.defaults() | current
    if is_new:
        # It keeps its images, and its network with that one's preset.
        before |= (preset.settings if preset else {}) | {
            key: value for key, value in params.flat().items() if key.startswith(("data.path", "model."))
        }
    return {
        key: (before[key], value) for key, value in params.flat().items() if key in changes and before[key] != value
    }


def plan(
    workspace: Workspace,
    data: str | None,
    overrides: Settings,
    network: str | None = None,
    downloads: Path | None = None,
) -> Plan:
    """Nothing is written but downloads."""
    addresses.require_no_secret(data)
    is_new = not workspace.exists()
    current = params_file.defaults() if is_new else params_file.read(workspace.params)
    if data is not None:
        overrides = overrides | {"data.path": _data_path(workspace, data)}
        # Other images may have labels of their own.
        if current.get("data.unlabelled") and overrides["data.path"] != current["data.path"]:
            overrides = {"data.unlabelled": False} | overrides
        # The folder that a DataFrame's paths started from says nothing of another source's.
        if workspace.resolve(str(current.get("data.path"))).parent == workspace.manifests:
            overrides = (
                {"data.images": None} | overrides if overrides["data.path"] != current["data.path"] else overrides
            )
    if network is not None:
        _require_network(network, overrides)
    wanted = params_file.check_part(current | overrides, "data.").data
    listing, is_first = Listing(), is_new or current.get("data.path") == source.SAMPLE
    if wanted.path == source.SAMPLE:
        # The defaults are the sample's preset, so only another network needs one.
        found, needs_preset = SAMPLE_SURVEY, is_new and "model.name" in overrides
    elif network and source.snapshot_stands_in(wanted, workspace):
        found, needs_preset = survey(source.snapshot_of(workspace).listing()), True
    elif "data.path" not in overrides and source.snapshot_stands_in(wanted, workspace):
        return Plan(current, overrides)
    else:
        found, needs_preset = survey(listing := source.scan(wanted, workspace, downloads)), is_first

    if network:
        preset = presets.choose(found, overrides | {"model.name": network})
        preset = presets.with_depth(preset, listing, overrides) if is_first else preset
        assumed = {key: params_file.defaults()[key] for key in presets.ASSUMED}
        return Plan(current, assumed | preset.settings | overrides, found.description, preset)
    if not needs_preset:
        return Plan(current, overrides, found.description)
    first = params_file.defaults() | storage.recall(workspace.first_params, dict, {})
    edited = {key: value for key, value in current.items() if value != first.get(key)}
    preset = presets.with_depth(presets.choose(found, edited | overrides), listing, edited | overrides)
    return Plan(current, preset.settings | edited | overrides, found.description, preset)


def bring_up_to_date(workspace: Workspace) -> None:
    """After an upgrade, a move or a clone. Unlike `prepare`, it does not look at the images."""
    upgrade_if_due(workspace)
    if params_file.defaults().keys() - params_file.read(workspace.params).keys():
        with writing(workspace):
            params_file.add_missing(workspace.params)
    _link_environment(workspace)


def _require_network(network: str, overrides: Settings) -> None:
    catalogue.find(network.strip().lower(), "--network")
    if str(overrides.get("model.name", network)).lower() != network.lower():
        raise InputError(f"--network is {network}, and model.name is set to {overrides['model.name']}. Give only one.")


def _data_path(workspace: Workspace, data: str) -> str:
    """Relative if the data is inside the workspace, so that the two can move together."""
    if data == source.SAMPLE:
        return data
    if address := addresses.behind(path := addresses.locate(data, workspace.downloads)):
        return address
    path = Path(os.path.normpath(path.absolute()))
    return str(path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path)


def _create(workspace: Workspace) -> None:
    root = workspace.root
    names = ("dvc.yaml", "dvc.lock", "params.yaml", "prefect.yaml", *OWNED_FOLDERS)
    if clashes := [name for name in names if (root / name).exists()]:
        raise InputError(
            f"{root} already holds {', '.join(clashes)}, which a workspace would overwrite. "
            "Choose another folder for the workspace."
        )
    try:
        root.mkdir(parents=True, exist_ok=True)
        for name, template in FILES.items():
            existing = (root / name).read_bytes() + b"\n" if (root / name).exists() else b""
            if not existing or name in _IGNORE_FILES:
                storage.write_bytes(root / name, existing + (TEMPLATE / template).read_bytes())
        # The template gives only the comments: in a checkout, it is the params.yaml that `make run` uses.
        params_file.write(workspace.params, params_file.defaults())
        storage.save(workspace.first_params, params_file.defaults())
        storage.write_bytes(workspace.format_file, f"{FORMAT}\n".encode())
    except OSError as error:
        raise InputError(f"Cannot make a workspace in {root}: {error.strerror}. Choose another folder.") from None


def _link_environment(workspace: Workspace) -> None:
    link = workspace.root / ".sightmill/bin"
    link.unlink(missing_ok=True)
    link.symlink_to(sysconfig.get_path("scripts"))
