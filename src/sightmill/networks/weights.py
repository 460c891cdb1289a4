"""Decide where a training's first weights come from, and fetch them. It needs no TensorFlow."""

import re
from dataclasses import dataclass
from pathlib import Path

from sightmill.artifacts.card import Card, PixelStatistics
from sightmill.core import progress, storage
from sightmill.core.errors import InputError
from sightmill.core.params.schema import ModelParams
from sightmill.core.workspace import Workspace
from sightmill.registry import catalogue, location

# Repository and revision on huggingface.co. Both are Apache-2.0.
PRETRAINED = {
    "resnet50": ("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "resnet18": ("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
}
IMAGENET = PixelStatistics(mean=(0.485, 0.456, 0.406), deviation=(0.229, 0.224, 0.225))


@dataclass(frozen=True)
class Start:
    """What determines the first weights. It holds no path, so it is the same on every machine."""

    source: str
    identity: str
    # What the weights were trained with. None means that they are measured on the training split.
    pixels: PixelStatistics | None


def identify(model: ModelParams, workspace: Workspace) -> Start:
    """Also checks and downloads the weights, so that a failure comes before any long work."""
    if _from_scratch(model):
        if model.trainable != "all":
            raise InputError(
                f"model.trainable is {model.trainable}, which would freeze random weights: {model.name} starts "
                "from scratch here. Set model.trainable=all, or name some weights in model.weights."
            )
        return Start("none", "none", None)
    if version_of(model):
        return _identify_version(model, workspace)
    if model.weights.lower() == "auto":
        _download(model.name)
        return Start(*PRETRAINED[model.name], IMAGENET)
    return Start("file", storage.file_digest(_local_file(model, workspace)), IMAGENET)


def locate(model: ModelParams, workspace: Workspace) -> Path | None:
    """A .safetensors file, an exported model's folder, or None for random weights."""
    if _from_scratch(model):
        return None
    if number := version_of(model):
        return catalogue.export_of(workspace, number)
    return _download(model.name) if model.weights.lower() == "auto" else _local_file(model, workspace)


def _from_scratch(model: ModelParams) -> bool:
    return model.weights.lower() == "none" or (model.weights.lower() == "auto" and model.name not in PRETRAINED)


def version_of(model: ModelParams) -> str | None:
    match = re.fullmatch(r"version:\s*(\d+)", model.weights, re.IGNORECASE)
    return match[1] if match else None


def _identify_version(model: ModelParams, workspace: Workspace) -> Start:
    source = f"{model.name} {model.weights}"
    # A version never changes, so a run with nothing to do need not import MLflow to ask again.
    if workspace.start_weights.is_file() and (known := storage.load(workspace.start_weights, Start)).source == source:
        return known
    if not workspace.exists() or not location.store_exists(workspace):
        raise InputError(f"model.weights is {model.weights}, but this workspace has no model yet. Set it to auto.")
    try:
        card = Card.read(Path(str(locate(model, workspace))))
    except InputError as error:
        raise InputError(f"model.weights is {model.weights}. {error}") from None
    if card.network != model.name:
        raise InputError(
            f"model.weights is {model.weights}, which is a {card.network}, but model.name is {model.name}. "
            f"Set model.name={card.network}, or choose another version."
        )
    return Start(source, card.identity, card.pixels)


def _local_file(model: ModelParams, workspace: Workspace) -> Path:
    from safetensors import SafetensorError, safe_open

    path = workspace.resolve(model.weights)
    if not path.is_file():
        raise InputError(
            f"model.weights names {path}, which is not a file. Give a .safetensors file, auto, none or version:N."
        )
    try:
        with safe_open(path, framework="numpy"):
            return path
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is not a readable .safetensors file ({error}). Download it again.") from None


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, logging, try_to_load_from_cache

    repository, revision = PRETRAINED[name]
    if isinstance(cached := try_to_load_from_cache(repository, "model.safetensors", revision=revision), str):
        return Path(cached)
    progress.heading(f"Downloading {repository} from huggingface.co")
    # Its retries and notices would come on top of the one message below.
    logging.set_verbosity(logging.CRITICAL)
    try:
        return Path(hf_hub_download(repository, "model.safetensors", revision=revision))
    # The hub client raises its own errors and those of its HTTP library.
    except Exception as error:
        cause = str(error.__cause__ or error).strip().split("\n")[0].rstrip(".")
        raise InputError(
            f"Could not download the {name} weights ({cause}). Check the network, or fetch "
            f"https://huggingface.co/{repository}/resolve/{revision}/model.safetensors elsewhere "
            "and set model.weights to that file."
        ) from None
