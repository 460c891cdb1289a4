import os
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from support import BIN, background, make_workspace, read_json, run_stages, set_params, wait_for, write_classes

from sightmill.artifacts import CHECKPOINT, Epoch, History, Training
from sightmill.backbone import cache
from sightmill.core import InputError
from sightmill.core.params import file as params_file
from sightmill.inference import normalise
from sightmill.networks.weight_files import read_checkpoint, read_timm
from sightmill.stages.train import make_plan
from sightmill.training import estimator, features, loop
from sightmill.training.devices import Placement
from sightmill.workspace.versions.models import open_store
from sightmill.workspace.weights import locate

slow = pytest.mark.slow
SINGLE = Placement("single", 1, ())


def train(workspace, settings):
    set_params(workspace, settings)
    run_stages(workspace, "train", "train")
    return Training.read(workspace.training), read_checkpoint(workspace.training / CHECKPOINT)


def largest_difference(first, second):
    assert first.keys() == second.keys()
    return max(np.abs(first[name] - second[name]).max() for name in first)


def test_batch_norm_statistics_are_trained(trained):
    assert np.abs(read_checkpoint(trained.training / CHECKPOINT)["bn1/moving_variance"] - 1).max() > 0.1


def test_tensorboard_finds_the_curves(trained):
    [folder] = trained.cache("checkpoints").iterdir()
    events = [tf.compat.v1.train.summary_iterator(str(path)) for path in folder.rglob("events.out.tfevents.*")]
    tags = {value.tag for file in events for event in file for value in event.summary.value}
    assert {"loss", "val_accuracy", "learning_rate"} <= tags


def test_best_epoch_follows_the_metric_and_a_lead_of_two_images_is_a_tie():
    epochs = [Epoch(1, 1, 0.1, 0.8, 0.9), Epoch(2, 2, 0.4, 0.9, 0.5), Epoch(3, 3, 0.5, 0.88, 0.5)]
    assert History("accuracy", 100, epochs).best.epoch == 3
    assert History("accuracy", 101, epochs).best.epoch == 2
    assert History("balanced_accuracy", 100, epochs).best.epoch == 1


def test_ties_do_not_put_off_an_early_stop():
    epochs = [Epoch(number, number, 0.1 * number, 1, 1) for number in (1, 2, 3)]
    assert [History("accuracy", 100, epochs).has_stalled(patience) for patience in (2, 3, None)] == [True, False, False]


def test_runtime_param_that_does_not_shape_the_model_reuses_the_training(copied, capsys):
    train(copied, {"runtime.checkpoint_seconds": 7})
    assert "already finished" in capsys.readouterr().err


def test_training_is_refused_without_disk_space(prepared, monkeypatch):
    monkeypatch.setattr(loop, "_SPARE_MEGABYTES", 10**9)
    with pytest.raises(InputError, match=r"MB of disk space.*sightmill prune"):
        train(prepared, {})


@slow
def test_early_stop_exports_the_best_epoch_and_not_the_last(tmp_path, empty_store):
    # The validation labels are rotated, so that the better the model learns, the worse it validates.
    images = write_classes(tmp_path / "images/train", 8).parent
    write_classes(images / "val", 20, {"red": (40, 200, 40), "green": (40, 40, 200), "blue": (200, 40, 40)}, "v")
    settings = {"train.epochs": 30, "train.learning_rate": 1e-4, "train.schedule": "constant", "train.warmup": 0}
    workspace = make_workspace(tmp_path / "ws", images, settings | {"train.patience": 2})
    run_stages(empty_store(workspace), last="export")
    history, exported = Training.read(workspace.training).history, workspace.export / "servo/variables/variables"
    assert history.best.epoch < len(history.epochs) < 30
    weights = read_checkpoint(exported)
    _, stopped_there = train(workspace, {"train.patience": None, "train.max_steps": history.best.step})
    assert largest_difference(weights, stopped_there) == 0


@slow
def test_same_seed_gives_the_same_weights_whenever_checkpoints_fall(prepared):
    augmented = {"train.crop": True, "train.flip": True, "train.max_steps": 20}
    training, first = train(prepared, augmented)
    assert [epoch.step for epoch in training.history.epochs] == [16, 20]
    shutil.rmtree(prepared.cache("checkpoints"))
    again, second = train(prepared, {"runtime.checkpoint_seconds": 1})
    assert again.fingerprint == training.fingerprint
    assert largest_difference(first, second) == 0
    other, third = train(prepared, {"train.seed": 1})
    assert other.fingerprint != training.fingerprint
    assert largest_difference(first, third) > 0.01


