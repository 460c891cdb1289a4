"""Everything that one training needs, in a form that can be handed to another process."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import InstanceOf

from sightmill.artifacts import Analysis, Summary
from sightmill.artifacts.records import shards
from sightmill.backbone.features import Backbone
from sightmill.core import InputError
from sightmill.core.params.schema import Metric, ModelParams, RuntimeParams, TrainParams
from sightmill.networks import catalogue
from sightmill.networks.spec import Network
from sightmill.training import task

# As a share of those up to the best epoch. In cross-validation it equalled a whole second training.
_REFIT_STEPS = 0.25
_BANK_PIXELS = 8 * 224 * 224


@dataclass(frozen=True)
class Plan:
    model: ModelParams
    train: TrainParams
    runtime: RuntimeParams
    data: Summary
    analysis: Analysis
    records: Path
    transform: Path
    caches: Path
    # Checkpoints and TensorBoard events. It is named by the fingerprint, so only the same training resumes.
    folder: Path
    start_weights: Path | None
    # float32 or bfloat16.
    precision: str
    # A hash of all but the records that determines a full training.
    recipe: str
    # Only their features are made, for the stages that follow.
    test_records: Path | None = None
    # None if nothing is frozen, and when the plan is handed on, since each process makes its own.
    backbone: InstanceOf[Backbone] | None = None
    # Whether the disk has room for all of the backbone's features.
    is_cached: bool = False
    # It goes on from the best epoch, and trains on the validation images too.
    is_refit: bool = False
    # The validation images that a refit leaves to calibration.
    held_out: tuple[str, ...] = ()

    @property
    def network(self) -> Network:
        return catalogue.find(self.model.name)

    @property
    def task(self) -> task.OneLabel:
        return task.of(self.analysis.classes, self.data.task)

    @property
    def training_shards(self) -> list[str]:
        return shards(self.records, "*" if self.is_refit else "train")

    @property
    def training_images(self) -> int:
        return self.data.sizes["train"] + self.is_refit * self.data.sizes["val"] - len(self.held_out)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.training_images / self.train.batch_size)

    @property
    def steps(self) -> int:
        return min(self.train.epochs * self.steps_per_epoch, self.train.max_steps or 2**62)

    @property
    def metric(self) -> Metric:
        return self.task.metric(self.train.metric, self.data.counts["train"])

    @property
    def weighs_classes(self) -> bool:
        chosen = self.train.class_weights
        return self.metric == "balanced_accuracy" if chosen == "auto" else bool(chosen)

    @property
    def workers_start(self) -> Path:
        return self.folder / "start.safetensors"

    @property
    def workers_epochs(self) -> Path:
        return self.folder / "epochs"

    @property
    def refit_folder(self) -> Path:
        return self.folder / "refit"

    def for_its_task(self) -> "Plan":
        """A bank takes one pass over every image. Its features are the export's own, since they set the threshold."""
        if self.task.has_loss:
            return self
        if self.model.trainable == "all":
            raise InputError(
                "Learning from good images alone needs frozen, pretrained layers, and model.trainable is all. "
                "Add --network dinov2_small."
            )
        batch_size = max(1, min(64, _BANK_PIXELS // (self.data.image["height"] * self.data.image["width"])))
        once = {"epochs": 1, "max_steps": None, "batch_size": batch_size, "flip": False, "crop": False}
        return replace(self, train=self.train.model_copy(update=once), precision="float32", is_refit=True)

    def refit_after(self, step: int) -> "Plan":
        train = self.train.model_copy(update={"max_steps": math.ceil(_REFIT_STEPS * step), "patience": None})
        return replace(self, train=train, folder=self.refit_folder, is_refit=True, held_out=self._half_of_validation())

    def _half_of_validation(self) -> tuple[str, ...]:
        """Of each class, rounded up, with their relatives."""
        validation, units = set(self.data.validation), self.data.units
        classes = ([units.get(d, d) for d in digests if d in validation] for digests in self.data.seen.values())
        chosen = {unit for members in classes for unit in sorted(set(members))[::2]}
        return tuple(digest for digest in self.data.validation if units.get(digest, digest) in chosen)

    def on_all_images(self, share: float) -> "Plan":
        """For a share of its length, from the start."""
        epochs, steps = (count and math.ceil(share * count) for count in (self.train.epochs, self.train.max_steps))
        train = self.train.model_copy(update={"epochs": epochs, "max_steps": steps})
        return replace(self, train=train, folder=self.refit_folder, is_refit=True)

    def cut_to(self, steps: int) -> "Plan":
        return replace(self, train=self.train.model_copy(update={"max_steps": steps}))

    def epoch_of(self, step: int) -> int:
        return math.ceil(step / self.steps_per_epoch)

    def ends_epoch(self, step: int) -> bool:
        """To a refit, which has no images left to choose an epoch with, all of it is one."""
        return step == self.steps or (0 < step < self.steps and step % self.steps_per_epoch == 0 and not self.is_refit)
