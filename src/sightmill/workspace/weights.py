"""Decide where a training's first weights come from. It needs no TensorFlow."""

import re
from pathlib import Path

from sightmill.artifacts import Card, PixelStatistics, StartingWeights
from sightmill.core import InputError, storage
from sightmill.core.params.schema import ModelParams, Params
from sightmill.networks import catalogue
from sightmill.networks.weights import download, local_file
from sightmill.registry import location
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import export_of

IMAGENET = PixelStatistics(mean=(0.485, 0.456, 0.406), deviation=(0.229, 0.224, 0.225))


def identify(workspace: Workspace, params: Params) -> StartingWeights:
    """Also checks the network and downloads its weights, so that a failure comes before any long work."""
    model, network = params.model, catalogue.find(params.model.name)
    catalogue.check_size(network, params.image)
    if version_of(model):
        return _identify_version(workspace, model)
    # Every run comes here, so the file is read in full only by a training.
    if (path := locate(workspace, model, thorough=False)) is None:
        if model.trainable != "all":
            raise InputError(
                f"model.trainable is {model.trainable}, which would freeze random weights: {model.name} starts "
                "from scratch here. Set model.trainable=all, or name some weights in model.weights."
            )
        return StartingWeights("none", "none", None)
    if network.hub and model.weights.lower() == "auto":
        return StartingWeights(*network.hub, IMAGENET)
    return StartingWeights("file", storage.file_digest(path), IMAGENET)


def locate(workspace: Workspace, model: ModelParams, thorough: bool = True) -> Path | None:
    """A .safetensors file, an exported model's folder, or None for random weights."""
    if number := version_of(model):
        return export_of(workspace, number)
    if model.weights.lower() == "auto":
        hub = catalogue.find(model.name).hub
        return download(model.name, *hub, thorough) if hub else None
    return None if model.weights.lower() == "none" else local_file(workspace.resolve(model.weights))


def exposed_to(workspace: Workspace, model: ModelParams) -> set[str]:
    """The content hashes of the workspace's images that have shaped the first weights."""
    number = version_of(model)
    return Card.read(export_of(workspace, number)).exposed_to if number else set()


def version_of(model: ModelParams) -> str | None:
    match = re.fullmatch(r"version:\s*(\d+)", model.weights, re.IGNORECASE)
    return match[1] if match else None


def _identify_version(workspace: Workspace, model: ModelParams) -> StartingWeights:
    source = f"{model.name} {model.weights}"
    # A version never changes, so a run with nothing to do need not import MLflow to ask again.
    if workspace.start_weights.is_file() and (known := StartingWeights.read(workspace.start_weights)).source == source:
        return known
    if not workspace.exists() or not location.store_exists(workspace.store):
        raise InputError(f"model.weights is {model.weights}, but this workspace has no model yet. Set it to auto.")
    try:
        card = Card.read(Path(str(locate(workspace, model))))
    except InputError as error:
        raise InputError(f"model.weights is {model.weights}. {error}") from None
    if card.network != model.name:
        raise InputError(
            f"model.weights is {model.weights}, which is a {card.network}, but model.name is {model.name}. "
            f"Set model.name={card.network}, or choose another version."
        )
    return StartingWeights(source, card.identity, card.pixels)
