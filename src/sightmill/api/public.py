"""What `import sightmill` offers. Nothing here changes the caller's environment, logging or working folder."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from sightmill.api import frames
from sightmill.api.answers import Prediction as Prediction
from sightmill.api.answers import Predictions as Predictions
from sightmill.api.model import Model
from sightmill.artifacts import Exported, Findings, ModelFormat, Verdict
from sightmill.core import Failure, InputError, addresses, processes, progress, storage
from sightmill.core.params.file import flatten, not_one_of
from sightmill.workspace.layout import Workspace

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T")
StrPath = str | os.PathLike[str]


class Evaluation(SimpleNamespace):
    """A model's scores. Its attributes are the keys of `evaluate --json`, such as `accuracy` and `mistakes`."""


def run(
    data: "StrPath | DataFrame | None" = None,
    workspace: StrPath = ".",
    params: Mapping[str, Any] | None = None,
    *,
    network: str | None = None,
    folder: StrPath | None = None,
) -> Verdict:
    """Train, evaluate and register a model, as `sightmill run` does, printing its progress.

    Args:
        data: A folder of class folders, a manifest, a DataFrame or an archive. None is the workspace's own.
        workspace: The workspace's folder, which is made if there is none.
        params: Settings to save in params.yaml, such as `{"train.seed": 1}`.
        network: A network to move to, with its preset.
        folder: Where the paths of a DataFrame or a manifest start. For a DataFrame, the current folder by default.

    Returns:
        The verdict, whose attributes are the keys of verdict.json, such as `version`, `outcome` and `accuracy`.

    Raises:
        InputError: The data, a param or the workspace is at fault.
        Failure: The run failed for another reason.
    """
    place = Workspace.at(_path(workspace, "workspace"))
    with _source(data, folder, params, place) as (source, settings):
        return _call(Verdict, "run", workspace=place.root, data=source, params=settings, network=network)


def check(
    data: "StrPath | DataFrame | None" = None,
    params: Mapping[str, Any] | None = None,
    *,
    workspace: StrPath | None = None,
    folder: StrPath | None = None,
) -> Findings:
    """Audit a dataset without training, as `sightmill check` does.

    Args:
        data: A folder of class folders, a manifest, a DataFrame or an archive. None is the workspace's own.
        params: Any `data`, `split` or `image` settings, such as `{"data.label_column": "species"}`.
        workspace: A workspace whose params, decisions and splits to use, as its next run would.
        folder: As for `run`.

    Returns:
        The findings, whose attributes are the keys of `check --json`, such as `classes`, `skipped` and `leaks`.

    Raises:
        InputError: The data cannot be read as a dataset, or a param is at fault.
    """
    place = None if workspace is None else _path(workspace, "workspace")
    with _source(data, folder, params) as (source, settings):
        return _call(Findings, "check", data=source, workspace=place, params=settings)


def evaluate(
    data: "StrPath | DataFrame",
    workspace: StrPath = ".",
    params: Mapping[str, Any] | None = None,
    *,
    model: int | StrPath = "champion",
    folder: StrPath | None = None,
) -> Evaluation:
    """Score a model on labelled images that it did not learn from, as `sightmill evaluate` does.

    Args:
        data: A folder of class folders, a manifest, a DataFrame or an archive.
        workspace: The workspace's folder.
        params: Any `data` settings, for reading `data`.
        model: "champion", a version's number, or a folder that `export` wrote.
        folder: As for `run`.

    Raises:
        InputError: The data cannot be read, there is no such model, or no image is left to score.
    """
    place = _path(workspace, "workspace")
    with _source(data if frames.is_frame(data) else _place(data, "data"), folder, params) as (source, settings):
        return Evaluation(**_call(dict, "evaluate", data=source, workspace=place, params=settings, model=str(model)))


