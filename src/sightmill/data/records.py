"""Write the examples as TFRecords."""

import hashlib
import json
import math
import shutil
from itertools import pairwise
from pathlib import Path

import tensorflow as tf

from sightmill.artifacts import Examples, Label, Summary, classes_in, count_classes
from sightmill.artifacts.records import SEPARATOR, key_of
from sightmill.core import progress
from sightmill.data.pixels import PixelCache
from sightmill.data.splits.ties import connected

_SHARD_BYTES = 64 << 20
_LEAST_SHARDS = 4


def write(examples: Examples, pixels: PixelCache, folder: Path, test_folder: Path) -> Summary:
    """Records hold no file names and are in hash order, so a rename changes nothing and classes are mixed."""
    for old in (folder, test_folder):
        shutil.rmtree(old, ignore_errors=True)
        old.mkdir(parents=True)
    fingerprint, counts, sizes = hashlib.sha256(examples.task.encode()), {}, {}
    meter, done = progress.Meter("Writing records", len(examples.examples)), 0
    for split, target in (("train", folder), ("val", folder), ("test", test_folder)):
        members = sorted((e.digest, e.label) for e in examples.examples if e.split == split)
        size = sum(pixels.path(digest).stat().st_size for digest, _ in members)
        count = min(len(members), max(_LEAST_SHARDS, math.ceil(size / _SHARD_BYTES)))
        for shard in range(count):
            with tf.io.TFRecordWriter(str(target / f"{split}-{shard:05d}-of-{count:05d}.tfrecord")) as writer:
                for digest, label in members[shard::count]:
                    writer.write(record := _record(pixels.path(digest).read_bytes(), label, digest))
                    fingerprint.update(split.encode() + record if target == folder else b"")
                    meter.update(done := done + 1)
        if target == folder:
            counts[split], sizes[split] = count_classes(label for _, label in members), len(members)
    seen = examples.by_class("train", "val")
    validation = sorted({example.digest for example in examples.examples if example.split == "val"})
    image = pixels.image.model_dump()
    known = set[str]().union(*seen.values())
    related = ([digest for digest in digests if digest in known] for digests in examples.relatives)
    relatives = connected(pair for digests in related for pair in pairwise(digests))
    picked = sorted({example.digest for example in examples.examples if example.picked})
    fingerprint.update(json.dumps([relatives, picked]).encode())
    summary = Summary(
        fingerprint.hexdigest()[:16], image, counts, seen, validation, examples.task, sizes, relatives, picked
    )
    summary.write(folder)
    return summary


def _record(png: bytes, label: Label, digest: str) -> bytes:
    example = tf.train.Example()
    names = SEPARATOR.join(classes_in(label))
    values = {"image": png, "label": names.encode(), "key": key_of(png).encode(), "digest": digest.encode()}
    for name, value in values.items():
        example.features.feature[name].bytes_list.value.append(value)
    return example.SerializeToString(deterministic=True)
