"""Embed a bounded sample of the images with the trained network. An export tells from them what is familiar."""

import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

import numpy as np
import tensorflow as tf
from PIL import Image

from sightmill.artifacts import NO_CLASS
from sightmill.artifacts.records import shards
from sightmill.artifacts.reference import exposure
from sightmill.core import progress
from sightmill.networks.layers import Layers
from sightmill.networks.spec import EMBEDDING
from sightmill.networks.weight_files import Arrays
from sightmill.training import devices
from sightmill.training.features import read_records
from sightmill.training.inputs import as_transformed
from sightmill.training.model import load
from sightmill.training.plan import Plan

_MOST = {"train": 4000, "val": 2000}
_BATCH_PIXELS = 8 * 224 * 224


def embed(plan: Plan, weights: Arrays, placement: devices.Placement) -> Arrays:
    """What goes in the file `EMBEDDINGS`."""
    validation, digests, exposures, rows = set(plan.data.validation), list[str](), list[np.ndarray](), []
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
            pngs = _images(plan, split, wanted, digests, exposures)
            inputs = plan.backbone.features(pngs, rough=True, keep=plan.is_cached) if plan.backbone else pngs
            remaining = progress.track(inputs, "Embedding", len(wanted))
            while batch := list(islice(remaining, size)):
                rows.append(session.run(layers.taps[EMBEDDING], {given: batch}).astype(np.float16))
    return {
        "embeddings": np.concatenate(rows),
        "digests": np.array([list(digest.encode()) for digest in digests], np.uint8),
        "exposures": np.array(exposures, np.float32),
    }


def sample(classes: Mapping[str, Sequence[str]], most: int) -> list[str]:
    """The classes take turns, so that a rare one is whole. Each is in the order of its hashes, which is random."""
    return list(islice(filter(None, dict.fromkeys(chain.from_iterable(zip_longest(*classes.values())))), most))


def _network(plan: Plan) -> tuple[tf.Tensor, Layers]:
    """Its input is the backbone's features, or PNGs if nothing is frozen."""
    layers = Layers(training=False)
    if plan.backbone:
        x = given = tf.compat.v1.placeholder(plan.backbone.cache.format.dtype, [None, *plan.backbone.info.shape])
    else:
        given = tf.compat.v1.placeholder(tf.string, [None])
        x = as_transformed(plan, given)
    plan.network.logits(plan.model, layers, tf.cast(x, tf.float32), len(plan.analysis.classes), plan.data.task)
    return given, layers


def _images(plan: Plan, split: str, wanted: set[str], found: list[str], exposures: list[np.ndarray]) -> Iterator[bytes]:
    """Each wanted image once. Its digest is added to `found`, and its exposure to `exposures`."""
    remaining = set(wanted)
    for record in read_records(shards(plan.records, split)):
        if (digest := record["digest"].decode()) in remaining:
            remaining.remove(digest)
            found.append(digest)
            pixels = np.asarray(Image.open(io.BytesIO(record["image"])), np.float32) / 255
            exposures.append(np.concatenate(exposure(pixels[None])))
            yield record["image"]
