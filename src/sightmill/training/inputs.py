"""The Estimator's input functions."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from sightmill.artifacts.records import features, shards
from sightmill.backbone.formats import Rows
from sightmill.inference import cores
from sightmill.preprocessing.transform import decode, standardise
from sightmill.training import augment
from sightmill.training.plan import Plan

Batch = dict[str, tf.Tensor]
_SHUFFLE_BYTES = 256 << 20
_PARALLEL_READS = 4


def training_input(plan: Plan, first_step: int) -> Callable[..., tf.data.Dataset]:
    def input_fn(input_context: tf.distribute.InputContext | None = None) -> tf.data.Dataset:
        input_context = input_context or tf.distribute.InputContext()
        # A resumed training must not replay the order of its first epoch.
        seed = plan.train.seed + 1 + first_step
        prepare = partial(_augmented, plan, transform_layer(plan.transform))
        batches = shuffled_records(plan, input_context, seed).batch(
            input_context.get_per_replica_batch_size(plan.train.batch_size)
        )
        worker_seed = tf.constant(seed * 1000 + input_context.input_pipeline_id, tf.int64)
        return ahead(batches.enumerate(), lambda number, batch: prepare(batch, tf.stack([worker_seed, number])))

    return input_fn


def shuffled_records(plan: Plan, context: tf.distribute.InputContext, seed: int) -> tf.data.Dataset:
    """This worker's share of each epoch, for ever."""
    files, count = plan.training_shards, plan.training_images
    record_bytes = 300 if plan.is_cached else sum(Path(file).stat().st_size for file in files) // count
    # Every worker orders the files alike, so that taking each nth record gives disjoint shares.
    # Cached keys keep their first order, so where layers are frozen, a training with no cache does too.
    reorders = plan.model.trainable == "all"
    order = tf.data.Dataset.from_tensor_slices(files).shuffle(len(files), seed, reorders)
    share = _parsed(plan, order).shard(context.num_input_pipelines, context.input_pipeline_id)
    if plan.held_out:
        share = share.filter(lambda record: tf.reduce_all(tf.not_equal(plan.held_out, record["digest"])))
    return share.shuffle(min(count, _SHUFFLE_BYTES // record_bytes), seed).repeat()


def validation_input(plan: Plan) -> Callable[[], tf.data.Dataset]:
    def prepare(records: Batch) -> tuple[Batch, tf.Tensor]:
        if plan.backbone:
            x = features_of(plan, records, tf.zeros_like(records["label"], tf.bool))
        else:
            x = as_transformed(plan, records["image"])
        return {"x": x, "digest": records["digest"]}, plan.task.encode(records["label"])

    return lambda: ahead(_parsed(plan, shards(plan.records, "val")).batch(plan.train.batch_size), prepare)


def as_transformed(plan: Plan, pngs: tf.Tensor) -> tf.Tensor:
    """The pixels that the transform graph gives. That graph is slow to load."""
    pixels = decode(pngs, plan.data.image["height"], plan.data.image["width"])
    return standardise(pixels, plan.analysis.pixels.mean, plan.analysis.pixels.deviation)


def ahead(batches: tf.data.Dataset, prepare: Callable[..., object]) -> tf.data.Dataset:
    """Prepare a batch on each core while the network works."""
    options = tf.data.Options()
    # A closing session can wait up to a minute for each tuner's thread to wake.
    options.autotune.enabled = False
    prepared = batches.map(tf.autograph.experimental.do_not_convert(prepare), cores.usable())
    return prepared.prefetch(2).with_options(options)


def _parsed(plan: Plan, files: tf.data.Dataset | list[str]) -> tf.data.Dataset:
    """Without the validation images of a class that has no training image."""
    wanted = features("label", "digest", "key" if plan.is_cached else "image")
    records = tf.data.TFRecordDataset(files, num_parallel_reads=_PARALLEL_READS)
    records = records.batch(64).map(lambda batch: tf.io.parse_example(batch, wanted)).unbatch()
    if plan.data.counts["val"].keys() - set(plan.analysis.classes):
        records = records.filter(lambda record: plan.task.can_learn(record["label"]))
    # Keys are small, and are not worth reading every image again for.
    return records.cache() if plan.is_cached else records


def _augmented(
    plan: Plan, transform: Callable[[Batch], Batch], records: Batch, seed: tf.Tensor
) -> tuple[Batch, tf.Tensor]:
    transformed = transform({name: value for name, value in records.items() if name in ("image", "label")})
    flipped = tf.random.stateless_uniform(tf.shape(records["label"]), tf.random.fold_in(seed, 0)) < 0.5
    if plan.backbone:
        x = features_of(plan, records, flipped & plan.train.flip, seed)
    else:
        x = augment.flip(transformed["pixels"], flipped) if plan.train.flip else transformed["pixels"]
    if plan.train.crop and plan.model.trainable == "all":
        x = augment.crop_images(x, plan.network.crop_margin, seed)
    labels, weights = plan.task.read(transformed, plan.data.counts["train"])
    return {"x": x, "digest": records["digest"], "class_weight": weights}, labels


def features_of(plan: Plan, records: Batch, flipped: tf.Tensor, seed: tf.Tensor | None = None) -> tf.Tensor:
    """With a seed they are cropped, if the plan says so. Tokens are cropped first, so that fewer are unpacked.

    Only a few batches are in memory at a time. TensorFlow's own file reading would copy each three times.
    """
    assert plan.backbone
    backbone, shape, share = plan.backbone, plan.backbone.info.shape, plan.network.map_crop

    def read(keys: np.ndarray, flips: np.ndarray, rows: Rows = slice(None)) -> np.ndarray:
        pairs = zip(keys.astype(str), flips.tolist(), strict=True)
        return backbone.cache.read([backbone.name(key, rough=True, mirrored=flip) for key, flip in pairs], rows)

    def compute(pngs: np.ndarray, flips: np.ndarray, rows: Rows = slice(None)) -> np.ndarray:
        sides = [
            backbone.features(pngs[flips == flip], rough=True, mirrored=flip, keep=False) for flip in (False, True)
        ]
        return np.stack([next(sides[flip])[rows] for flip in flips.tolist()])

    crops, tokens = seed is not None and plan.train.crop, []
    if crops and len(shape) == 2 and share:
        tokens = [augment.crop_tokens(shape[0], share, seed)]
        shape = tokens[0].shape[0], shape[1]
    function, given = (read, records["key"]) if plan.is_cached else (compute, records["image"])
    batch = tf.numpy_function(function, [given, flipped, *tokens], backbone.cache.format.dtype, stateful=False)
    batch = tf.ensure_shape(batch, [None, *shape])
    return augment.crop_maps(batch, share, seed) if crops and len(shape) == 3 else batch


def transform_layer(folder: Path) -> Callable[[Mapping[str, tf.Tensor]], dict[str, tf.Tensor]]:
    layer = tft.TFTransformOutput(str(folder)).transform_features_layer()
    # It must live as long as the graph. Its lookup table adds an op to the graph when it is collected,
    # which deadlocks if the collector happens to run while another op is being added.
    # A collection whose key is not a string is left out of saved graphs.
    tf.compat.v1.add_to_collection(("transform layers",), layer)
    # It has no Python control flow on tensors, and AutoGraph would take over a second to find that out.
    return tf.autograph.experimental.do_not_convert(lambda inputs: layer(inputs))