def export(
    out: StrPath,
    workspace: StrPath = ".",
    *,
    model: int | str = "champion",
    format: ModelFormat = "onnx",
    int8: bool = False,
) -> Exported:
    """Write a folder that classifies images without Sightmill, as `sightmill export` does.

    Args:
        out: A new or empty folder, or an earlier export.
        workspace: The workspace's folder.
        model: "champion" or a version's number.
        format: "onnx", "tflite" or "savedmodel".
        int8: Quantise it to about a quarter of the size.

    Returns:
        What was written, with its `version` and `files`.

    Raises:
        InputError: There is no such model, or `out` holds other files.
        Failure: The converted model disagrees with the original.
    """
    if (chosen := str(format).lower()) not in get_args(ModelFormat):
        raise InputError(not_one_of("`format`", format, get_args(ModelFormat)))
    places = {"out": _path(out, "out"), "workspace": _path(workspace, "workspace")}
    return _call(Exported, "export", **places, model=str(model), model_format=chosen, int8=bool(int8))


def load(path: StrPath = ".", model: int | StrPath = "champion") -> Model:
    """Load a model to predict with.

    Args:
        path: A workspace, or a folder that `sightmill export` wrote.
        model: In a workspace, "champion" or a version's number.

    Raises:
        InputError: There is no such model, or its files are damaged.
    """
    folder, which = _path(path, "path"), str(model)
    if not (folder / Exported.FILE).is_file():
        if which == "champion" and not Workspace.at(folder).exists():
            raise InputError(f"{folder} is neither a Sightmill workspace nor a folder that `sightmill export` wrote.")
        export, number = _call(tuple[Path, int], "locate", workspace=folder, model=which)
        return Model(export, number)
    if which not in ("champion", str(version := Exported.read(folder).version)):
        raise InputError(f"{folder} holds only version {version}. To load version {which}, give its workspace.")
    return Model(folder, version)


@contextmanager
def _source(
    data: object, folder: StrPath | None, params: Mapping[str, Any] | None, keeper: Workspace | None = None
) -> Iterator[tuple[Path | str | None, dict[str, Any]]]:
    """A path and settings for the data. A DataFrame becomes a file, which `keeper` keeps for its later runs."""
    settings = _settings(params)
    if folder is not None or frames.is_frame(data):
        images = _place(folder or settings.get("data.images") or ".", "folder")
        settings["data.images"] = images.absolute() if isinstance(images, Path) else images
    if not frames.is_frame(data):
        yield None if data is None else _place(data, "data"), settings
        return
    content = frames.as_csv(data)
    with tempfile.TemporaryDirectory(prefix="sightmill-") as scratch:
        place = keeper.manifests if keeper else Path(scratch).resolve()
        file = place / f"{storage.digest(content.decode())}.csv"
        made = [path for path in (file, *file.parents) if not path.exists()]
        try:
            storage.write_if_changed(file, content)
        except OSError as error:
            raise InputError(f"Cannot write in {place.parent}: {error.strerror}. Choose another workspace.") from None
        try:
            with frames.named(file):
                yield file, settings
        except InputError:
            with suppress(OSError, InputError):
                if not (keeper and keeper.exists() and file.name in keeper.params.read_text("utf-8")):
                    for path in made:
                        path.unlink() if path == file else path.rmdir()
            raise


def _place(given: object, name: str) -> Path | str:
    """A path, or an address."""
    addresses.require_no_secret(given)
    return str(given) if addresses.is_address(given) else _path(given, name)


def _path(given: object, name: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"`{name}` must be a path, and is {given!r}.")
    return Path(os.path.expanduser(given))  # noqa: PTH111, since Path's own raises for an unknown user.


def _settings(params: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(params, Mapping | None):
        raise InputError(f'`params` must be a dict such as {{"train.epochs": 5}}, and is {params!r}.')
    return flatten(params or {})


def _plain(value: Any) -> Any:
    """For paths and NumPy's values. Anything else becomes text, which the param's own check then refuses."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _call(result: type[T], name: str, **arguments: Any) -> T:
    with tempfile.TemporaryDirectory(prefix="sightmill-") as scratch:
        (file := Path(scratch, "call.json")).write_text(json.dumps([name, arguments], default=_plain))
        variables = {progress.RELAY_VARIABLE: "1"}
        with processes.start(["sightmill.api.calls", str(file)], None, variables, stderr=subprocess.STDOUT) as process:
            try:
                failure, said = processes.relay(process)
            finally:
                process.communicate()
        if process.returncode:
            raise failure or Failure(
                f"Sightmill's process ended with status {process.returncode}. {''.join(said[-1:])}"
            )
        return storage.load(file, result)
