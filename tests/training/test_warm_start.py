from dataclasses import replace

import pytest
from support import run_stages, set_params, write_classes

from sightmill.artifacts import SuspectLabel, Training
from sightmill.core import InputError
from sightmill.core.params import file as params_file
from sightmill.registry import champions
from sightmill.stages import train
from sightmill.stages.train import make_plan
from sightmill.training.devices import Placement
from sightmill.training.warm_start import Base
from sightmill.workspace.versions.models import open_store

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


@pytest.fixture
def choose(copied, grown, tmp_path):
    """Adds images, and gives the version that the train stage would go on from."""

    def chosen():
        write_classes(tmp_path / "images", 1, prefix="new")
        run_stages(copied, last="convert")
        plan = replace(grown, recipe=Training.read(copied.export).origin.recipe, folder=tmp_path / "checkpoints")
        base = train._base(copied, params_file.load(copied.params), plan)
        return base and base.version

    return chosen


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 1), ({"retrain.base": 1}, 1), ({"retrain.base": 9}, None), ({"retrain.warm_start": False}, None)],
)
def test_base_follows_the_retrain_params(copied, choose, settings, expected):
    set_params(copied, settings)
    assert choose() == expected


def test_nothing_is_retrained_from_a_version_that_was_rolled_back(copied, choose, capsys):
    set_params(copied, {"export.target_recall": 0.5})
    run_stages(copied, "export")
    for number in "21":
        champions.promote(open_store(copied), number)
    assert choose() is None
    assert "Training in full, since version 2 was rolled back" in capsys.readouterr().err


def test_version_with_damaged_weights_is_neither_promoted_nor_retrained_from(copied, choose, capsys):
    set_params(copied, {"export.target_recall": 0.5, "gate.manual_approval": True})
    run_stages(copied, "export")
    store = open_store(copied)
    weights = max(store.export_of(2).glob("servo/variables/*.data-*"), key=lambda path: path.stat().st_size)
    half = weights.read_bytes()[: weights.stat().st_size // 2]
    # It is a hard link, which version 1 shares.
    weights.unlink()
    weights.write_bytes(half)
    with pytest.raises(InputError, match="Version 2 cannot be loaded"):
        champions.promote(store, "2")
    assert store.champion() == 1
    assert choose() is None
    assert "Training in full, since the weights of version 2 are damaged" in capsys.readouterr().err
