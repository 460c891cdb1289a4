"""A trained model, by every way of asking it."""

import base64
import csv
import io
import json
import shutil
from functools import partial

import mlflow
import pandas as pd
import pytest
import synthetic
import tensorflow as tf
from playwright.sync_api import expect
from reviewing import converted
from several import EVERY_SET, write_sets, write_stripes
from support import (
    BIN,
    LAYOUT_FAULTS,
    background,
    command,
    copy_workspace,
    make_workspace,
    read_json,
    read_until,
    run_stages,
    set_params,
    verdict,
    write_classes,
)
from web import running

import sightmill
from sightmill.api import evaluation, prediction
from sightmill.api.exports import export
from sightmill.artifacts import Card
from sightmill.core import InputError, ports, storage
from sightmill.inference.classifier import Classifier
from sightmill.review.picking import pick
from sightmill.serving.champion import Model
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import models
from sightmill.workspace.versions.models import open_store

pytestmark = pytest.mark.slow
EXPECTED = list(map(list, EVERY_SET))
WRONG = {"red0.png": ("blue", "red"), "blue-green0.png": ("blue",)}


@pytest.fixture(scope="session")
def _built(built_once, empty_store):
    def build(folder):
        for split, count in (("train", 12), ("test", 8)):
            labels = write_sets(folder / "stripes" / split, count, "t" * (split == "test"))
            wrong = {"t" * (split == "test") + name: names for name, names in WRONG.items()}
            (folder / "stripes" / split / "labels.csv").unlink()
            rows = [json.dumps({"file_name": name, "label": names}) for name, names in (labels | wrong).items()]
            (folder / "stripes" / split / "metadata.jsonl").write_text("\n".join(rows))
        run_stages(empty_store(make_workspace(folder / "ws", folder / "stripes", {"train.epochs": 5})), charts=True)

    return built_once("several", build)


@pytest.fixture
def several(_built, tmp_path):
    open_store(workspace := copy_workspace(_built / "ws", tmp_path / "ws"))
    return Workspace.at(workspace.root)


@pytest.fixture
def files(tmp_path):
    return [write_stripes(tmp_path / f"new/{number}.png", names) for number, names in enumerate(EVERY_SET)]


def test_run_scores_reports_and_finds_the_wrong_labels(several, page):
    scores = read_json(several.metrics)
    assert list(scores) == ["mean_average_precision", "accuracy", "macro_f1", "calibration_error", "examples"]
    assert scores["mean_average_precision"] > 0.95
    assert scores["accuracy"] == 62 / 64
    assert scores["examples"] == 64
    assert verdict(several)["outcome"] == "promoted"
    assert Card.read(several.export).thresholds.keys() == {*EVERY_SET[-1]}
    rows = list(csv.DictReader((several.reports / "suspects.csv").open()))[:2]
    suspects = {row["path"]: json.loads(row["alternative"]) for row in rows}
    assert suspects == {"train/red0.png": ["red"], "train/blue-green0.png": ["blue", "green"]}
    run = open_store(several).client.get_run(verdict(several)["run_id"]).data.metrics
    assert {"mean_average_precision", "val_mean_average_precision", "per_class_average_precision/red"} <= run.keys()

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(several.report.as_uri())
    said = page.inner_text("body")
    assert all(words in said for words in ("mean average precision", "blue missed on 1 of 33", "green given wrongly"))
    assert "Labelled blue, red\nAnswered red" in said
    assert "Confusion" not in said
    assert page.evaluate(LAYOUT_FAULTS) == []


def test_predict_serve_and_mlflow_give_the_same_sets(several, files, tmp_path):
    printed = command("sightmill", "predict", tmp_path / "new", "--format", "csv", "--top", 1, cwd=several.root).stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert list(rows[0]) == ["path", "label", "labels", "confidence", "label_1", "confidence_1"]
    assert [json.loads(row["labels"]) for row in rows] == EXPECTED
    assert rows[0]["label"] == ""
    assert rows[1]["label"] == "blue"
    assert [prediction.labels for prediction in sightmill.load(several.root).predict(files)] == EXPECTED

    images = [{"image": base64.b64encode(file.read_bytes()).decode()} for file in files]
    with running(partial(Model, 1, Classifier(several.export))) as web:
        assert [row["labels"] for row in web.ask({"dataframe_records": images})[1]["predictions"]] == EXPECTED
        assert 'sightmill_answers_total{label="red",version="1"} 4' in web.ask(path="metrics")[1]
    with open_store(several).as_default():
        assert (
            list(mlflow.pyfunc.load_model("models:/classifier/1").predict(pd.DataFrame(images))["labels"]) == EXPECTED
        )
    signature = tf.saved_model.load(str(several.export / "servo")).signatures["serving_default"]
    outputs = signature(image=tf.constant([file.read_bytes() for file in files]))
    assert [sorted(name.decode() for name in row if name) for row in outputs["labels"].numpy()] == EXPECTED
    assert outputs["label"].numpy()[:2].tolist() == [b"", b"blue"]


