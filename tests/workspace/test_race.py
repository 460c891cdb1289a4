import runpy
from dataclasses import replace

import pytest
from support import CHECKOUT, make_workspace, read_json, run_stages, set_params, write_classes

from sightmill.artifacts import Training
from sightmill.core.params import file as params_file
from sightmill.networks import catalogue
from sightmill.workspace import race
from sightmill.workspace.setup import prepare

pytestmark = pytest.mark.slow


def to_race(workspace):
    return params_file.load(workspace.params).race.choose


def test_new_workspace_races_only_what_the_user_has_not_set(tmp_path):
    photos = write_classes(tmp_path / "photos", 4, size=(80, 80))
    workspace = make_workspace(tmp_path / "ws", photos)
    assert to_race(workspace) == ["size", "crop"]
    set_params(workspace, {"train.crop": False})
    assert to_race(prepare(workspace.root, None, {})) == ["size"]
    assert to_race(prepare(workspace.root, None, {"image.width": 224})) == []
    assert to_race(prepare(workspace.root, None, {}, "cnn")) == []
    assert to_race(make_workspace(tmp_path / "other", photos, {"image.height": 224})) == ["crop"]


def test_too_few_images_keep_the_preset_and_are_not_raced_again(tmp_path, capsys):
    workspace = make_workspace(tmp_path / "ws", write_classes(tmp_path / "photos", 4, size=(80, 80)))
    before = params_file.read(workspace.params)
    race.run(workspace)
    assert params_file.read(workspace.params) == before | {"race.choose": []}
    assert "under 40 training images" in "".join(capsys.readouterr())


def test_scratches_that_the_preset_cannot_see_get_a_larger_input(tmp_path, monkeypatch, capsys):
    """At a quarter of the benchmark's scale."""
    network, find = replace(catalogue.find("dinov2_small"), side=56), catalogue.find
    monkeypatch.setattr(catalogue, "find", lambda name, *rest: network if name == network.name else find(name, *rest))
    monkeypatch.setattr(race, "_STEPS", 60)
    generate = runpy.run_path(str(CHECKOUT / "benchmarks/scratches.py"))["generate"]
    generate(tmp_path / "parts", {"train": 40, "test": 15}, side=160)
    workspace = make_workspace(tmp_path / "ws", tmp_path / "parts", {"train.epochs": 12, "train.batch_size": 16})
    race.run(workspace)
    assert params_file.load(workspace.params).image.width > 56
    assert to_race(workspace) == []
    capsys.readouterr()
    run_stages(workspace, last="evaluate")
    assert "45 images to run, and 120 in the cache" in "".join(capsys.readouterr())
    assert read_json(workspace.metrics)["balanced_accuracy"] > 0.8
    low, high = Training.read(workspace.training).history.cross_validation.bounds
    assert low <= read_json(workspace.metrics)["accuracy"] <= high
