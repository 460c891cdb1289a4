"""Starting params that suit a dataset."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from sightmill.artifacts import ANOMALY, Task
from sightmill.data.sources.listing import Listing
from sightmill.networks import catalogue
from sightmill.networks.spec import Network
from sightmill.workspace.survey import Survey, depth_settings

# Images with no longer side than this carry too little detail for a network pretrained on photos.
TINY_SIDE = 64
# Below this many images a larger batch leaves too few steps, and resnet20 does no better than cnn.
MANY_IMAGES = 10_000
MOST_EPOCHS = 40
# With more images, the validation split alone is large enough.
MOST_FOR_FOLDS = 5_000
PHOTOS = "dinov2_small"
# Good only, nothing can be raced. An image keeps its shape and its detail, within the areas of these two squares.
GOOD_ONLY_SIDES = (224, 448)
_LONGEST_SIDE = 2016
# Every preset assumes the defaults of these, so a move to another network puts them back.
ASSUMED = (
    *("model.weights", "model.pooling"),
    *("train.optimizer", "train.schedule", "train.warmup", "train.label_smoothing"),
)
# What a race can choose, with the settings that each stands for.
RACED = {"size": ("image.height", "image.width"), "crop": ("train.crop",)}


class Choice(NamedTuple):
    settings: dict[str, Any]
    description: str


def choose(survey: Survey, chosen: Mapping[str, Any]) -> Choice:
    """The preset for these images, around the network that the user has `chosen`, if any."""
    tiny = max(survey.height, survey.width) <= TINY_SIDE
    many = survey.training_images >= MANY_IMAGES
    suited = ("resnet20" if many and survey.colour else "cnn") if tiny and not survey.good_label else PHOTOS
    network = catalogue.find(name := str(chosen.get("model.name", suited)).strip().lower())
    trainable = "all" if chosen.get("model.weights") == "none" else next(iter(network.presets))
    trainable = str(chosen.get("model.trainable", trainable)).lower()
    preset = network.presets.get(trainable, network.presets["all"])
    shrink = min(1, TINY_SIDE / max(survey.height, survey.width))
    height, width = (network.side or max(16, round(side * shrink)) for side in (survey.height, survey.width))
    batch_size = preset.batch_size if many else min(preset.batch_size, 32)
    epochs_for_steps = math.ceil(preset.least_steps * batch_size / survey.training_images)
    can_fold = survey.task is Task.ONE_LABEL
    folds = preset.folds if can_fold and survey.training_images <= MOST_FOR_FOLDS else 1
    train = asdict(preset) | {
        "batch_size": batch_size,
        "folds": folds,
        # Without folds, the validation images are all that confidence can be calibrated on.
        "refit": preset.folds > 1 and chosen.get("train.folds", folds) != 1,
        "epochs": max(preset.epochs, min(epochs_for_steps, MOST_EPOCHS)),
    }
    settings = {"model.name": name, "model.trainable": trainable, "image.height": height, "image.width": width}
    settings |= {f"train.{key}": value for key, value in train.items() if key != "least_steps"}
    settings["race.choose"] = left_to_race(chosen) if preset.folds > 1 and can_fold else []
    if survey.good_label:
        # The label is written down, so that the first defect among the training images does not change the task.
        settings |= _detailed(survey, network) | {"race.choose": [], "data.good_label": survey.good_label}
    final = {**settings, **chosen}
    size, usual = f"{name} at {final['image.width']}x{final['image.height']}", f"{survey.width}x{survey.height}"
    if good := survey.good_label:
        description = (
            f"Learning from the images of {good} alone (typically {usual}), with {size}. "
            f"It will answer {good}, or {ANOMALY} for an image that differs from them."
        )
    else:
        description = (
            f"Preset for {'tiny images' if tiny else 'photos'} (typically {usual}): {size}, "
            f"trainable {final['model.trainable']}, epochs {final['train.epochs']}."
        )
    return Choice(settings, f"{description} Change it in params.yaml.")


def _detailed(survey: Survey, network: Network) -> dict[str, int]:
    own = math.sqrt(survey.height * survey.width)
    scale = min(max(own, GOOD_ONLY_SIDES[0]), GOOD_ONLY_SIDES[1]) / own
    sides = {"image.height": survey.height, "image.width": survey.width}
    fitted = {key: network.patch * round(scale * side / network.patch) for key, side in sides.items()}
    return {
        key: min(max(side, network.least_side, 2 * network.patch, 8), _LONGEST_SIDE) for key, side in fitted.items()
    }


def left_to_race(chosen: Collection[str], wanted: Iterable[str] = RACED) -> list[str]:
    """The user's own settings always win."""
    return [name for name in wanted if set(RACED[name]).isdisjoint(chosen)]


def with_depth(choice: Choice, listing: Listing, chosen: Mapping[str, Any]) -> Choice:
    """For a workspace's first images only, since its models must go on reading them alike."""
    if "image.bits" in chosen or not (settings := depth_settings(listing)):
        return choice
    bits = settings["image.bits"]
    return Choice(
        choice.settings | settings, f"{choice.description} The 16-bit files hold {bits}-bit data: image.bits={bits}."
    )
