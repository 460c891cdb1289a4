import gc
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from sightmill.artifacts.records import features, shards
from sightmill.core.params import file as params_file
from sightmill.networks import catalogue
from sightmill.stages.train import make_plan
from sightmill.training import augment, inputs, optimizer
from sightmill.training.devices import Placement
from sightmill.training.inputs import transform_layer


@pytest.fixture
def plan(prepared):
    return make_plan(prepared, params_file.load(prepared.params), Placement("single", 1, ()))


def read(plan, count, workers=1, worker=0):
    context = tf.distribute.InputContext(workers, worker, workers)
    return list(inputs.shuffled_records(plan, context, seed=1).take(count).as_numpy_iterator())


def test_each_epoch_has_every_image_once_in_a_new_mixed_order(plan):
    records = read(plan, 2 * 63)
    first, second = ([record["digest"] for record in half] for half in (records[:63], records[63:]))
    assert len(set(first)) == 63
    assert set(first) == set(second)
    assert first != second
    assert len({record["label"] for record in records[:12]}) == 3


def test_workers_read_disjoint_shares_of_every_epoch(plan):
    shares = [[record["digest"] for record in read(plan, 2 * 21, 3, worker)] for worker in range(3)]
    for epoch in (slice(0, 21), slice(21, 42)):
        assert len({key for share in shares for key in share[epoch]}) == 63


def test_validation_includes_the_last_partial_batch(plan):
    assert [len(labels) for _, labels in inputs.validation_input(plan)()] == [4, 4, 1]


def test_validation_sees_what_the_transform_graph_gives(plan):
    records = next(iter(tf.data.TFRecordDataset(shards(plan.records, "val")).batch(9)))
    records = tf.io.parse_example(records, features("image", "label"))
    expected = transform_layer(plan.transform)(records)
    np.testing.assert_allclose(inputs.as_transformed(plan, records["image"]), expected["pixels"], atol=1e-6)


def test_inputs_run_without_the_tuner_that_holds_up_the_end_of_training(plan):
    datasets = inputs.training_input(plan, 0)(tf.distribute.InputContext()), inputs.validation_input(plan)()
    assert [dataset.options().autotune.enabled for dataset in datasets] == [False, False]


def test_collecting_garbage_adds_no_op_to_a_graph_under_construction(plan):
    """TensorFlow deadlocks if that happens while it is adding an op itself."""
    with tf.Graph().as_default() as graph:
        inputs.training_input(plan, 0)()
        ops = len(graph.get_operations())
        gc.collect()
        assert len(graph.get_operations()) == ops


def test_lopsided_classes_switch_the_metric_and_the_weights(plan):
    lopsided = replace(plan, data=replace(plan.data, counts={"train": {"good": 98, "bad": 2}}))
    assert plan.metric == "accuracy"
    assert not plan.weighs_classes
    assert lopsided.metric == "balanced_accuracy"
    assert lopsided.weighs_classes


def test_map_crops_are_windows_at_every_offset():
    maps = np.broadcast_to(np.arange(14 * 14, dtype=np.float32).reshape(14, 14, 1), (800, 14, 14, 1))
    crops = augment.crop_maps(
        tf.constant(maps), catalogue.find("resnet50").map_crop, tf.constant([1, 2], tf.int64)
    ).numpy()
    corners = [divmod(int(crop[0, 0, 0]), 14) for crop in crops]
    assert set(corners) == {(top, left) for top in range(7) for left in range(7)}
    assert all((crop == maps[0, t : t + 8, x : x + 8]).all() for crop, (t, x) in zip(crops, corners, strict=True))


def test_token_crops_are_a_random_half():
    first, second = (set(augment.crop_tokens(40, 0.5, tf.constant([n, 0], tf.int64)).numpy()) for n in (1, 2))
    assert len(first) == 20
    assert len(second) == 20
    assert first | second <= set(range(40))
    assert first != second


def test_only_a_refit_trains_on_validation_images_and_it_leaves_half_of_each_class(plan):
    refit, validation = plan.refit_after(30), set(plan.data.validation)
    assert not {record["digest"].decode() for record in read(plan, 72)} & validation
    assert {record["digest"].decode() for record in read(refit, 72)} & validation == validation - {*refit.held_out}
    assert len(refit.held_out) == 6
    assert [step for step in range(30) if refit.ends_epoch(step)] == [8]


def test_photo_crops_are_of_the_input_size_from_a_frame_32_larger():
    ramp = np.broadcast_to(np.arange(96, dtype=np.float32)[:, None], (50, 64, 96, 1))
    crops = augment.crop_images(
        tf.constant(ramp), catalogue.find("resnet50").crop_margin, tf.constant([1, 2], tf.int64)
    ).numpy()
    assert crops.shape == ramp.shape
    assert np.diff(crops[:, 0, 2:-2, 0]) == pytest.approx(96 / 128)
    assert len(set(crops[:, 0, 0, 0])) > 10


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("cosine", [0.05, 1, 0.5, 0]), ("constant", [0.05, 1, 1, 1]), ("steps", [0.05, 1, 0.1, 0.01])],
)
def test_rate_warms_up_then_follows_its_schedule(schedule, expected):
    train = params_file.check({"train.schedule": schedule, "train.learning_rate": 1}).train
    rates = [float(optimizer.learning_rate(train, tf.constant(step), 100)) for step in (0, 20, 60, 99)]
    assert rates == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["adamw", "sgd"])
def test_weight_decay_shrinks_kernels_and_not_biases(name):
    train = params_file.check({"train.optimizer": name, "train.weight_decay": 0.5}).train
    kernel, bias = tf.Variable([[1.0]]), tf.Variable([1.0])
    optimizer.build(train, tf.constant(0.1)).apply_gradients((tf.zeros_like(v), v) for v in (kernel, bias))
    assert kernel.numpy().item() == pytest.approx(0.95)
    assert bias.numpy().item() == pytest.approx(1)