@pytest.mark.parametrize("model_format", ["onnx", "tflite"])
def test_export_gives_the_same_sets(several, files, tmp_path, model_format):
    export(several, "champion", out := tmp_path / "out", model_format, int8=False)
    assert [prediction.labels for prediction in sightmill.load(out).predict(files)] == EXPECTED
    assert "Mean average precision" in (out / "README.md").read_text()


def test_evaluate_and_explain(several, _built, files, tmp_path):
    def scored(source, settings=None):
        return evaluation.evaluate(source, several, "1", settings or {})

    model = models.locate(several, "1")
    result = scored(_built / "stripes")
    assert result.metrics == pytest.approx(read_json(several.metrics), abs=1e-5)
    assert result.trained_on == 96
    write_stripes(tmp_path / "sorted/red/a.png", ["red"])
    write_stripes(tmp_path / "sorted/red/c.png", ["red", "blue"])
    write_stripes(tmp_path / "sorted/rust/b.png", [])
    result = scored(tmp_path / "sorted")
    assert result.metrics["accuracy"] == 0.5
    assert result.unknown_classes == {"rust": 1}
    assert result.never_labelled()[0].endswith("is a mistake: blue (1).")
    with pytest.raises(InputError, match="having one label an image, and version 1 gives several"):
        scored(tmp_path / "sorted", {"data.multi_label": False})

    chosen = [files[0], files[4]]
    scores = dict(zip(chosen, Classifier(several.export).answers(chosen), strict=True))
    prediction.explain(tmp_path / "why.html", several, model, scores)
    assert all(f"<h3>{name} <small>" in (tmp_path / "why.html").read_text() for name in ("(none)", "blue, green"))


def test_picks_are_ticked_and_saved_in_a_browser(several, _built, page, tmp_path):
    files = [write_stripes(tmp_path / f"pool/{n}.png", names) for n, names in enumerate([("blue", "red")] * 3)]
    picks = pick(several, [tmp_path / "pool"], 3).picks
    assert [each.answer["labels"] for each in picks] == [["blue", "red"]] * len(files)
    port, errors, ticked = ports.free(), [], page.locator("#choices [aria-pressed=true] b")
    page.on("pageerror", lambda error: errors.append(error))

    def wait(each):
        expect(page.locator("#name")).to_have_attribute("title", str(each.file), timeout=120_000)
        page.wait_for_selector("body[aria-busy=false]")
        expect(ticked).to_have_count(2)

    with background(BIN / "sightmill", "review", "--port", port, cwd=several.root) as server:
        read_until(server, "Ctrl-C stops")
        page.goto(f"http://127.0.0.1:{port}")
        for each, keys in zip(picks, ("2\n", "13\n", "nRED\n\n"), strict=True):
            wait(each)
            page.keyboard.type(keys)
        expect(page.locator("#warning")).to_contain_text("There is a class called red")
        page.click("text=Add this class all the same")
        expect(page.locator("#status")).to_contain_text("RED.")
    used = converted(several)
    assert [used[each.digest][0] for each in picks] == [("blue", "green", "red"), (), ("RED", "blue", "red")]
    assert errors == []


def test_change_between_one_label_and_several_needs_approval_either_way(several, _built, tmp_path):
    set_params(several, {"data.path": str(write_classes(tmp_path / "folders"))})
    synthetic.run(several)
    assert verdict(several)["outcome"] == "needs approval"
    assert verdict(several)["reason"].startswith(
        "version 1 gives several labels an image, and this one gives one label"
    )

    command("sightmill", "promote", 2, cwd=several.root)
    set_params(several, {"data.path": str(_built / "stripes"), "export.recall_class": "red"})
    run_stages(several, last="convert")
    for name in ("transform", "training"):
        shutil.rmtree(getattr(several, name))
        shutil.copytree(getattr(Workspace.at(_built / "ws"), name), getattr(several, name))
    run_stages(several, "export")
    assert verdict(several)["outcome"] == "needs approval"
    assert verdict(several)["comparison"] is None
    assert verdict(several)["reason"].startswith("version 2 gives one label an image, and this one gives several")
    assert storage.load(several.metrics, dict)["mean_average_precision"] > 0.95
