"""The default for photos, whose frozen backbone sees each image once."""

import io
import shutil
from collections import Counter

import numpy as np
import pytest
from audits import photo
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from scipy.special import softmax
from support import (
    COLOURS,
    copy_workspace,
    make_workspace,
    read_json,
    run_stages,
    set_params,
    verdict,
    write_classes,
    write_image,
)

from sightmill.api.model import Model
from sightmill.artifacts import CHECKPOINT, EMBEDDINGS, VALIDATION, Card, Index, Results, Training
from sightmill.artifacts.records import key_of, shards
from sightmill.backbone import cache, features, neighbours
from sightmill.backbone.features import Backbone, ExportedBackbone, Frozen, NetworkBackbone
from sightmill.core import storage
from sightmill.core.params import file as params_file
from sightmill.inference.classifier import Classifier
from sightmill.inference.normalise import normalise
from sightmill.networks import catalogue
from sightmill.networks.weight_files import read_checkpoint, read_start
from sightmill.training.features import read_records
from sightmill.workspace.setup import prepare
from sightmill.workspace.versions.explanation import explain
from sightmill.workspace.versions.models import open_store
from sightmill.workspace.weights import locate

pytestmark = pytest.mark.slow
SIZE = (70, 84)


class Passes:
    """Counts the images that go through frozen layers: the network's, an export's, or in a plain prediction."""

    def __init__(self, patch):
        self._counts, run, score = Counter(), Backbone._run, Classifier.score

        def counted_run(backbone, device, pngs, *rest):
            self._counts[type(backbone).__name__] += len(pngs)
            return run(backbone, device, pngs, *rest)

        def counted_score(classifier, pngs):
            self._counts["Classifier"] += len(pngs)
            return score(classifier, pngs)

        patch.setattr(Backbone, "_run", counted_run)
        patch.setattr(Classifier, "score", counted_score)

    def take(self):
        counts, self._counts = dict(self._counts), Counter()
        return counts


@pytest.fixture(scope="module")
def first(built_once, empty_store):
    def build(folder):
        for split, count in (("train", 8), ("val", 2), ("test", 4)):
            write_classes(folder / "photos" / split, count, prefix=split, size=SIZE)
        settings = {"image.height": 42, "image.width": 56, "train.batch_size": 8, "runtime.precision": "float32"}
        workspace = empty_store(make_workspace(folder / "ws", folder / "photos", settings))
        with pytest.MonkeyPatch.context() as patch:
            passes = Passes(patch)
            run_stages(workspace)
        storage.save(folder / "passes.json", passes.take())

    return built_once("dinov2", build)


@pytest.fixture
def workspace(first, tmp_path):
    copy = copy_workspace(first / "ws", tmp_path / "ws")
    set_params(copy, {"data.path": str(shutil.copytree(first / "photos", tmp_path / "photos"))})
    return copy


def weights(workspace):
    return read_checkpoint(workspace.training / CHECKPOINT)


def train_again(workspace, settings):
    """The largest change in any weight."""
    before = weights(workspace)
    shutil.rmtree(workspace.cache("checkpoints"))
    set_params(workspace, settings)
    run_stages(workspace, "train", "train")
    return max(np.abs(array - before[name]).max() for name, array in weights(workspace).items())


def test_backbone_sees_each_image_once_and_its_weights_are_stored_once(first, workspace, tmp_path, monkeypatch):
    photos, passes = tmp_path / "photos", Passes(monkeypatch)
    assert read_json(first / "passes.json") == {"NetworkBackbone": 42}

    write_image(photos / "train/red/new.png", COLOURS["red"], SIZE)
    write_image(photos / "test/red/newer.png", COLOURS["red"], SIZE)
    run_stages(workspace)
    assert passes.take() == {"NetworkBackbone": 2}
    assert [verdict(workspace)[key] for key in ("version", "base")] == [2, None]
    assert verdict(workspace)["comparison"]["images"] == 13

    (photos / "train/red/new.png").rename(photos / "train/blue/new.png")
    set_params(workspace, {"train.learning_rate": 0.002})
    run_stages(workspace)
    assert passes.take() == {}
    assert verdict(workspace)["version"] == 3

    files = [file.stat() for file in workspace.store.rglob("*") if file.is_file()]
    assert [file.st_nlink for file in files if file.st_size > 5e6] == [3, 3, 3]


