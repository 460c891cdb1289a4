"""Run the frozen layers once for each image, and cache their outputs."""

import hashlib
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

import numpy as np
import tensorflow as tf

from sightmill.artifacts.records import shards
from sightmill.core import progress, storage
from sightmill.networks.layers import Layers
from sightmill.networks.weight_files import Arrays, fitting
from sightmill.training.inputs import MIRRORED
from sightmill.training.loading import load, transform_layer
from sightmill.training.plan import Plan

_BATCH_PIXELS = 8 * 224 * 224
_QUEUED_BATCHES = 32
# Left free for checkpoints, the export and their copies in DVC and MLflow.
SPARE_BYTES = 2 << 30


def cache_features(plan: Plan, start: Arrays, cache: Path, config: tf.compat.v1.ConfigProto) -> Plan:
    """The plan with its features cached, or as it was if nothing is frozen or they would not fit."""
    if plan.model.trainable == "all":
        return plan
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        pixels = tf.compat.v1.placeholder(tf.float32, [None, plan.data.image["height"], plan.data.image["width"], 3])
        layers = Layers(training=False, seed=plan.train.seed)
        features = tf.cast(plan.network.frozen(plan.model, layers, tf.cast(pixels, plan.precision)), tf.float16)
        shape = tuple(features.shape[1:].as_list())
        folder = cache / storage.digest(
            _backbone(features, fitting(start, layers.weights)), asdict(plan.analysis.pixels)
        )
        pngs = tf.compat.v1.placeholder(tf.string, [None])
        standardised = transform_layer(plan.transform)({"image": pngs})["pixels"]
        folder.mkdir(parents=True, exist_ok=True)
        # `prune` keeps the folder that was used last.
        folder.touch()

        suffixes = ("", MIRRORED) if plan.train.flip else ("",)
        keys = {key for key, _ in _records(plan)}
        missing = {key + suffix for key in keys for suffix in suffixes if not (folder / (key + suffix)).exists()}
        needed = len(missing) * 2 * int(np.prod(shape))
        if missing and needed + SPARE_BYTES > shutil.disk_usage(folder).free:
            progress.note(
                f"The disk has no room for {needed / 1e9:.1f} GB of cached features, so the frozen layers "
                "will run in every epoch. That is several times slower."
            )
            return plan

        session.run([tf.compat.v1.global_variables_initializer(), tf.compat.v1.tables_initializer()])
        load(session, layers.weights, start)
        meter, done = progress.Meter("Frozen layers", len(missing)), 0
        size = max(1, min(256, _BATCH_PIXELS // (plan.data.image["height"] * plan.data.image["width"])))

        def run(batch: dict[str, bytes]) -> int:
            images = session.run(standardised, {pngs: list(batch.values())})
            outputs = session.run(features, {pixels: images[:, :, ::-1] if min(batch).endswith(MIRRORED) else images})
            for name, output in zip(batch, outputs, strict=True):
                storage.write_bytes(folder / name, output.tobytes())
            return len(batch)

        batches = (batch for suffix in suffixes if missing for batch in _batches(plan, missing, suffix, size))
        # Two at a time, so that the cores stay busy while one batch is decoded or written.
        with ThreadPoolExecutor(2) as pool:
            while queued := list(islice(batches, _QUEUED_BATCHES)):
                for count in pool.map(run, queued):
                    meter.update(done := done + count)
    progress.note(f"Frozen layers: ran {done:,} images, and found {len(keys) * len(suffixes) - done:,} in the cache")
    return replace(plan, features=folder, feature_shape=shape)


def _records(plan: Plan) -> Iterator[tuple[str, bytes]]:
    for shard in shards(plan.records):
        for record in tf.compat.v1.io.tf_record_iterator(shard):
            values = tf.train.Example.FromString(record).features.feature
            yield values["key"].bytes_list.value[0].decode(), values["image"].bytes_list.value[0]


def _batches(plan: Plan, missing: set[str], suffix: str, size: int) -> Iterator[dict[str, bytes]]:
    """PNGs by cache name. Each name is taken out of `missing`, so that a duplicate is not run twice."""
    batch = {}
    for key, png in _records(plan):
        if key + suffix in missing:
            missing.remove(key + suffix)
            batch[key + suffix] = png
        if len(batch) == size:
            yield batch
            batch = {}
    if batch:
        yield batch


def _backbone(features: tf.Tensor, arrays: Arrays) -> str:
    """A hash of the operations and the weights that make the features. No other change to the code alters it."""
    operations = tf.compat.v1.graph_util.extract_sub_graph(features.graph.as_graph_def(), [features.op.name])
    hasher = hashlib.sha256(operations.SerializeToString(deterministic=True))
    for _, array in sorted(arrays.items()):
        hasher.update(array.tobytes())
    return hasher.hexdigest()
