from dataclasses import replace

import pytest
from support import run_stages, set_params, write_classes

from sightmill.artifacts import SuspectLabel, Training
from sightmill.core.params import file as params_file
from sightmill.stages import train
from sightmill.stages.train import make_plan
from sightmill.training.devices import Placement
from sightmill.training.warm_start import Base

SINGLE = Placement("single", 1, ())


@pytest.fixture
def base(trained):
    return Base.read(1, trained.export)


@pytest.fixture
def grown(trained):
    """The base's plan, with one more training image."""
    plan = make_plan(trained, params_file.load(trained.params), SINGLE)
    seen = plan.data.seen | {"red": [*plan.data.seen["red"], "new"]}
    return replace(plan, data=replace(plan.data, fingerprint="grown", seen=seen))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda data: {}, None),
        (lambda data: {"seen": data.seen | {"red": data.seen["red"][1:]}}, "have been removed"),
        (lambda data: {"seen": data.seen | {"red": data.seen["blue"], "blue": data.seen["red"]}}, "relabelled"),
        (lambda data: {"validation": data.validation[1:]}, "changed split"),
        (lambda data: {"seen": data.seen | {"red": [*data.seen["red"], *map(str, range(17))]}}, None),
        (lambda data: {"seen": data.seen | {"red": [*data.seen["red"], *map(str, range(18))]}}, "over 25% more"),
    ],
)
def test_only_a_few_added_images_allow_a_short_retraining(base, grown, change, reason):
    plan = replace(grown, data=replace(grown.data, **change(grown.data)))
    obstacle = base.obstacle(replace(plan, recipe=base.training.origin.recipe))
    assert reason in obstacle if reason else obstacle is None


def test_new_class_other_params_or_a_short_base_mean_a_full_training(base, grown):
    origin = base.training.origin
    with_class = replace(grown, analysis=replace(grown.analysis, classes=[*grown.analysis.classes, "yellow"]))
    short = replace(base, training=replace(base.training, origin=replace(origin, base=7)))
    assert "new class" in base.obstacle(replace(with_class, recipe=origin.recipe))
    other = replace(grown, recipe="another")
    assert base.obstacle(other, ["gate.margin", "train.seed"]) == "train.seed changed since version 1"
    assert "other code" in base.obstacle(other, ["gate.margin"])
    assert "itself a short" in short.obstacle(replace(grown, recipe=origin.recipe))


def test_short_retraining_never_resumes_a_full_ones_checkpoint(base, grown):
    assert base.shorten(grown).folder != grown.folder


def test_suspects_about_old_images_are_the_bases(base):
    old = base.training.suspects[0]
    merged = base.merge([SuspectLabel("new", -2, "red"), replace(old, margin=1)])
    assert merged == [SuspectLabel("new", -2, "red"), old]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 1), ({"retrain.base": 1}, 1), ({"retrain.base": 9}, None), ({"retrain.warm_start": False}, None)],
)
def test_base_follows_the_retrain_params(copied, grown, tmp_path, settings, expected):
    write_classes(tmp_path / "images", 1, prefix="new")
    set_params(copied, settings)
    run_stages(copied, last="convert")
    plan = replace(grown, recipe=Training.read(copied.export).origin.recipe)
    chosen = train._base(copied, params_file.load(copied.params), plan)
    assert (chosen and chosen.version) == expected
