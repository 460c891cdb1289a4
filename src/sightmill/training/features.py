"""Give a training its backbone, and have the features of all its images in the cache before the first step."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import tensorflow as tf

from sightmill.artifacts.records import shards
from sightmill.backbone.features import Backbone, Frozen, NetworkBackbone
from sightmill.core import progress
from sightmill.networks.spec import HEAD
from sightmill.networks.weight_files import Arrays
from sightmill.training.devices import Placement
from sightmill.training.plan import Plan
from sightmill.training.tf_config import Member

# For the statistics of the features. Records are in the order of their hashes, so the first are a random sample.
_SAMPLE_VALUES = 50 << 20


@dataclass(frozen=True)
class _Pass:
    files: tuple[str, ...]
    rough: bool = True
    mirrored: bool = False

    def images(self, backbone: Backbone) -> Iterator[tuple[str, bytes]]:
        """Each with its name in the cache."""
        for record in read_records(self.files):
            yield backbone.name(record["key"].decode(), self.rough, self.mirrored), record["image"]

    def only(self, names: set[str], backbone: Backbone) -> Iterator[bytes]:
        """Each is taken out of `names`, so that a duplicate is not run twice."""
        for name, png in self.images(backbone):
            if name in names:
                names.remove(name)
                yield png


def with_backbone(plan: Plan, start: Arrays, placement: Placement) -> Plan:
    if plan.model.trainable == "all":
        return plan
    frozen = Frozen(plan.model, start, plan.data.image, plan.analysis.pixels, plan.precision)
    # One tower uses all of a CPU's cores.
    devices = placement.devices if placement.gpus else placement.devices[:1]
    return replace(plan, backbone=NetworkBackbone(frozen, plan.caches, devices))


def with_cache(plan: Plan) -> Plan:
    """The plan with its features cached, or as it was if they would not fit. `fill` then makes them."""
    if not (backbone := plan.backbone):
        return plan
    for option in (plan, replace(plan, test_records=None)):
        missing, present = lacking(option, backbone)
        if backbone.cache.has_room(missing):
            progress.note(f"Frozen layers: {missing:,} images to run, and {present:,} in the cache")
            return replace(option, is_cached=True)
    progress.note(
        f"The disk has no room for {missing * backbone.cache.image_bytes / 1e9:.1f} GB of cached features, so the "
        "frozen layers will run in every epoch. That is many times slower."
    )
    return plan


def lacking(plan: Plan, backbone: Backbone) -> tuple[int, int]:
    """How many features have yet to be made, and how many the cache has whole."""
    names = {name for each in _passes(plan) for name, _ in each.images(backbone)}
    missing = sum(backbone.cache.packed(name) is None for name in names)
    return missing, len(names) - missing


def fill(plan: Plan, member: Member | None = None) -> int:
    """Returns how many images were run. A cluster's member runs its share, and then waits for the others'."""
    if not (backbone := plan.backbone) or not plan.is_cached:
        return 0
    member, cache, done = member or Member(0, 1), backbone.cache, 0
    missing = {each: {name for name, _ in each.images(backbone) if not cache.has(name)} for each in _passes(plan)}
    own = {name for name in chain(*missing.values()) if int(name[:8], 16) % member.size == member.rank}
    meter = progress.Meter("Frozen layers", len(own))
    for each in [each for each, names in missing.items() if names & own]:
        pngs = each.only(own, backbone)
        for _ in backbone.features(pngs, rough=each.rough, mirrored=each.mirrored, cluster=plan.runtime.cluster):
            meter.update(done := done + 1)
    for name in chain(*missing.values()):
        while member.size > 1 and not cache.has(name):
            time.sleep(0.1)
    return done


def with_head(plan: Plan, start: Arrays) -> Arrays:
    """Add the weights that a new head takes from the training images' features."""
    backbone = plan.backbone
    if not backbone or plan.model.trainable != "head" or any(name.startswith(HEAD) for name in start):
        return start

    def sample() -> np.ndarray:
        size = max(1, min(1000, _SAMPLE_VALUES // math.prod(backbone.info.shape)))
        pngs = (record["image"] for record in islice(read_records(shards(plan.records, "train")), size))
        rows = backbone.features(pngs, rough=True, keep=plan.is_cached)
        return np.fromiter(rows, np.dtype((backbone.cache.format.dtype, backbone.info.shape)))

    return start | plan.network.head_start(sample)


def read_records(files: Sequence[str]) -> Iterator[dict[str, bytes]]:
    for record in chain.from_iterable(map(tf.compat.v1.io.tf_record_iterator, files)):
        fields = tf.train.Example.FromString(record).features.feature
        yield {name: field.bytes_list.value[0] for name, field in fields.items()}


def _passes(plan: Plan) -> list[_Pass]:
    """Test images are run here only because the devices are. Their features are the export's."""
    passes = [_Pass(tuple(shards(plan.records)))]
    if plan.train.flip:
        passes.append(_Pass(tuple(shards(plan.records, "*" if plan.train.refit else "train")), mirrored=True))
    return [*passes, _Pass(tuple(shards(plan.test_records)), rough=False)] if plan.test_records else passes
