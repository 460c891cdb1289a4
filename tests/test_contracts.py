"""What every network, every task and every export format must do. Each is tested by being in the product's own list.

`make test` builds every network for every task, and takes every task through every format with the smallest network.
It trains two more networks. `make soak` trains them all, and exports each in every format.
"""

import base64
import contextlib
import csv
import html
import io
import json
import math
import re
import runpy
from functools import partial
from pathlib import Path
from typing import get_args

import mlflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image
from samples import SAMPLES
from support import (
    COLOURS,
    LAYOUT_FAULTS,
    command,
    copy_workspace,
    make_workspace,
    read_json,
    run_stages,
    set_params,
    verdict,
    write_classes,
    write_image,
)
from web import running

import sightmill
from sightmill.api.exports import export
from sightmill.artifacts import ModelFormat, Task, classes_in
from sightmill.artifacts.labels import written
from sightmill.core import InputError
from sightmill.core.params.schema import ModelParams
from sightmill.evaluation import selective
from sightmill.evaluation import task as scoring
from sightmill.inference.classifier import Classifier
from sightmill.networks import catalogue
from sightmill.networks.layers import Layers
from sightmill.networks.patches import DISTANCES
from sightmill.networks.spec import EMBEDDING
from sightmill.networks.weight_files import read_start, read_timm
from sightmill.serving.champion import Model
from sightmill.training.model import load
from sightmill.workspace import weights
from sightmill.workspace.versions.models import open_store

NETWORKS = catalogue.networks()
FORMATS = get_args(ModelFormat)
soak = pytest.mark.soak

# Every network

# Of an image of 56x84.
HEAT_MAPS = {
    "cnn": [14, 21],
    "dinov2_small": [4, 6],
    "efficientnet_b0": [2, 3],
    "resnet18": [2, 3],
    "resnet20": [14, 21],
    "resnet50": [2, 3],
}
# Each with its default preset, and one with its others too.
PRESETS = [(name, next(iter(network.presets))) for name, network in NETWORKS.items()]
PRESETS += [("resnet18", "head"), ("resnet18", "all")]
QUICK_PRESETS = [("resnet18", "head"), ("resnet20", "all")]


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_network_has_logits_an_embedding_and_a_heat_map_for_every_task(name):
    params, network = ModelParams(name=name, trainable="head"), NETWORKS[name]
    with tf.Graph().as_default():
        features = network.frozen(params, frozen := Layers(training=False), tf.zeros([5, 56, 84, 3]))
        for task in (Task.ONE_LABEL, Task.SEVERAL_LABELS):
            (head := Layers(training=False)).taps.update(frozen.taps)
            logits = network.logits(params, head, features, 7, task)
            assert logits.shape == [5, 7], task
            assert head.taps[EMBEDDING].shape.rank == 2, task
            assert network.heat(head, logits[:, 0], 56, 84).shape == [5, *HEAT_MAPS[name]], task
        maps = network.frozen(params.model_copy(update={"trainable": "last_stage"}), frozen, tf.zeros([5, 56, 84, 3]))
        for x in (features, maps):
            head = Layers(training=False)
            assert network.logits(params, head, x, 2, Task.GOOD_ONLY).shape == [5, 1]
            assert head.taps[EMBEDDING].shape.rank == 2
            assert head.taps[DISTANCES].shape == [5, math.prod(network.grid(x, 56, 84))]


def timms_logits(network, file, photos, shared):
    params, layers = ModelParams(name=network.name, trainable="all"), Layers(training=False)
    arrays = {name.replace(network.file_head, "fc"): array for name, array in read_timm(file).items()}
    return network.logits(params, layers, photos, 1000), layers, arrays, np.load(shared("timm-logits.npz"))[params.name]


def transformers_tokens(network, file, photos, shared):
    params, layers = ModelParams(name=network.name, trainable="head"), Layers(training=False)
    tokens = network.frozen(params, layers, photos)[:, ::16]
    return tokens, layers, read_start(network, file, []), np.load(shared("dinov2-tokens.npz"))["tokens"]


