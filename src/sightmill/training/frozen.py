"""Run the frozen layers once for each image, on every device, and cache their outputs."""

import hashlib
import math
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import tensorflow as tf

from sightmill.artifacts import Backbone
from sightmill.artifacts.records import shards
from sightmill.backbone.cache import FeatureCache
from sightmill.core import progress, storage
from sightmill.networks.layers import Layers
from sightmill.networks.spec import HEAD
from sightmill.networks.weight_files import Arrays, fitting
from sightmill.preprocessing.transform import decode, standardise
from sightmill.training import devices
from sightmill.training.inputs import MIRRORED
from sightmill.training.loading import load
from sightmill.training.plan import Plan
from sightmill.training.tf_config import Member

# A CPU is quickest on a batch that stays in its cache. A GPU gets eight times as many.
_BATCH_PIXELS = 4 * 224 * 224
_QUEUED_BATCHES = 32
# For the statistics of the features. Records are in the order of their hashes, so the first are a random sample.
_SAMPLE_BYTES = 100 << 20


@dataclass(frozen=True)
class _Pass:
    files: tuple[str, ...]
    precision: str
    # What follows an image's key in the name of its cache file.
    suffix: str


class _Tower:
    """The frozen layers on one device."""

    def __init__(self, plan: Plan, precision: str, device: str | None = None) -> None:
        self._layers, size = Layers(training=False), (plan.data.image["height"], plan.data.image["width"])
        with tf.Graph().as_default() as self._graph:
            with tf.device(device):
                self._pixels = tf.compat.v1.placeholder(tf.float32, [None, *size, 3])
                frozen = plan.network.frozen(plan.model, self._layers, tf.cast(self._pixels, precision))
                self.features = tf.cast(frozen, tf.float16)
            # A function's name ends in a count of all that the process has traced.
            self._operations = re.sub(r"(__inference_\w+)_\d+", r"\1", str(self._graph.as_graph_def())).encode()
            self._pngs = tf.compat.v1.placeholder(tf.string, [None])
            self._standardised = standardise(decode(self._pngs, *size), **asdict(plan.analysis.pixels))

    def key(self, start: Arrays) -> str:
        """A hash of the operations and the weights. No other change to the code alters it."""
        hasher = hashlib.sha256(self._operations)
        for _, array in sorted(fitting(start, self._layers.weights).items()):
            hasher.update(array.tobytes())
        return hasher.hexdigest()

    def open(self, stack: ExitStack, start: Arrays, config: tf.compat.v1.ConfigProto) -> "_Tower":
        self._session = tf.compat.v1.Session(graph=self._graph, config=config)
        stack.callback(self._session.close)
        load(self._session, self._layers.weights, start)
        return self

    def outputs(self, pngs: dict[str, bytes]) -> np.ndarray:
        images = self._session.run(self._standardised, {self._pngs: list(pngs.values())})
        images = images[:, :, ::-1] if min(pngs).endswith(MIRRORED) else images
        return self._session.run(self.features, {self._pixels: images})

    def run(self, pngs: dict[str, bytes], cache: FeatureCache) -> int:
        for name, output in zip(pngs, self.outputs(pngs), strict=True):
            cache.write(name, output)
        return len(pngs)


def identify(plan: Plan, start: Arrays) -> Backbone | None:
    """None if nothing is frozen."""
    if plan.model.trainable == "all":
        return None
    exact = _Tower(plan, "float32")
    suffix = "" if plan.precision == "float32" else f".{_Tower(plan, plan.precision).key({})[:8]}"
    key = storage.digest(exact.key(start), asdict(plan.analysis.pixels))
    return Backbone(key, tuple(exact.features.shape[1:].as_list()), suffix)


def with_cache(plan: Plan, backbone: Backbone, cache: Path) -> Plan:
    """The plan with a place for its features, or as it was if they would not fit. `fill` then makes them."""
    features = FeatureCache(cache / backbone.key, backbone.shape)
    cached = replace(plan, features=features, feature_suffix=backbone.suffix)
    for option in (cached, replace(cached, test_records=None)):
        names = {name for each in _passes(option) for name, _ in _records(each)}
        missing = sum(not features.has_intact(name) for name in names)
        if features.has_room(missing):
            progress.note(f"Frozen layers: {missing:,} images to run, and {len(names) - missing:,} in the cache")
            return option
    progress.note(
        f"The disk has no room for {missing * features.image_bytes / 1e9:.1f} GB of cached features, so the frozen "
        "layers will run in every epoch. That is many times slower."
    )
    return plan


