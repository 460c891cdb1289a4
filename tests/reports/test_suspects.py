import csv
import shutil

import pytest
from support import COLOURS, make_workspace, read_json, run_stages, write_classes, write_image


@pytest.mark.slow
def test_wrong_labels_lead_the_suspects_and_leaks_stay_out_of_the_gate(tmp_path, capsys, empty_store):
    images = tmp_path / "images"
    colours = {"red": COLOURS["red"], "<b>green": COLOURS["green"], "=blue": COLOURS["blue"]}
    for split, count in (("train", 30), ("val", 4), ("test", 5)):
        write_classes(images / split, count, colours, prefix=split)
    write_image(images / "train/red/wrong.png", COLOURS["green"])
    write_image(images / "val/red/wrong too.png", COLOURS["blue"])
    shutil.copy(images / "train/red/train0.png", images / "test/red/leak.png")
    workspace = make_workspace(tmp_path / "ws", images, {"train.epochs": 3, "train.batch_size": 8})
    run_stages(empty_store(workspace))

    with (workspace.reports / "suspects.csv").open() as file:
        rows = list(csv.DictReader(file))
    found = {row["path"]: row["alternative"] for row in rows[:2]}
    assert found == {"train/red/wrong.png": "<b>green", "val/red/wrong too.png": "'=blue"}
    page = (workspace.reports / "suspects.html").read_text()
    assert "Looks like <b>&lt;b&gt;green</b>" in page
    assert page.count("Labelled <b>") == 60

    assert "100.0% on 15 test images, without the 1 that leak" in capsys.readouterr().out
    assert "against 33.3%" in read_json(workspace.reports / "verdict.json")["reason"]