ORIGINALS = {"timm": timms_logits, "facebook": transformers_tokens}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, network in NETWORKS.items() if network.hub])
def test_pretrained_network_gives_the_outputs_of_its_original(shared, workspace, name):
    network, file = NETWORKS[name], weights.locate(workspace, ModelParams(name=name, weights="auto"))
    photos = (np.load(shared("timm-logits.npz"))["pixels"] / 255 - weights.IMAGENET.mean) / weights.IMAGENET.deviation
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        build = ORIGINALS[network.hub[0].partition("/")[0]]
        output, layers, arrays, expected = build(network, file, tf.constant(photos, tf.float32), shared)
        load(session, layers.weights, arrays)
        assert np.abs(session.run(output) - expected).max() < 1e-3


@pytest.fixture
def fitted(built_once, empty_store, tmp_path, name, trainable):
    """A workspace in which this network has been trained and scored, on images that are not square."""

    def build(folder):
        network = NETWORKS[name]
        least = max(16, network.least_side if trainable == "head" else 2 * network.least_side)
        side = network.patch * math.ceil(least / network.patch)
        settings = {"model.name": name, "model.trainable": trainable, "image.height": side, "image.width": 2 * side}
        # The crops of a network for photos enlarge the image, which smooths this noise into other pictures.
        settings |= {"train.batch_size": 8, "train.epochs": 3, "train.crop": not network.hub}
        workspace = make_workspace(folder / "ws", write_classes(folder / "images", 60), settings)
        run_stages(empty_store(workspace), last="evaluate")

    return copy_workspace(built_once(f"{name}-{trainable}", build) / "ws", tmp_path / "ws")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "trainable"), [pytest.param(*each, marks=() if each in QUICK_PRESETS else soak) for each in PRESETS]
)
def test_network_learns(fitted):
    assert read_json(fitted.metrics)["accuracy"] > 0.9


@soak
@pytest.mark.parametrize(
    ("model_format", "int8"), [*((each, False) for each in FORMATS), ("onnx", True), ("tflite", True)]
)
@pytest.mark.parametrize(("name", "trainable"), PRESETS)
def test_network_gives_the_same_answers_in_every_format(fitted, tmp_path, model_format, int8):
    run_stages(fitted, "register")
    export(fitted, "1", tmp_path / "out", model_format, int8)
    files = [write_image(tmp_path / f"{name}.png", colour) for name, colour in COLOURS.items()]
    for found, row in zip(sightmill.load(tmp_path / "out").predict(files), answers_of(fitted, files), strict=True):
        assert found.probabilities == pytest.approx(row["probabilities"], abs=0.05 if int8 else 1e-3)


def answers_of(workspace, files):
    model = Classifier(workspace.export)
    return list(map(model.describe, model.answers(files)))


# Every task


@pytest.fixture(params=Task)
def task(request):
    return request.param


@pytest.fixture
def sample(task):
    return SAMPLES[task]


@pytest.fixture
def model(learned, task):
    return learned(task)


@pytest.fixture
def files(sample, tmp_path):
    return sample.write_new(tmp_path / "new")


def mislabelled(sample, *splits):
    return {path: shown for path, (shown, _) in sample.mislabelled.items() if path.startswith(splits)}


def test_task_is_learned_scored_and_logged(model, task, sample):
    scores, [metric, *_] = read_json(model.metrics), scoring.of(task).metrics
    right, wrong = sample.counts["test"] * len(sample.labels), len(mislabelled(sample, "test"))
    assert tuple(scores) == sample.scores
    assert scores[metric] > 0.95
    assert scores["accuracy"] == right / (right + wrong)
    assert scores["examples"] == right + wrong
    assert verdict(model)["outcome"] == "promoted"
    logged = open_store(model).client.get_run(verdict(model)["run_id"]).data.metrics
    assert logged[metric] == scores[metric]
    assert ("val_loss" if sample.unlearned else f"val_{metric}") in logged
    assert "per_class_recall/red" in logged


def test_wrong_labels_lead_the_suspects(model, sample):
    wrong = mislabelled(sample, "train", "val")
    with (model.reports / "suspects.csv").open() as file:
        found = {row["path"]: row["alternative"] for row in list(csv.DictReader(file))[: len(wrong)]}
    assert found.keys() == wrong.keys()
    for path, shown in wrong.items():
        assert found[path].removeprefix("'") == (shown if isinstance(shown, str) else json.dumps(shown))


