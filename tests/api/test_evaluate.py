import json
import shutil

import pytest
from support import COLOURS, command, read_json, write_classes

from sightmill.api import evaluation
from sightmill.core import InputError, storage
from sightmill.workspace.versions import models


def scored(workspace, source):
    return evaluation.evaluate(source, workspace, "1", {})


def test_test_images_give_the_runs_figures_and_no_other_counts_silently(two_versions, tmp_path):
    workspace = two_versions()
    source = shutil.copytree(workspace.images, tmp_path / "week")
    write_classes(source / "test", 2, {"<b>yellow": (200, 200, 40)})
    (source / "test/red/cut.png").write_bytes(b"")

    def files():
        return {path: storage.file_digest(path) for path in workspace.root.rglob("*") if path.is_file()}

    # A copied workspace has its paths corrected when it is first opened.
    models.locate(workspace, "2")
    before, page = files(), tmp_path / "week.html"
    result = command("sightmill", "evaluate", source, "--model", 2, "--json", "--report", page, cwd=workspace.root)
    found, metrics = json.loads(result.stdout), read_json(workspace.metrics)
    assert {key: found[key] for key in metrics} == pytest.approx(metrics, abs=1e-5)
    assert found["trained_on"] == 30
    assert found["unknown_classes"] == ["<b>yellow"]
    assert len(found["skipped"]) == 1
    assert found["intervals"]["accuracy"] == [pytest.approx(0.94, abs=0.005), 1]
    assert "30 images that the model was trained or validated on" in result.stderr
    assert "does not know: &lt;b&gt;yellow (2)" in page.read_text()
    assert files() == before


def test_training_images_alone_give_no_score_and_one_class_is_enough(two_versions, tmp_path):
    workspace = two_versions()
    result = scored(workspace, workspace.images / "train")
    assert result.metrics == {}
    assert result.trained_on == 30

    write_classes(tmp_path / "one/test", 3, {"red": COLOURS["blue"]}, "odd")
    result = scored(workspace, tmp_path / "one")
    assert result.metrics["accuracy"] == 0
    assert [answer.predicted for answer in result.results.answers] == ["blue"] * 3

    storage.write_bytes(tmp_path / "bad/red/a.png", b"text")
    with pytest.raises(InputError, match=r"None of the files can be read, such as red/a\.png"):
        scored(workspace, tmp_path / "bad")