@slow
def test_one_step_is_the_same_on_one_and_two_replicas(prepared):
    # Only the head is trained, so BatchNorm plays no part. Unlike Adam, SGD shows a wrongly scaled loss.
    settings = {"train.optimizer": "sgd", "train.learning_rate": 0.5, "train.batch_size": 16, "train.max_steps": 1}
    set_params(prepared, settings)
    run_stages(prepared, last="ingest")
    plan = make_plan(prepared, params_file.load(prepared.params), SINGLE)
    plan = replace(plan, model=plan.model.model_copy(update={"trainable": "head"}))
    plan = features.with_backbone(plan, {}, SINGLE)
    results = []
    for placement in (SINGLE, Placement("mirrored", 2, ())):
        own = replace(plan, folder=plan.folder / placement.strategy)
        estimator.train_and_evaluate(own, estimator.build(own, placement, {}), [])
        results.append(read_checkpoint(own.folder / f"{CHECKPOINT}-1"))
    moved = largest_difference(read_checkpoint(plan.folder / f"single/{CHECKPOINT}-0"), results[0])
    print(f"moved {moved:.1e}, differ {largest_difference(*results):.1e}")
    assert moved > 1e-2
    assert largest_difference(*results) < 1e-5


@slow
def test_killed_training_resumes_and_registers_one_version(prepared, capsys):
    set_params(prepared, {"train.epochs": 4})
    run_stages(prepared, last="ingest")
    with background(BIN / "sightmill", "stage", "train", cwd=prepared.root) as process:
        wait_for(lambda: list(prepared.cache("checkpoints").glob("*/history.json")), process)
        os.kill(process.pid, signal.SIGKILL)

    changed, _ = train(prepared, {"train.epochs": 1})
    assert "Resuming" not in capsys.readouterr().err

    set_params(prepared, {"train.epochs": 4})
    run_stages(prepared, "train")
    assert "Resuming from the checkpoint at step" in capsys.readouterr().err
    training, store = Training.read(prepared.training), open_store(prepared)
    assert training.fingerprint != changed.fingerprint
    assert [epoch.epoch for epoch in training.history.epochs] == list(range(1, 5))
    [version] = store.model_versions().values()
    assert len(store.client.get_metric_history(version.run_id, "val_loss")) == 4
    # The training with one epoch was never registered.
    assert sorted(run.info.status for run in store.client.search_runs([store.experiment_id()])) == [
        "FINISHED",
        "KILLED",
    ]


@slow
def test_batch_that_cannot_fit_names_the_settings(prepared, monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda name, real=os.sysconf: 1 << 18 if name == "SC_PHYS_PAGES" else real(name))
    with pytest.raises(InputError, match=r"more memory.*train\.batch_size \(now 60000\)"):
        train(prepared, {"train.batch_size": 60_000})


def test_batch_must_divide_among_the_replicas(prepared):
    with pytest.raises(InputError, match="multiple of 3"):
        train(prepared, {"runtime.replicas": 3})


@pytest.mark.soak
def test_pretrained_network_runs_its_frozen_layers_once_an_image(tmp_path, capsys, monkeypatch, empty_store):
    images = write_classes(tmp_path / "images/train", 12, size=(64, 96)).parent
    write_classes(images / "test", 3, prefix="t", size=(64, 96))
    settings = {"model.name": "resnet18", "image.height": 64, "image.width": 96, "train.batch_size": 8}
    workspace = empty_store(
        make_workspace(tmp_path / "ws", images, settings | {"train.epochs": 4, "train.flip": True, "train.crop": False})
    )
    run_stages(workspace)
    assert read_json(workspace.reports / "metrics.json")["accuracy"] == 1
    assert "78 images to run, and 0 in" in capsys.readouterr().err
    file = locate(workspace, params_file.load(workspace.params).model)
    start, end = read_timm(file), read_checkpoint(workspace.export / "servo/variables/variables")
    changed = {name.partition(".")[0] for name in end if not np.array_equal(start[name], end[name])}
    assert changed == {"layer4", "fc/kernel", "fc/bias"}

    decoded, decode = [], normalise.normalise
    monkeypatch.setattr(normalise, "normalise", lambda path, **size: decoded.append(path.name) or decode(path, **size))
    write_classes(images / "train", 1, {"red": (200, 40, 40)}, "new", size=(64, 96))
    run_stages(workspace, last="train")
    assert decoded == ["new0.png"]
    assert Training.read(workspace.training).origin.base == 1
    assert "2 images to run, and 78 in the cache" in capsys.readouterr().err

    # The same weights from a local file use the same cache.
    _, cached = train(workspace, {"model.weights": str(file), "train.max_steps": 1, "train.optimizer": "sgd"})
    assert "0 images to run, and 80 in the cache" in capsys.readouterr().err

    for name in ("features", "checkpoints"):
        shutil.rmtree(workspace.cache(name))
    monkeypatch.setattr(cache, "SPARE_BYTES", 1 << 60)
    _, uncached = train(workspace, {})
    assert "no room" in capsys.readouterr().err
    assert cached.keys() == uncached.keys()
    for name, array in cached.items():
        np.testing.assert_allclose(uncached[name], array, rtol=1e-2, atol=1e-2)
