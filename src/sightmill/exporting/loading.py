"""Load a model, and have it answer, so that damage is found at once and is never taken for a bad image."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from sightmill.artifacts import Card, Exported
from sightmill.core.errors import DamagedFile, InputError
from sightmill.inference.classifier import Classifier


def blank_image() -> bytes:
    Image.new("RGB", (8, 8), "grey").save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def load(folder: Path, version: int) -> Classifier:
    """From a version's own export, or from an exported folder."""
    try:
        card, model = Card.read(folder), Classifier(folder)
        [answer] = model.answers([blank_image()])
        if isinstance(answer, str):
            raise ValueError(answer)
        if len(answer.probabilities) != len(card.classes) or not np.isfinite(answer.probabilities).all():
            raise ValueError(answer)
    # Each of a model's files has its own reader, and each reader its own errors.
    except Exception as error:
        if isinstance(error, InputError | MemoryError) and not isinstance(error, DamagedFile):
            raise
        is_exported = (folder / Exported.FILE).is_file()
        fix = (
            "Export it again, to a new folder"
            if is_exported
            else "Restore that folder from a backup, or promote another version"
        )
        raise InputError(
            f"Version {version} cannot be loaded, since a file in {folder} is damaged or missing. {fix}."
        ) from error
    return model
