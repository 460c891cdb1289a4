"""data.rename_labels, from params.yaml to each command that reads labels."""

import html
import re
import shlex

import numpy as np
import pytest
import synthetic
from audits import audited, write
from reviewing import Tab, converted, label, new_image, pick, warnings
from several import write_sets
from support import COLOURS, make_workspace, set_params, verdict, write_classes

from sightmill.api import evaluation, labelling
from sightmill.artifacts import Card
from sightmill.core import InputError, storage
from sightmill.core.params import file as params_file
from sightmill.evaluation import renaming
from sightmill.inference.classifier import Scores
from sightmill.review import labels_csv, picking
from sightmill.review.desk import Desk
from sightmill.workspace.source import journal_of

COOL = {"data.rename_labels": {"green": "cool", "blue": "cool"}}


def test_names_are_read_as_typed_in_the_file_and_on_the_command_line(tmp_path):
    mapping, order = "{007: yes, 1.50: 2024-01-02, true: no, 3: 3}", "[no, 010, 1e3]"
    (path := tmp_path / "params.yaml").write_text(f"data:\n  rename_labels: {mapping}\n  label_order: {order}\n")
    given = params_file.parse_overrides([f"data.rename_labels={mapping}", f"data.label_order={order}"])
    (saved := tmp_path / "saved.yaml").write_text("data:\n")
    params_file.write(saved, given)
    for data in (params_file.load(path).data, params_file.check(given).data, params_file.load(saved).data):
        assert data.renames == {"007": "yes", "1.50": "2024-01-02", "true": "no"}
        assert data.label_order == ["no", "010", "1e3"]


def test_any_name_is_saved_on_its_params_own_line(workspace):
    names = ["007", "a, b", "a: b", "a:b", "?", "a?", "[x]", "#1", "it's", "null", "-", "*", "é"]
    lines = workspace.params.read_text().count("\n")
    set_params(workspace, {"data.rename_labels": {f"{name}{name}": name for name in names}, "data.label_order": names})
    set_params(workspace, {"train.seed": 1})
    data = params_file.load(workspace.params).data
    assert (data.renames, data.label_order) == ({f"{name}{name}": name for name in names}, names)
    assert workspace.params.read_text().count("\n") == lines


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["data.rename_labels={a: b, b: c}"], "renames a to b, and b to c"),
        (["data.rename_labels={a: b, b: a}"], "renames a to b, and b to a"),
        (["data.rename_labels={1: null}"], "a mapping of old names to new"),
        (["data.rename_labels={a:b}"], "a mapping of old names to new"),
        (["data.rename_labels={a: b}", "export.recall_class=a"], "recall_class has a, which .* renames to b"),
        (["data.rename_labels={a: b}", "data.label_order=[a, b, c]"], "label_order has a, which .* renames to b"),
        (["data.label_order=[0, 1, '1']"], "has 1 more than once"),
        (["data.label_order=0,1,2"], "a list of two or more labels"),
    ],
)
def test_settings_that_could_mean_two_things_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        params_file.check(params_file.parse_overrides(settings))


def test_an_old_name_that_nothing_has_stops_a_run_and_an_export(workspace):
    set_params(workspace, {"data.rename_labels": {"Green": "blue"}})
    for action in (converted, labels_csv.rows):
        with pytest.raises(InputError, match=r"has 'Green', which is no image's label\. The nearest is 'green'"):
            action(workspace)


def test_exclusions_and_the_good_label_take_either_name(tmp_path):
    images = write_classes(tmp_path / "images", 10, COLOURS | {"grey": (99, 99, 99)})
    assert audited(images, COOL | {"data.exclude_labels": ["blue"]}).classes == {"cool": 10, "grey": 10, "red": 10}
    assert audited(images, COOL | {"data.exclude_labels": ["cool"]}).classes == {"grey": 10, "red": 10}
    for name in ("blue", "cool"):
        found = audited(images, COOL | {"data.good_label": name, "image.height": 28, "image.width": 28})
        assert (found.good_label, found.classes["cool"], found.errors) == ("cool", 20, [])


def test_several_labels_that_are_merged_count_once(tmp_path):
    write_sets(tmp_path, 5)
    found = audited(tmp_path, COOL)
    assert (found.multi_label, found.classes, found.errors) == (True, {"cool": 30, "red": 20}, [])