def test_second_workspace_on_the_same_photos_runs_no_backbone(first, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    neighbours.announce(workspace.cache("features"))
    settings = {key: value for key, value in params_file.read(workspace.params).items() if key.startswith(("im", "ru"))}
    second, passes = make_workspace(tmp_path / "second", first / "photos", settings), Passes(monkeypatch)
    run_stages(second, last="evaluate")
    assert passes.take() == {}
    assert read_json(second.metrics)["examples"] == 12


def test_embeddings_are_those_that_training_kept(workspace):
    kept, paths = load_file(workspace.training / EMBEDDINGS), Index.read(workspace.index).paths
    files = [workspace.images / paths[bytes(digest).decode()] for digest in kept["digests"][:3]]
    np.testing.assert_allclose(Model(workspace.export, 1).embed(files), kept["embeddings"][:3], atol=0.05)


def test_scores_from_cached_features_are_what_predict_answers(workspace):
    answers = Results.read(workspace.results).answers
    rows = Classifier(workspace.export).answers(workspace.images / answer.path for answer in answers)
    assert params_file.load(workspace.params).model.name == "dinov2_small"
    assert all(answer.right for answer in answers)
    assert [row.probabilities.max() for row in rows] == pytest.approx(
        [answer.confidence for answer in answers], abs=1e-4
    )


def test_explanation_from_cached_features_is_that_of_the_whole_export(workspace):
    files = sorted(workspace.images.glob("test/*/test0.png"))
    whole = explain(workspace.export, files)
    shutil.rmtree(workspace.export / "servo")
    for cached, other in zip(explain(workspace.export, files, workspace.caches), whole, strict=True):
        assert np.shape(cached.heat) == (3, 4)
        assert np.abs(np.subtract(cached.heat, other.heat)).max() <= 1
        assert cached.nearest == pytest.approx(other.nearest, abs=2e-3)


def test_damaged_features_or_no_room_for_them_change_only_the_time(workspace, monkeypatch, capsys):
    empty, cut, zeroed = sorted(workspace.cache("features").glob("*/*"))[:3]
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:100])
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    assert train_again(workspace, {}) < 1e-3
    assert "3 images to run, and 39 in the cache" in capsys.readouterr().err

    for name in ("features", "predictions"):
        shutil.rmtree(workspace.cache(name))
    monkeypatch.setattr(cache, "SPARE_BYTES", 1 << 60)
    assert train_again(workspace, {}) < 1e-3
    run_stages(workspace, "evaluate", "evaluate")
    assert "no room" in capsys.readouterr().err
    assert read_json(workspace.metrics)["accuracy"] == 1
    assert list(workspace.cache("features").glob("*/*")) == []


def test_head_standardises_with_the_statistics_of_the_training_images_alone(workspace):
    backbone = Training.read(workspace.training).backbone
    stored = cache.FeatureCache(workspace.cache("features") / backbone.key, backbone.shape, backbone.bits)
    pngs = [record["image"] for record in read_records(shards(workspace.records, "train"))]
    tokens = stored.read([key_of(png) for png in pngs])[:, ::8].astype(np.float32)
    found = weights(workspace)
    assert found["fc_tokens/mean"] == pytest.approx(tokens.mean((0, 1)), abs=1e-4)
    assert found["fc_tokens/deviation"] == pytest.approx(tokens.std((0, 1)).clip(0.1), abs=1e-4)


def test_folds_answer_every_image_and_give_the_validation_figure_and_the_learning_curve(workspace):
    training, card = Training.read(workspace.training), Card.read(workspace.export)
    found, answers = training.history.cross_validation, load_file(workspace.training / VALIDATION)
    assert {row.tobytes().decode() for row in answers["digests"]} == card.learned
    assert {suspect.digest for suspect in training.suspects} == card.learned
    assert found.images == 30
    assert found.score == read_json(workspace.validation_metrics)["val_accuracy"] == 1
    assert [images for images, _ in found.curve] == [7, 12, 24]
    assert training.history.steps[-1].step == training.history.best.step
    assert "Cross-validation on 30 training and validation images gave 100.0%" in workspace.report.read_text()
    assert "the score has levelled off" in workspace.report.read_text()


def test_folds_keep_relatives_together_so_labels_that_only_they_give_away_score_as_chance(workspace, tmp_path):
    for number in range(48):
        shot = photo(tmp_path / f"objects/{'ab'[number % 2]}/{number}.png", number)
        Image.open(shot).save(shot.with_suffix(".bmp"))
    set_params(workspace, {"data.path": str(tmp_path / "objects"), "train.epochs": 12})
    run_stages(workspace, last="train")
    history = Training.read(workspace.training).history
    assert history.steps[-1].loss < 0.5
    assert history.cross_validation.bounds[0] < 0.5 < history.cross_validation.bounds[1]


def test_calibration_after_a_refit_uses_the_weights_that_ship_on_images_that_they_never_learned(workspace):
    train_again(workspace, {"train.folds": 1})
    run_stages(workspace, "export", "export")
    found, card = load_file(workspace.training / VALIDATION), Card.read(workspace.export)
    paths = Index.read(workspace.index).paths
    files = [workspace.images / paths[row.tobytes().decode()] for row in found["digests"]]
    served = np.array([scores.probabilities for scores in Classifier(workspace.export).answers(files)])
    assert softmax(found["logits"] / card.temperature, 1) == pytest.approx(served, abs=1e-3)
    assert train_again(workspace, {"train.refit": False}) > 1e-3
    assert len(files) < len(load_file(workspace.training / VALIDATION)["digests"])


