"""`sightmill export`: write a version to a folder that works without Sightmill or the workspace."""

import shutil
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

from sightmill.api import outputs
from sightmill.artifacts import SAVED_MODEL, Card, Exported, Index, ModelFormat
from sightmill.core import InputError, progress, storage
from sightmill.exporting import agreement, folder, loading
from sightmill.inference.classifier import Classifier
from sightmill.reports import model_card
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import trained_store

_IMAGES_CHECKED = 200


@dataclass(frozen=True)
class Result:
    exported: Exported
    bytes: int
    agreement: agreement.Agreement
    # What the images that it was checked on are.
    checked_on: str


def export(workspace: Workspace, which: str, target: Path, model_format: ModelFormat, int8: bool) -> Result:
    if int8 and model_format == "savedmodel":
        raise InputError("A SavedModel cannot be quantised. Leave out --int8, or use --format onnx or tflite.")
    outputs.require_outside(target, workspace)
    store = trained_store(workspace)
    version = store.find(which)
    exported = Exported(store.name, int(version.version), model_format, int8, [])
    source = store.export_of(exported.version)
    with folder.replacing(target) as new:
        original = loading.load(source, exported.version)
        pngs, checked_on = _images(workspace, source, original)
        progress.heading(f"Converting version {exported.version} ({Card.read(source).network})")
        _convert(source, new, model_format, int8)
        folder.furnish(new, source, model_format)
        agreed = agreement.require(original, Classifier(new), pngs, int8)
        data = run.data.params.get("data.path") if (run := store.run(version.run_id)) else None
        created = datetime.fromtimestamp(version.creation_timestamp / 1000)
        model_card.write(new, exported, created, version.tags, data and Path(data).name, agreed)
        (exported := folder.listed(exported, new)).write(new)
        size = sum((new / name).stat().st_size for name in exported.files)
    return Result(exported, size, agreed, checked_on)


def _images(workspace: Workspace, export: Path, model: Classifier) -> tuple[list[bytes], str]:
    """A model is too sure of its own images to show a difference on them, so they are the last resort."""
    paths = Index.read(workspace.index).paths if workspace.index.is_file() else {}
    unseen = paths.keys() - Card.read(export).exposed_to
    files = (workspace.images / paths[digest] for digest in sorted(unseen or paths))
    pngs = list(islice((png for png in map(model.normalise, files) if isinstance(png, bytes)), _IMAGES_CHECKED))
    if not pngs:
        raise InputError(
            f"An export is checked on the images in {workspace.images}, which are gone. Use `dvc checkout`."
        )
    return pngs, "images that it did not learn from" if unseen else "its training images"


def _convert(export: Path, target: Path, model_format: ModelFormat, int8: bool) -> None:
    # Imported late: each takes seconds.
    from sightmill.training import pixel_graph

    if model_format == "savedmodel":
        shutil.copytree(export / SAVED_MODEL, target / SAVED_MODEL, copy_function=shutil.copyfile)
    elif model_format == "tflite":
        storage.write_bytes(target / "model.tflite", pixel_graph.to_tflite(pixel_graph.freeze(export, 1), int8))
    else:
        from sightmill.exporting import onnx_model

        graph = pixel_graph.freeze(export, None)
        onnx_model.convert(graph, pixel_graph.outputs(graph), target / "model.onnx", int8)
