"""From a manifest's other columns to the report, MLflow, `evaluate` and the gate."""

import csv
from dataclasses import replace

import pytest
import synthetic
from support import COLOURS, answers, make_workspace, verdict, write_image

from sightmill.api import evaluation
from sightmill.artifacts import ClassChanges
from sightmill.core import InputError
from sightmill.core.params.schema import DataParams, GateParams
from sightmill.data.sources import readers
from sightmill.evaluation import gate
from sightmill.workspace.versions.models import open_store


@pytest.fixture
def manifest(tmp_path):
    """The third camera shows red as blue in the test images."""
    rows = ["path,label,split,Camera,note,colour"]
    for number in range(135):
        label, split = list(COLOURS)[number % 3], "train" if number < 45 else "test"
        camera = ["one" if number % 2 else "ONE ", "=two", "<b>three"][number // 3 % 3]
        shown = "blue" if (label, split, camera) == ("red", "test", "<b>three") else label
        write_image(tmp_path / f"data/{number}.png", COLOURS[shown])
        rows.append(f"{number}.png,{label},{split},{camera},n{number},{label.upper()}")
    (path := tmp_path / "data/labels.csv").write_text("\n".join(rows))
    return path


def test_columns_with_a_few_values_are_found_or_named(manifest):
    def columns(**settings):
        files = readers.read(manifest, DataParams(label_column="label", **settings)).files
        return {name: len({dict(file.cells)[name] for file in files}) for name, _ in files[0].cells}

    assert columns() == {"Camera": 3}
    assert columns(slice_columns=[]) == {}
    assert columns(slice_columns="NOTE") == {"note": 135}
    with pytest.raises(InputError, match="choose from are Camera"):
        columns(slice_columns=["kamera"])


@pytest.mark.slow
def test_faulty_camera_is_the_worst_slice_everywhere(manifest, tmp_path, empty_store):
    synthetic.run(workspace := empty_store(make_workspace(tmp_path / "ws", manifest)))
    worst, *others = csv.DictReader((workspace.reports / "slices.csv").read_text().splitlines())
    assert [worst[key] for key in ("column", "value", "examples")] == ["Camera", "<b>three", "30"]
    assert float(worst["low"]) < float(worst["accuracy"]) == pytest.approx(2 / 3)
    assert [row["accuracy"] for row in others] == ["1.0", "1.0"]
    assert "&lt;b&gt;three" in workspace.report.read_text()
    logged = open_store(workspace).run(verdict(workspace)["run_id"]).data.metrics
    assert logged["slice_accuracy/Camera - _b_three"] == pytest.approx(2 / 3)
    assert evaluation.evaluate(manifest, workspace, "1", {}).results.slices[0].value == "<b>three"


def test_gate_stops_a_version_that_is_better_overall_and_much_worse_on_one_slice():
    def wrong_on(rows):
        given = answers(labels := ["a", "b"] * 300, ["c" if n in rows else name for n, name in enumerate(labels)])
        return [replace(answer, cells=(("camera", "2" if n < 40 else "1"),)) for n, answer in enumerate(given)]

    old, new = wrong_on(range(100, 130)), wrong_on(range(20))
    rival = gate.Rival(1, ClassChanges({"a": "a", "b": "b"}, [], [], {}), old, new)
    ruling = gate.decide(new, rival, None, "accuracy", GateParams())
    assert ruling.outcome == "rejected"
    assert "accuracy where camera is 2 is 50% against 100%" in ruling.reason
