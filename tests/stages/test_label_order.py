"""From data.label_order to the summary, the report, MLflow and `evaluate`."""

import re

import pytest
import synthetic
from audits import audited
from several import write_sets
from support import COLOURS, make_workspace, read_json, run_stages, set_params, verdict, write_classes

from sightmill.api import evaluation
from sightmill.artifacts import Summary
from sightmill.core import InputError
from sightmill.evaluation import grades
from sightmill.registry import listing
from sightmill.workspace.versions.models import open_store


def test_a_missing_label_and_another_task_each_give_one_error(tmp_path):
    def errors(source, **settings):
        return audited(source, {"data.label_order": ["red", "Green", "blue"], **settings}).errors

    images = write_classes(tmp_path / "images", 10)
    [error] = errors(images)
    assert "lacks the label 'green', and no image is labelled 'Green'" in error
    assert errors(images, **{"data.exclude_labels": ["green"]}) == []
    [error] = errors(images, **{"data.good_label": "red", "image.height": 28, "image.width": 28})
    assert "the task is good only" in error
    write_sets(tmp_path / "sets", 5)
    [error] = errors(tmp_path / "sets")
    assert "the task is several labels" in error


@pytest.mark.slow
def test_an_order_is_offered_scores_the_same_version_again_and_can_be_taken_away(tmp_path, empty_store, capsys):
    colours = dict(zip("013", COLOURS.values(), strict=True))
    write_classes(tmp_path / "images/train", 10, colours)
    write_classes(tmp_path / "images/test", 20, colours, "t")
    write_classes(tmp_path / "images/test", 4, {"1": colours["0"]}, "near")
    write_classes(tmp_path / "images/test", 2, {"1": colours["3"]}, "far")
    synthetic.run(workspace := empty_store(make_workspace(tmp_path / "ws", tmp_path / "images")))
    assert "-S 'data.label_order=[0, 1, 2, 3]'" in "".join(capsys.readouterr())
    records = Summary.read(workspace.records)

    def run(order):
        set_params(workspace, {"data.label_order": order})
        run_stages(workspace, last="convert")
        run_stages(workspace, "evaluate")
        assert Summary.read(workspace.records) == records
        [version] = listing.versions(open_store(workspace))
        return version

    version, scores = run([3, 2, 1, 0]), read_json(workspace.metrics)
    assert (scores["mean_grade_error"], scores["within_one_grade"]) == pytest.approx((8 / 66, 64 / 66))
    assert "Grades    97.0% within one grade; mean error 0.12 grades; quadratic kappa" in capsys.readouterr().out
    logged = open_store(workspace).run(verdict(workspace)["run_id"]).data.metrics
    found = evaluation.evaluate(tmp_path / "images/test", workspace, "1", {}).plain()
    for name in grades.SCORES:
        assert scores[name] == logged[name] == getattr(version, name) == pytest.approx(found[name])
    assert [mistake["predicted"] for mistake in found["mistakes"]] == list("330000")
    assert re.findall(r'<tr><th title="(\d)"', workspace.report.read_text()) == list("3210")
    with pytest.raises(InputError, match="lacks the label '3'"):
        evaluation.evaluate(tmp_path / "images/test", workspace, "1", {"data.label_order": [0, 1]})

    run([0, 1, 2, 3])
    assert re.findall(r'<tr><th title="(\d)"', workspace.report.read_text()) == list("0123")
    assert run(None).mean_grade_error is None
    assert "within one grade" not in workspace.report.read_text()
