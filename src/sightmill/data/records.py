"""The TFRecord format: writing shards, and the features to parse them with."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from sightmill.artifacts.examples import SPLITS, Example
from sightmill.artifacts.records import Summary, shards
from sightmill.core import progress
from sightmill.data.pixels import PixelCache

# `image` is the normalised PNG, and `key` its hash, which names it in caches of model outputs.
# `digest` is the hash of the user's file.
FEATURES = {name: tf.io.FixedLenFeature([], tf.string) for name in ("image", "label", "key", "digest")}
_SHARD_BYTES = 64 << 20
_LEAST_SHARDS = 4


def write(examples: Sequence[Example], pixels: PixelCache, folder: Path) -> Summary:
    """Records hold no file names and are in hash order, so a rename changes nothing and classes are mixed."""
    folder.mkdir(parents=True, exist_ok=True)
    fingerprint = hashlib.sha256()
    meter, done = progress.Meter("Writing records", len(examples)), 0
    counts = {}
    for split in SPLITS:
        members = sorted((e.digest, e.label) for e in examples if e.split == split)
        counts[split] = dict(sorted(Counter(label for _, label in members).items()))
        size = sum(pixels.path(digest).stat().st_size for digest, _ in members)
        count = min(len(members), max(_LEAST_SHARDS, math.ceil(size / _SHARD_BYTES)))
        for shard in range(count):
            name = f"{split}-{shard:05d}-of-{count:05d}.tfrecord"
            fingerprint.update(name.encode())
            with tf.io.TFRecordWriter(str(folder / name)) as writer:
                for digest, label in members[shard::count]:
                    record = _record(pixels.path(digest).read_bytes(), label, digest)
                    writer.write(record)
                    fingerprint.update(record)
                    meter.update(done := done + 1)
    seen, tested = (_by_class(examples, splits) for splits in (("train", "val"), ("test",)))
    validation = sorted({example.digest for example in examples if example.split == "val"})
    summary = Summary(fingerprint.hexdigest()[:16], pixels.image, counts, seen, tested, validation)
    summary.write(folder)
    return summary


def fetch(folder: Path, digests: set[str]) -> dict[str, bytes]:
    """The images with these digests, read back from the shards."""
    found: dict[str, bytes] = {}
    files = [shard for split in SPLITS for shard in shards(folder, split)]
    for batch in tf.data.TFRecordDataset(files).batch(64) if files else ():
        parsed = tf.io.parse_example(batch, FEATURES)
        pairs = zip(parsed["digest"].numpy(), parsed["image"].numpy(), strict=True)
        found |= {name.decode(): png for name, png in pairs if name.decode() in digests}
    return found


def _by_class(examples: Sequence[Example], splits: Sequence[str]) -> dict[str, list[str]]:
    classes: dict[str, list[str]] = {}
    for label, digest in sorted({(e.label, e.digest) for e in examples if e.split in splits}):
        classes.setdefault(label, []).append(digest)
    return classes


def _record(png: bytes, label: str, digest: str) -> bytes:
    example = tf.train.Example()
    key = hashlib.sha256(png).hexdigest()
    values = {"image": png, "label": label.encode(), "key": key.encode(), "digest": digest.encode()}
    for name, value in values.items():
        example.features.feature[name].bytes_list.value.append(value)
    return example.SerializeToString(deterministic=True)
