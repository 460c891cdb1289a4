"""Embed a bounded sample of the images with the trained network. An export tells from them what is familiar."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

import numpy as np
import tensorflow as tf

from sightmill.artifacts import NO_CLASS
from sightmill.artifacts.records import shards
from sightmill.core import progress
from sightmill.networks.layers import Layers
from sightmill.networks.spec import EMBEDDING
from sightmill.networks.weight_files import Arrays
from sightmill.preprocessing.transform import decode, standardise
from sightmill.training import devices
from sightmill.training.loading import load
from sightmill.training.plan import Plan

_MOST = {"train": 4000, "val": 2000}
_BATCH_PIXELS = 8 * 224 * 224


def embed(plan: Plan, weights: Arrays, placement: devices.Placement) -> Arrays:
    """What goes in the file `EMBEDDINGS`."""
    validation, found = set(plan.data.validation), {}
    size = max(1, min(256, _BATCH_PIXELS // (plan.data.image["height"] * plan.data.image["width"])))
    with (
        tf.Graph().as_default(),
        tf.compat.v1.Session(config=devices.session_config(plan.runtime, placement)) as session,
    ):
        with tf.device(placement.devices[0]):
            given, layers = _network(plan)
        load(session, layers.weights, weights)
        for split, most in _MOST.items():
            members = {
                name: [digest for digest in plan.data.seen.get(name, ()) if (digest in validation) == (split == "val")]
                for name in (*plan.analysis.classes, NO_CLASS)
            }
            # An image that is in both splits is listed only as a validation image.
            wanted = set(sample(members, most) or sample(plan.data.seen, most))
            records = progress.track(_records(plan, split, wanted), "Embedding", len(wanted))
            digests, rows = list[str](), []
            while batch := dict(islice(records, size)):
                inputs = (
                    plan.features.read(list(map(bytes.decode, batch.values()))) if plan.features else [*batch.values()]
                )
                digests += batch
                rows.append(session.run(layers.taps[EMBEDDING], {given: inputs}))
            found[f"{split}/embeddings"] = np.concatenate(rows).astype(np.float16)
            found[f"{split}/digests"] = np.array([list(digest.encode()) for digest in digests], np.uint8)
    return found


def sample(classes: Mapping[str, Sequence[str]], most: int) -> list[str]:
    """The classes take turns, so that a rare one is whole. Each is in the order of its hashes, which is random."""
    return list(islice(filter(None, dict.fromkeys(chain.from_iterable(zip_longest(*classes.values())))), most))


def _network(plan: Plan) -> tuple[tf.Tensor, Layers]:
    """Its input is cached features, or PNGs if there is no cache."""
    layers, image, pixels = Layers(training=False), plan.data.image, plan.analysis.pixels
    if plan.features:
        x = given = tf.compat.v1.placeholder(tf.float16, [None, *plan.features.shape])
    else:
        given = tf.compat.v1.placeholder(tf.string, [None])
        x = standardise(decode(given, image["height"], image["width"]), pixels.mean, pixels.deviation)
        if plan.model.trainable != "all":
            x = tf.cast(plan.network.frozen(plan.model, layers, tf.cast(x, plan.precision)), tf.float16)
    plan.network.logits(plan.model, layers, tf.cast(x, tf.float32), len(plan.analysis.classes), plan.data.task)
    return given, layers


def _records(plan: Plan, split: str, wanted: set[str]) -> Iterator[tuple[str, bytes]]:
    """Each wanted digest once, with its name in the feature cache, or its PNG."""
    field, suffix, remaining = "key" if plan.features else "image", plan.feature_suffix.encode(), set(wanted)
    for record in chain.from_iterable(map(tf.compat.v1.io.tf_record_iterator, shards(plan.records, split))):
        values = tf.train.Example.FromString(record).features.feature
        if (digest := values["digest"].bytes_list.value[0].decode()) in remaining:
            remaining.remove(digest)
            yield digest, values[field].bytes_list.value[0] + suffix