def test_merge_covers_decisions_keeps_splits_and_is_undone_whole(workspace, images, tmp_path):
    converted(workspace)
    label(workspace, images / "red/0.png", "green")
    label(workspace, new_image(tmp_path, "teal.png", "blue"), "teal")
    before, journal = converted(workspace), journal_of(workspace).file.read_bytes()
    set_params(workspace, {"data.rename_labels": dict.fromkeys(["green", "blue", "teal"], "cool")})

    # No run has used the new names yet.
    assert list(Desk(workspace, []).classes()) == ["cool", "red"]
    assert {row[1] for row in labels_csv.rows(workspace)} == {"cool", "red"}
    assert Tab(workspace, images / "blue/1.png").next()["label"] == "cool"
    label(workspace, images / "blue/1.png", "cool")
    label(workspace, images / "red/0.png", "cool")
    table = write(images, "../late.csv", "path,label", "images/red/1.png,Blue", "images/green/2.png,cool")
    imported = labelling.import_labels(workspace, table.resolve())
    assert (imported.new, imported.unchanged, imported.new_classes) == (1, 1, [])
    moved = storage.file_digest(images / "red/1.png")
    before[moved] = "blue", before[moved][1]
    assert converted(workspace) == {
        d: (name if name == "red" else "cool", split) for d, (name, split) in before.items()
    }
    assert "source has changed" not in warnings(workspace)

    set_params(workspace, {"data.rename_labels": {}})
    assert converted(workspace) == before
    assert "source has changed" not in warnings(workspace)
    assert journal_of(workspace).file.read_bytes().startswith(journal)


def test_an_image_moved_into_a_merged_class_is_shown_again_once_that_is_undone(workspace, images):
    set_params(workspace, COOL)
    converted(workspace)
    label(workspace, images / "red/0.png", "cool")
    assert Tab(workspace).next("suspects") is None
    set_params(workspace, {"data.rename_labels": {}})
    assert "decided as cool, a class that the source no longer has" in Tab(workspace).next("suspects")["reason"]


@pytest.mark.slow
def test_an_older_version_is_read_under_the_new_names_and_the_gate_follows(registered, tmp_path):
    pick(registered, [new_image(tmp_path, "picked.png")])
    set_params(registered, {"data.rename_labels": {"red": "purple", "blue": "purple"}})
    week = write_classes(tmp_path / "week", 3, {"red": COLOURS["blue"], "green": COLOURS["green"]}, "w")
    for source, count in ((week, 6), (tmp_path / "images", 60)):
        found = evaluation.evaluate(source, registered, "1", {}, tmp_path / "week.html")
        assert (found.classes, found.metrics["accuracy"], found.metrics["examples"]) == (["green", "purple"], 1, count)
    with pytest.raises(InputError, match="has 'rde'"):
        evaluation.evaluate(week, registered, "1", {"data.rename_labels": {"rde": "blue"}})

    desk = Desk(registered, [])
    item = desk.next("new", ())
    assert item.top == [("purple", pytest.approx(0.9))]
    suggested = desk.suggest(item.digest)
    assert ([name for name, _ in suggested.top], suggested.given) == (["purple", "green"], ("purple",))
    assert sum(probability for _, probability in suggested.top) == pytest.approx(1, abs=1e-4)

    # The columns are blue, green and red.
    rows = {"within": Scores(np.array([0.5, 0, 0.5]), None), "across": Scores(np.array([0.6, 0.4, 0]), None)}
    card, rows = renaming.merged(Card.read(registered.export), rows, params_file.load(registered.params).data.renames)
    assert list(picking.order(rows, card)) == ["across", "within"]

    synthetic.run(registered)
    found = verdict(registered)
    assert found["outcome"] == "needs approval"
    assert "classes have been merged: blue into purple" in found["reason"]
    assert (found["comparison"]["images"], found["comparison"]["champion"]) == (60, 1)


@pytest.mark.slow
def test_the_reports_setting_merges_the_most_confused_pair_and_keeps_earlier_merges(tmp_path, empty_store):
    images = write_classes(tmp_path / "images", 10, COLOURS | {"it's: 07": (40, 200, 200)})
    workspace = empty_store(make_workspace(tmp_path / "ws", images, {"data.rename_labels": {"red": "warm"}}))
    synthetic.run(workspace, confusing={"warm": "it's: 07"})
    [setting] = re.findall(r"<code>(-S &#39;data.rename_labels.*?)</code>", workspace.report.read_text())
    settings = params_file.parse_overrides(shlex.split(html.unescape(setting))[1:])
    assert audited(images, settings).classes == {"blue": 10, "green": 10, "it's: 07": 20}