def test_report_shows_the_mistakes_and_fits_a_phone(model, sample, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(model.report.as_uri())
    for path, shown in mislabelled(sample, "test").items():
        assert f"Labelled {written(sample.mislabelled[path][1])}\nAnswered {written(shown)}" in page.inner_text("body")
    assert min(page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")) > 8
    assert page.evaluate(LAYOUT_FAULTS) == []


def test_predict_gives_the_labels_and_explains_them(model, sample, files, tmp_path):
    (broken := tmp_path / "broken.png").write_text("no image")
    arguments = [*files, broken, "--format", "json", "--explain", page := tmp_path / "why.html"]
    rows = json.loads(command("sightmill", "predict", *arguments, cwd=model.root).stdout)
    assert sample.read(rows) == sample.labels
    for label in sample.labels:
        assert f"<h3>{html.escape(written(label))} <small>" in page.read_text()
    assert "broken.png has no answer, since it cannot be read" in page.read_text()


def test_python_the_server_and_mlflow_give_the_labels(model, sample, files):
    assert sample.read(map(vars, sightmill.load(model.root).predict(files))) == sample.labels
    images = [{"image": base64.b64encode(file.read_bytes()).decode()} for file in files]
    with running(partial(Model, 1, Classifier(model.export))) as web:
        assert sample.read(web.ask({"dataframe_records": images})[1]["predictions"]) == sample.labels
        reds = sum("red" in classes_in(label) for label in sample.labels)
        assert f'sightmill_answers_total{{label="red",version="1"}} {reds}' in web.ask(path="metrics")[1]
    with open_store(model).as_default():
        frame = mlflow.pyfunc.load_model("models:/classifier/1").predict(pd.DataFrame(images))
    assert list(frame.columns) == list(answers_of(model, files)[0])
    assert sample.read(frame.to_dict("records")) == sample.labels


def test_saved_model_names_the_labels_itself(model, sample, files):
    signature = tf.saved_model.load(str(model.export / "servo")).signatures["serving_default"]
    rows = signature(image=tf.constant([file.read_bytes() for file in files]))[sample.key].numpy().astype(str)
    named = [tuple(sorted(filter(None, np.atleast_1d(row)))) for row in rows]
    assert named == list(map(classes_in, sample.labels))


def test_evaluate_gives_the_runs_figures_and_leaves_out_what_was_learned_from(model, sample, tmp_path):
    data, scores = sample.write(tmp_path / "data"), read_json(model.metrics)
    found = json.loads(command("sightmill", "evaluate", data, "--json", cwd=model.root).stdout)
    assert {key: found[key] for key in scores} == pytest.approx(scores, abs=1e-5)
    assert found["trained_on"] == len(list(data.rglob("*.png"))) - scores["examples"]


# Every format


@pytest.mark.parametrize("model_format", FORMATS)
def test_format_gives_the_answers_of_every_task(model, task, sample, files, tmp_path, model_format):
    export(model, "champion", out := tmp_path / "out", model_format, int8=False)
    found = list(map(vars, sightmill.load(out).predict(files)))
    assert sample.read(found) == sample.labels
    for row, wanted in zip(found, answers_of(model, files), strict=True):
        assert row["probabilities"] == pytest.approx(wanted["probabilities"], abs=1e-4)
        assert (row["anomaly_score"] or 0) == pytest.approx(wanted.get("anomaly_score", 0), rel=2e-3)
    readme = (out / "README.md").read_text()
    assert sample.headline in readme
    answer = read_json(out / "example/answer.json")
    described = re.findall(r"^\| `(\w+)` \| `\[[1N](.*)\]` \| \w+ \| \w.* \|$", readme, re.MULTILINE)
    assert dict(described) == {name: "".join(f", {n}" for n in np.shape(rows)[1:]) for name, rows in answer.items()}
    assert {sample.key, "probabilities", "familiar"} <= answer.keys()
    with contextlib.chdir(out):
        exec(steps := readme.rpartition("```python")[2].partition("```")[0], {})
        answer["probabilities"][0][0] += 0.02
        (out / "example/answer.json").write_text(json.dumps(answer))
        with pytest.raises(AssertionError, match="probabilities differs"):
            exec(steps, {})


def test_export_in_8_bits_has_the_scores_that_evaluate_gives_it(model, sample, tmp_path):
    scores = export(model, "champion", out := tmp_path / "out", "tflite", int8=True).scores
    data, before = sample.write(tmp_path / "data"), read_json(model.metrics)
    after = json.loads(command("sightmill", "evaluate", data, "--model", out, "--json", cwd=model.root).stdout)
    assert scores.images == scores.tested == before["examples"]
    assert len(scores.exported) == 2
    assert scores.original == pytest.approx({name: before[name] for name in scores.exported})
    assert scores.exported == pytest.approx({name: after[name] for name in scores.exported})
    assert f"This file has {scores} |" in (out / "README.md").read_text()


@pytest.mark.parametrize("model_format", FORMATS)
def test_format_is_checked_says_what_it_is_and_is_small_in_8_bits(trained, tmp_path, model_format):
    int8 = model_format != "savedmodel"
    result = export(trained, "champion", out := tmp_path / "new/out", model_format, int8)
    assert result.agreement.same_labels == result.agreement.images == read_json(trained.metrics)["examples"]
    assert result.checked_on == "images that it did not learn from"
    images = [write_image(tmp_path / "a.png", COLOURS["green"]), np.full((9, 9, 3), (220, 220, 40), np.uint8)]
    known, strange = sightmill.load(out).predict(images)
    assert known.label == "green"
    assert known.familiar
    assert strange.familiar is False
    whole = sum(path.stat().st_size for path in trained.export.glob("servo/variables/*"))
    assert (result.bytes < 0.5 * whole) == int8
    files = out.glob("model.*") if int8 else filter(Path.is_file, out.glob("servo/**/*"))
    assert result.model_bytes == sum(path.stat().st_size for path in files)
    measured = f"{result.model_bytes / 1e6:.2f} MB", "ms of processor time", result.speed.runtime
    for fact in ("classifier, version 1", "Accuracy 100.0%", "random weights", "16x16", *measured):
        assert fact in (out / "README.md").read_text()
    requirements = (out / "requirements.txt").read_text().splitlines()
    assert len([line for line in requirements if not line.startswith("#")]) == 4
    assert "# pydicom>=3.0.1" in requirements
    assert "pip install pydicom" in (out / "README.md").read_text()

    (out / "normalise.py").write_text("")
    with pytest.raises(InputError, match=f"a file in {out} is damaged or missing. Export it again"):
        sightmill.load(out)


@pytest.mark.parametrize("task", [Task.ONE_LABEL, Task.SEVERAL_LABELS])
def test_every_route_and_format_marks_the_same_answers_for_review(model, sample, files, tmp_path, monkeypatch):
    files = [*files, write_image(tmp_path / "dark.png", (0, 0, 0))]
    confidences = sorted(answer.confidence for answer in sightmill.load(model.root).predict(files))
    # So few images could promise nothing.
    monkeypatch.setattr(selective, "threshold", lambda *_: (confidences[2] + confidences[1]) / 2)
    monkeypatch.setattr(selective, "refutation", lambda answers, limit: f"{len(answers)} answers refute {limit}")
    set_params(model, {"export.max_error": 0.2})
    run_stages(model, "export")
    assert verdict(model)["outcome"] == "needs approval"
    assert f"{read_json(model.metrics)['examples']} answers refute 0.2" in verdict(model)["reason"]
    answers = sightmill.load(model.root, 2).predict(files)
    expected = [answer.confidence < confidences[2] or not answer.familiar for answer in answers]
    assert [answer.review for answer in answers] == expected
    assert set(expected) == {True, False}
    assert 0 < read_json(model.metrics)["passed_share"] < 1
    serve = tf.saved_model.load(str(model.export / "servo")).signatures["serving_default"]
    assert serve(image=tf.constant([file.read_bytes() for file in files]))["review"].numpy().tolist() == expected
    for model_format in ("onnx", "tflite"):
        export(model, "2", out := tmp_path / model_format, model_format, int8=False)
        runtime = runpy.run_path(str(out / "runtime.py"))["Runtime"](out)
        pixels = (np.array(Image.open(io.BytesIO(png))) for png in map(Classifier(out).normalise, files))
        assert [runtime.run(each)["review"][0] for each in pixels] == expected
