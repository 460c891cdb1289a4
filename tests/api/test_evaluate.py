import json
import shutil
from functools import partial

import numpy as np
import pytest
import synthetic
from PIL import Image
from support import COLOURS, command, read_json, set_params, write_classes

from sightmill.api import evaluation
from sightmill.artifacts import Card, Examples
from sightmill.core import InputError, storage
from sightmill.workspace.versions import models, scoring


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
    refused = command("sightmill", "evaluate", workspace.images / "train", "--json", cwd=workspace.root, check=False)
    assert (refused.returncode, json.loads(refused.stdout)["examples"]) == (2, 0)

    write_classes(tmp_path / "one/test", 3, {"red": COLOURS["blue"]}, "odd")
    result = scored(workspace, tmp_path / "one")
    assert result.metrics["accuracy"] == 0
    assert [answer.predicted for answer in result.results.answers] == ["blue"] * 3

    storage.write_bytes(tmp_path / "bad/red/a.png", b"text")
    with pytest.raises(InputError, match=r"None of the files can be read, such as red/a\.png"):
        scored(workspace, tmp_path / "bad")


def test_copies_count_once_and_training_images_that_were_saved_again_not_at_all(workspace, empty_store, tmp_path):
    for number in range(45):
        blocks = np.random.default_rng(number).normal(list(COLOURS.values())[number % 3], 50, (4, 4, 3))
        photo = Image.fromarray(blocks.clip(0, 255).astype(np.uint8)).resize((64, 64), Image.BICUBIC)
        for folder, suffix in [("own", "png")] * (number < 39) + [("week", "jpg")]:
            (path := tmp_path / folder / list(COLOURS)[number % 3] / f"{number}.{suffix}").parent.mkdir(
                0o777, True, True
            )
            photo.save(path, quality=95)
    for number in range(50):
        shutil.copy(tmp_path / "week/red/42.jpg", tmp_path / f"week/red/copy{number}.jpg")
    set_params(workspace, {"data.path": str(tmp_path / "own")})
    synthetic.run(empty_store(workspace))
    result, learned = scored(workspace, tmp_path / "week"), len(Card.read(workspace.export).learned)
    assert (result.trained_on, result.copies, result.metrics["examples"]) == (learned, 50, 45 - learned)


def test_image_that_could_not_be_read_is_never_cached_or_counted_as_a_mistake(registered, tmp_path):
    [example] = Examples.read(registered.examples).tests(())[:1]
    ask = partial(scoring.score, registered.export, [example], registered.images, tmp_path / "caches")
    content = (file := registered.images / example.path).read_bytes()
    file.unlink()
    with pytest.raises(OSError, match="No such file"):
        ask()
    file.write_bytes(content[:40])
    with pytest.raises(InputError, match="is damaged"):
        ask()
    file.write_bytes(content)
    assert ask()[0].right
