"""Splits, the audit and review."""

import csv
import shutil
from collections import Counter

import numpy as np
import pytest
from reviewing import Tab, converted, label, warnings
from several import write_labels, write_sets, write_stripes
from support import make_workspace, run_stages, set_params, write_classes

from sightmill.api.labelling import export_labels
from sightmill.artifacts import Example, Findings, Summary, filed_under
from sightmill.core import storage
from sightmill.core.params.schema import SplitParams
from sightmill.data.audit import text
from sightmill.data.splits import assignment
from sightmill.workspace import arrivals


@pytest.fixture
def labels(tmp_path):
    return write_sets(tmp_path / "stripes", 5)


@pytest.fixture
def ingested(tmp_path, labels):
    run_stages(workspace := make_workspace(tmp_path / "ws", tmp_path / "stripes"), last="ingest")
    return workspace


@pytest.mark.parametrize("seed", range(5))
def test_every_class_gets_its_shares_however_rare_and_whatever_it_goes_with(seed):
    shares = {"rare": 0.02, "scarce": 0.05, **dict.fromkeys("abcd", 0.2), "common": 0.7}
    rows = np.random.default_rng(seed).random([500, len(shares)]) < list(shares.values())
    given = [tuple(sorted(np.compress(row, list(shares)).tolist())) for row in rows]
    entries = [Example(str(n), storage.digest(seed, n), names, None) for n, names in enumerate(given)]
    placed = assignment.assign(entries, [], {}, SplitParams()).placed
    counts = Counter((name, entry.split) for entry in placed for name in filed_under(entry.label))
    for name, size in Counter(name for names in given for name in filed_under(names)).items():
        for split, share in (("val", 0.1), ("test", 0.2)):
            assert max(1, share * size - 2) <= counts[name, split] <= share * size + 2, name


def test_audit_counts_each_image_once_and_each_of_its_classes(ingested):
    run_stages(ingested, last="convert")
    findings, records = Findings.read(ingested.findings), Summary.read(ingested.records)
    assert findings.classes == dict.fromkeys(["blue", "green", "red"], 20)
    assert sum(findings.images.values()) == 40
    assert text.sizes(findings).endswith("; 5 in all with none of the classes")
    assert [records.sizes[split] for split in ("train", "val")] == [findings.images[s] for s in ("train", "val")]
    assert "<h3>(none) <small>5 of 5" in (ingested.reports / "data.html").read_text()


def test_file_in_two_class_folders_is_a_conflict_unless_told_otherwise(tmp_path):
    images = write_classes(tmp_path / "images", 5)
    digest = storage.file_digest(shutil.copy(images / "red/0.png", images / "blue/copy.png"))
    workspace = make_workspace(tmp_path / "ws", images)
    assert digest not in converted(workspace)
    assert "blue/copy.png and red/0.png. If such an image shows them all, set data.multi_label" in warnings(workspace)
    set_params(workspace, {"data.multi_label": True})
    assert converted(workspace)[digest][0] == ("blue", "red")
    findings = Findings.read(workspace.findings)
    assert sum(findings.images.values()) == 15
    assert findings.classes["blue"] == 6
    assert findings.conflicts == []


def test_copies_with_different_sets_are_a_conflict(ingested, labels, tmp_path):
    shutil.copy(tmp_path / "stripes/red0.png", tmp_path / "stripes/copy.png")
    write_labels(tmp_path / "stripes", labels | {"copy.png": ("blue", "red")})
    run_stages(ingested, last="convert")
    assert "  copy.png (blue, red), red0.png (red)" in text.faults(Findings.read(ingested.findings), 5)


def test_review_gives_sets_an_empty_one_too_and_exports_them(ingested, tmp_path):
    files = [write_stripes(tmp_path / f"new/{number}.png", ["red"]) for number in range(3)]
    for file, names in zip(files, (["red", "blue", "red"], [], None), strict=True):
        label(ingested, file, names)
    label(ingested, corrected := tmp_path / "stripes/red0.png", ["red", "rust"])
    tab = Tab(ingested, write_stripes(tmp_path / "new/other.png", []))
    assert "There is a class called red" in tab.send(tab.next(), ["blue", "RED"]).json()["message"]

    used = converted(ingested)
    given = [used.get(storage.file_digest(file), [None])[0] for file in (*files, corrected)]
    assert given == [("blue", "red"), (), None, ("red", "rust")]
    export_labels(ingested, table := tmp_path / "labels.csv")
    rows = [(row["label"], row["decision"]) for row in csv.DictReader(table.open()) if row["decision"]]
    assert set(rows) == {
        ('["red", "rust"]', "relabelled"),
        ('["blue", "red"]', "added"),
        ("[]", "added"),
        ("", "left out"),
    }
    assert converted(make_workspace(tmp_path / "again", table)) == used


def test_decisions_follow_a_change_between_one_label_and_several_where_they_can(tmp_path):
    images = write_classes(tmp_path / "images", 5)
    run_stages(workspace := make_workspace(tmp_path / "ws", images), last="ingest")
    first, second = (storage.file_digest(images / f"red/{number}.png") for number in range(2))
    label(workspace, images / "red/0.png", "blue")
    set_params(workspace, {"data.multi_label": True})
    assert converted(workspace)[first][0] == ("blue",)
    assert warnings(workspace) == ""

    label(workspace, images / "red/1.png", ["red", "green"])
    set_params(workspace, {"data.multi_label": "auto"})
    used = converted(workspace)
    assert used[first][0] == "blue"
    assert second not in used
    assert "decided as green, red, and the source now has one label an image" in warnings(workspace)
    assert [item["digest"] for item in Tab(workspace).all("suspects")] == [second]


def test_scheduled_run_minds_a_class_that_vanishes_and_not_a_set(ingested, labels, tmp_path):
    def check(changed):
        write_labels(tmp_path / "stripes", changed)
        run_stages(ingested, last="ingest")
        arrivals.check_snapshot(ingested, 0.2)

    arrivals.remember_start(ingested)
    check({name: names for name, names in labels.items() if names != ("blue", "red")})
    with pytest.raises(Exception, match="The class green has vanished"):
        check({name: tuple(n for n in names if n != "green") for name, names in labels.items()})