@pytest.mark.parametrize(
    ("trainable", "changed"),
    [("last_stage", {"last"}), pytest.param("all", {"embeddings", "early", "last"}, marks=pytest.mark.soak)],
)
def test_more_of_the_backbone_can_be_trained(workspace, trainable, changed):
    set_params(workspace, {"model.trainable": trainable, "train.refit": False, "train.epochs": 5})
    run_stages(workspace, "train", "evaluate")
    start = read_start(catalogue.find("dinov2_small"), locate(workspace, params_file.load(workspace.params).model), [])
    end = weights(workspace)
    assert {n.partition(".")[0].partition("/")[0] for n in start if not np.array_equal(start[n], end[n])} == changed
    assert read_json(workspace.metrics)["accuracy"] == 1


def test_move_to_another_network_takes_its_preset_and_meets_the_old_champion(workspace):
    set_params(workspace, {"train.optimizer": "sgd", "gate.margin": 0.03})
    prepare(workspace.root, None, {"train.epochs": 1}, "CNN")
    params = params_file.load(workspace.params)
    assert params.model.name == "cnn"
    assert params.model.trainable == "all"
    assert params.image.width == 64
    assert params.train.optimizer == "adamw"
    assert params.train.epochs == 1
    assert params.gate.margin == 0.03
    run_stages(workspace)
    assert verdict(workspace)["version"] == 2
    assert verdict(workspace)["comparison"]["version"] == 1
    assert len(open_store(workspace).model_versions()) == 2


@pytest.mark.parametrize("strategy", ["mirrored", pytest.param("multi_worker", marks=pytest.mark.soak)])
def test_replicas_make_the_same_features_and_workers_share_them_out(first, workspace, strategy, capsys):
    shutil.rmtree(workspace.cache("features"))
    set_params(workspace, {"runtime.strategy": strategy, "runtime.replicas": 2, "train.refit": False})
    run_stages(workspace, "train", "train")
    shares = [int(line.split()[-2]) for line in capsys.readouterr().err.splitlines() if "ran the frozen layers" in line]
    if strategy == "multi_worker":
        assert len(shares) == 2
        assert sum(shares) == 42
    made, alone = (
        {f.parts[-2:] for f in root.glob(".sightmill/cache/features/*/*")} for root in (workspace.root, first / "ws")
    )
    assert made == alone
    assert Training.read(workspace.training).history.best.val_accuracy == 1


def test_network_and_export_give_the_same_features_on_any_device_and_mirror_as_pillow_does(
    workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr(features, "_BATCH_PIXELS", 1)
    card, model = Card.read(workspace.export), params_file.load(workspace.params).model
    frozen = Frozen(model, weights(workspace), card.image, card.pixels, "float32")
    network = NetworkBackbone(frozen, tmp_path / "a", ["/cpu:0", "/device:CPU:0"])
    exported = ExportedBackbone(workspace.export, card.backbone, card.image, tmp_path / "b")
    pngs = [normalise(file, **card.image) for file in sorted(workspace.images.glob("test/*/test0.png"))]
    mirrored = [io.BytesIO() for _ in pngs]
    for png, file in zip(pngs, mirrored, strict=True):
        ImageOps.mirror(Image.open(io.BytesIO(png))).save(file, "PNG")

    assert network.info == card.backbone
    np.testing.assert_allclose(list(network.features(pngs)), list(exported.features(pngs)), atol=0.02)
    assert len(network._towers) == 2
    expected = list(exported.features((file.getvalue() for file in mirrored), keep=False))
    np.testing.assert_allclose(list(network.features(pngs, mirrored=True)), expected, atol=0.02)
    assert len(list(network.cache.folder.iterdir())) == 6
    assert len(list(exported.cache.folder.iterdir())) == 3


def test_features_that_do_not_give_the_exports_answers_are_discarded(workspace, capsys):
    before, backbone = read_json(workspace.metrics), Card.read(workspace.export).backbone
    stored = cache.FeatureCache(workspace.cache("features") / backbone.key, backbone.shape, backbone.bits)
    for file in list(stored.folder.iterdir()):
        stored.write(file.name, np.zeros(backbone.shape, np.float16))
    shutil.rmtree(workspace.cache("predictions"))
    run_stages(workspace, "evaluate", "evaluate")
    assert "so they are discarded" in capsys.readouterr().err
    assert read_json(workspace.metrics) == pytest.approx(before, abs=1e-4)
