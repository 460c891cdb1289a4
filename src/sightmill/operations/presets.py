"""Starting params that suit a dataset."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sightmill.data.sources.survey import Survey

# Images with no longer side than this carry too little detail for a network pretrained on photos.
TINY_SIDE = 64
# Below this many images a larger batch leaves too few steps, and resnet20 does no better than cnn.
MANY_IMAGES = 10_000


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    crop: bool
    flip: bool
    # A small dataset gets more epochs, so that training takes about this many steps.
    least_steps: int


FINE_TUNING = {
    "head": Recipe(15, 32, 0.01, 0.0, crop=False, flip=False, least_steps=400),
    "last_stage": Recipe(8, 32, 0.006, 0.0, crop=True, flip=False, least_steps=140),
    "all": Recipe(8, 16, 0.001, 0.01, crop=True, flip=True, least_steps=200),
}
FROM_SCRATCH = {
    "resnet20": Recipe(10, 128, 0.01, 0.05, crop=True, flip=True, least_steps=600),
    "cnn": Recipe(5, 128, 0.004, 0.05, crop=False, flip=False, least_steps=400),
}
MOST_EPOCHS = 40


@dataclass(frozen=True)
class Preset:
    settings: dict[str, Any]
    description: str


def choose(survey: Survey, chosen: Mapping[str, Any]) -> Preset:
    """The preset for these images, around the network that the user has `chosen`, if any."""
    tiny = max(survey.height, survey.width) <= TINY_SIDE
    many = survey.training_images >= MANY_IMAGES
    suited = ("resnet20" if many and survey.colour else "cnn") if tiny else "resnet50"
    name = str(chosen.get("model.name", suited)).lower()
    if name in FROM_SCRATCH:
        trainable, recipe = "all", FROM_SCRATCH[name]
        shrink = min(1, TINY_SIDE / max(survey.height, survey.width))
        height, width = (max(16, round(side * shrink)) for side in (survey.height, survey.width))
    else:
        trainable = "all" if chosen.get("model.weights") == "none" else "last_stage"
        trainable = str(chosen.get("model.trainable", trainable)).lower()
        recipe = FINE_TUNING.get(trainable, FINE_TUNING["all"])
        height = width = 224
    batch_size = recipe.batch_size if many else min(recipe.batch_size, 32)
    epochs_for_steps = math.ceil(recipe.least_steps * batch_size / survey.training_images)
    settings = {
        "model.name": name,
        "model.trainable": trainable,
        "image.height": height,
        "image.width": width,
        "train.epochs": max(recipe.epochs, min(epochs_for_steps, MOST_EPOCHS)),
        "train.batch_size": batch_size,
        "train.learning_rate": recipe.learning_rate,
        "train.weight_decay": recipe.weight_decay,
        "train.crop": recipe.crop,
        "train.flip": recipe.flip,
    }
    final = {**settings, **chosen}
    description = (
        f"Preset for {'tiny images' if tiny else 'photos'} (typically {survey.width}x{survey.height}): "
        f"{name} at {final['image.width']}x{final['image.height']}, trainable {final['model.trainable']}, "
        f"epochs {final['train.epochs']}. Change it in params.yaml."
    )
    return Preset(settings, description)
