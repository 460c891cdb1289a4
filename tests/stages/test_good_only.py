"""The loop of a model that learns from good images alone. The contract suite has the rest."""

import base64
import json
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from parts import write_part, write_parts
from samples import SAMPLES
from support import command, read_json, run_stages, set_params, verdict
from web import running

import sightmill
from sightmill.artifacts import Card, Task
from sightmill.core import InputError
from sightmill.inference.classifier import Classifier
from sightmill.review import picking
from sightmill.review.desk import Choice, Desk
from sightmill.serving.champion import Model
from sightmill.training import bank


@pytest.fixture
def model(learned, tmp_path):
    set_params(
        workspace := learned(Task.GOOD_ONLY), {"data.path": str(SAMPLES[Task.GOOD_ONLY].write(tmp_path / "data"))}
    )
    return workspace


def test_coreset_takes_one_patch_of_each_kind_that_the_bank_lacks():
    kinds = np.array([0, 0, 1, 1, 1, 2, 2, 3])
    rows, covered = np.eye(4, dtype=np.float32)[kinds], (kinds == 1).astype(np.float32)
    assert sorted(kinds[bank._furthest(tf.constant(rows), tf.constant(covered), tf.constant(3))]) == [0, 2, 3]


def test_drop_page_and_server_show_where_the_defect_is(model, tmp_path, page):
    good, bad = (write_part(tmp_path / f"{label}.png", label) for label in ("red", "dent"))
    with running(partial(Model, 1, Classifier(model.export))) as web:
        cool, hot = (web.ask(f.read_bytes(), path="predict?heat=1")[1]["predictions"][0] for f in (good, bad))
        assert cool["anomaly_score"] < 1 < hot["anomaly_score"]
        assert np.max(cool["heat"]) < 1 == np.max(hot["heat"])
        assert np.mean(hot["heat"], 0).argmax() == 0
        assert "heat" not in web.ask({"inputs": [base64.b64encode(bad.read_bytes()).decode()]})[1]["predictions"][0]
        page.goto(web.url)
        page.set_input_files("#files", bad)
        page.wait_for_selector("article canvas")
        assert f"anomaly\nIts score is {hot['anomaly_score']:.2f}" in page.inner_text("article")


def test_a_picked_defect_is_labelled_and_never_learned(model, tmp_path):
    write_parts(tmp_path / "pool", "red", 6, "new")
    [bad] = write_parts(tmp_path / "pool", "dent", 1, "new")
    [pick] = picking.pick(model, [tmp_path / "pool"], 1).picks
    assert pick.file == bad
    desk = Desk(model, [])
    desk.decide([Choice(desk.next("new", ()), "anomaly")])
    suspect = desk.next("suspects", ())
    assert suspect.name == "train/wrong.png"
    desk.decide([Choice(suspect, "anomaly")])
    set_params(model, {"data.good_label": "auto"})
    run_stages(model)
    assert Card.read(model.export).learned.isdisjoint([pick.digest, suspect.digest])
    assert sightmill.load(model.root, 2).predict(model.images / suspect.name)[0].label == "anomaly"
    assert "against 95.2% for version 1 on the same 21 defects" in verdict(model)["reason"]


def test_gate_compares_a_classifier_on_good_or_not(model, tmp_path):
    rows = [
        {"file_name": f"anomaly/{p.name}", "label": "anomaly"}
        for p in write_parts(tmp_path / "data/train", "anomaly", 30)
    ]
    with (tmp_path / "data/train/metadata.jsonl").open("a") as table:
        table.writelines(f"\n{json.dumps(row)}" for row in rows)
    run_stages(model, last="evaluate")
    assert "30 labelled defects" in read_json(model.results)["advice"]
    set_params(model, {"data.good_label": None, "model.trainable": "head", "train.epochs": 10})
    run_stages(model)
    assert verdict(model)["outcome"] == "needs approval"
    for words in ("version 1 gives red or anomaly", "its recall is 95.2% against 95.2% for version 1"):
        assert words in verdict(model)["reason"]
    listed = command("sightmill", "models", cwd=model.root).stdout
    assert all(title in listed for title in ("ACCURACY", "FALSE ALARMS", "RECALL"))


def test_with_no_defect_recall_is_unknown(model, tmp_path):
    write_parts(tmp_path / "good", "red", 12)
    set_params(model, {"data.path": str(tmp_path / "good")})
    run_stages(model)
    assert read_json(model.metrics).keys().isdisjoint(["recall", "auroc"])
    assert verdict(model)["outcome"] == "needs approval"
    for words in ("Recall is unknown", "It takes 33 to promise"):
        assert words in model.report.read_text()


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [({"model.trainable": "all"}, "--network dinov2_small"), ({"export.max_error": 0.1}, "use export.false_alarms")],
)
def test_settings_that_cannot_work_are_refused(model, settings, remedy):
    set_params(model, settings)
    with pytest.raises(InputError, match=remedy):
        run_stages(model, "train")
