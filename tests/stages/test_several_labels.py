"""What only a model of several labels does. test_contracts.py has what every task does."""

import csv
import io
import json
import shutil

import pytest
import synthetic
import tensorflow as tf
from playwright.sync_api import expect
from reviewing import converted, links, log_in
from samples import SAMPLES
from several import EVERY_SET, NAMES, write_stripes
from support import (
    BIN,
    background,
    command,
    copy_workspace,
    read_json,
    read_until,
    run_stages,
    set_params,
    verdict,
    write_classes,
)

from sightmill.api import evaluation
from sightmill.artifacts import Card, Task
from sightmill.core import InputError, ports
from sightmill.core.params import file as params_file
from sightmill.review.picking import pick
from sightmill.workspace.versions.models import open_store


@pytest.fixture
def several(learned):
    return learned(Task.SEVERAL_LABELS)


def test_each_class_has_a_threshold_and_an_average_precision_and_its_mistakes_are_counted(several, page):
    assert Card.read(several.export).thresholds.keys() == set(NAMES)
    logged = open_store(several).client.get_run(verdict(several)["run_id"]).data.metrics
    assert "per_class_average_precision/red" in logged
    page.goto(several.report.as_uri())
    said = page.inner_text("body")
    for words in ("mean average precision", "blue missed on 1 of 34", "green given wrongly"):
        assert words in said
    assert "Confusion" not in said


def test_table_and_saved_model_also_give_the_likeliest_label_or_none(several, tmp_path):
    files = SAMPLES[Task.SEVERAL_LABELS].write_new(tmp_path / "new")
    printed = command("sightmill", "predict", tmp_path / "new", "--format", "csv", "--top", 1, cwd=several.root).stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert list(rows[0]) == ["path", "label", "labels", "confidence", "label_1", "confidence_1", "familiar"]
    assert [tuple(json.loads(row["labels"])) for row in rows] == EVERY_SET
    assert [row["label"] for row in rows[:2]] == ["", "blue"]
    signature = tf.saved_model.load(str(several.export / "servo")).signatures["serving_default"]
    assert signature(image=tf.constant([f.read_bytes() for f in files[:2]]))["label"].numpy().tolist() == [b"", b"blue"]


def test_evaluate_reads_class_folders_as_sets_and_names_a_class_that_they_never_give(several, tmp_path):
    write_stripes(tmp_path / "sorted/red/a.png", ["red"])
    write_stripes(tmp_path / "sorted/red/c.png", ["red", "blue"])
    write_stripes(tmp_path / "sorted/rust/b.png", [])
    result = evaluation.evaluate(tmp_path / "sorted", several, "1", {})
    assert result.metrics["accuracy"] == 0.5
    assert result.unknown_classes == {"rust": 1}
    assert result.never_labelled()[0].endswith("is a mistake: blue (1).")
    with pytest.raises(InputError, match="having one label an image, and version 1 gives several"):
        evaluation.evaluate(tmp_path / "sorted", several, "1", {"data.multi_label": False})


def test_picks_are_ticked_and_saved_in_a_browser(several, page, tmp_path):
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
        log_in(page, links(read_until(server, "Ctrl-C stops"))[0])
        for each, keys in zip(picks, ("2\n", "13\n", "nRED\n\n"), strict=True):
            wait(each)
            page.keyboard.type(keys)
        expect(page.locator("#warning")).to_contain_text("There is a class called red")
        page.click("text=Add this class all the same")
        expect(page.locator("#status")).to_contain_text("RED.")
    used = converted(several)
    assert [used[each.digest][0] for each in picks] == [("blue", "green", "red"), (), ("RED", "blue", "red")]
    assert errors == []


def test_change_between_one_label_and_several_needs_approval_either_way(several, tmp_path):
    first, stripes = copy_workspace(several.root, tmp_path / "first"), params_file.load(several.params).data.path
    set_params(several, {"data.path": str(write_classes(tmp_path / "folders"))})
    synthetic.run(several)
    assert verdict(several)["outcome"] == "needs approval"
    assert verdict(several)["reason"].startswith(
        "version 1 gives several labels an image, and this one gives one label"
    )

    command("sightmill", "promote", 2, cwd=several.root)
    set_params(several, {"data.path": stripes, "export.recall_class": "red"})
    run_stages(several, last="convert")
    for name in ("transform", "training"):
        shutil.rmtree(getattr(several, name))
        shutil.copytree(getattr(first, name), getattr(several, name))
    run_stages(several, "export")
    assert verdict(several)["outcome"] == "needs approval"
    assert verdict(several)["comparison"] is None
    assert verdict(several)["reason"].startswith("version 2 gives one label an image, and this one gives several")
    assert read_json(several.metrics)["mean_average_precision"] > 0.95