def fill(plan: Plan, start: Arrays, placement: devices.Placement, member: Member | None = None) -> int:
    """Returns how many images were run. A cluster's member runs its share, and then waits for the others'."""
    if not (cache := plan.features):
        return 0
    member, done = member or Member(0, 1), 0
    missing = {each: {name for name, _ in _records(each) if not cache.has(name)} for each in _passes(plan)}
    shares = {
        each: {n for n in names if int(n[:8], 16) % member.size == member.rank} for each, names in missing.items()
    }
    meter = progress.Meter("Frozen layers", sum(map(len, shares.values())))
    pixels = _BATCH_PIXELS * (8 if placement.gpus else 1)
    size = max(1, min(256, pixels // (plan.data.image["height"] * plan.data.image["width"])))
    config = devices.session_config(plan.runtime, placement)
    for each, share in shares.items():
        # An image that is in two splits may have been run by now.
        if not (share := {name for name in share if not cache.has(name)}):
            continue
        with ExitStack() as stack:
            towers = [_Tower(plan, each.precision, device).open(stack, start, config) for device in placement.devices]
            # Two batches a device, so that it stays busy while one is decoded or written.
            pool = stack.enter_context(ThreadPoolExecutor(2 * len(towers)))
            stack.callback(pool.shutdown, cancel_futures=True)
            batches = _batches(each, share, size)
            while queued := list(islice(batches, _QUEUED_BATCHES)):
                for count in pool.map(_Tower.run, cycle(towers), queued, cycle([cache])):
                    meter.update(done := done + count)
    for name in set().union(*missing.values()):
        while member.size > 1 and not cache.has(name):
            time.sleep(0.1)
    return done


def with_head(plan: Plan, start: Arrays, placement: devices.Placement) -> Arrays:
    """Add the weights that a new head takes from the training images' features. Call it after `fill`."""
    if plan.model.trainable != "head" or any(name.startswith(HEAD) for name in start):
        return start
    return start | plan.network.head_start(partial(_sample, plan, start, placement))


def _sample(plan: Plan, start: Arrays, placement: devices.Placement) -> np.ndarray:
    records = _records(_Pass(tuple(shards(plan.records, "train")), plan.precision, plan.feature_suffix))
    if cache := plan.features:
        return cache.read([name for name, _ in islice(records, _sample_size(cache.shape))])
    with ExitStack() as stack:
        tower = _Tower(plan, plan.precision).open(stack, start, devices.session_config(plan.runtime, placement))
        first = islice(records, _sample_size(tower.features.shape[1:]))
        return np.concatenate([tower.outputs({name: png}) for name, png in first])


def _sample_size(shape: Sequence[int]) -> int:
    return max(1, min(1000, _SAMPLE_BYTES // (2 * math.prod(shape))))


def _passes(plan: Plan) -> list[_Pass]:
    """Test images are run here only because the devices are. Their features are the export's: float32."""
    passes = [_Pass(tuple(shards(plan.records)), plan.precision, plan.feature_suffix)]
    if plan.train.flip:
        files = shards(plan.records, "*" if plan.train.refit else "train")
        passes.append(_Pass(tuple(files), plan.precision, plan.feature_suffix + MIRRORED))
    return [*passes, _Pass(tuple(shards(plan.test_records)), "float32", "")] if plan.test_records else passes


def _records(each: _Pass) -> Iterator[tuple[str, bytes]]:
    for shard in each.files:
        for record in tf.compat.v1.io.tf_record_iterator(shard):
            values = tf.train.Example.FromString(record).features.feature
            yield values["key"].bytes_list.value[0].decode() + each.suffix, values["image"].bytes_list.value[0]


def _batches(each: _Pass, names: set[str], size: int) -> Iterator[dict[str, bytes]]:
    """PNGs by cache name. Each name is taken out of `names`, so that a duplicate is not run twice."""
    batch = {}
    for name, png in _records(each):
        if name in names:
            names.remove(name)
            batch[name] = png
        if len(batch) == size:
            yield batch
            batch = {}
    if batch:
        yield batch
