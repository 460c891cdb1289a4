"""`predict --append` and `--sort`, as commands."""

import csv
import json
import shutil
from collections import Counter

import pytest
from support import BIN, COLOURS, background, command, kill, set_params, wait_for, write_classes, write_image

from sightmill.monitoring import served


def rows(sheet):
    return list(csv.DictReader(sheet.read_text().splitlines()))


def test_each_day_adds_its_own_photos_and_monitor_and_pick_know_of_them(registered, tmp_path):
    daily, sheet, top = write_classes(tmp_path / "daily", 2, prefix="day"), tmp_path / "s.csv", tmp_path / "sorted"
    (daily / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    (daily / "notes.txt").write_text("no photo")
    set_params(registered, {"monitor.keep_images": True, "monitor.unsure_below": 1})
    job = ["sightmill", "predict", daily, "-w", registered.root, "--append", sheet, "--sort", top]
    assert "Added 7 rows" in command(*job).stdout
    assert Counter(row["label"] for row in rows(sheet)) == {"red": 2, "green": 2, "blue": 2, "": 1}
    assert [row["path"] for row in rows(sheet) if row["error"]] == [str(daily / "cut.jpg")]
    assert {row["version"] for row in rows(sheet)} == {"1"}
    assert sorted(file.name for file in (top / "red").iterdir()) == ["day0.png", "day1.png"]

    write_image(daily / "late.png", COLOURS["red"])
    said = command(*job, "--min-confidence", 1).stdout
    assert [line.split() for line in said.splitlines() if line.startswith(("red", "(to"))] == [
        ["red", "1", "3"],
        ["(to", "review)", "1", "1"],
    ]
    assert (top / "_review/red/late.png").is_file()
    assert len(served.read(registered.served)) == len(list(registered.kept.iterdir())) == 7

    # With nothing to do, it needs no model.
    shutil.rmtree(registered.store)
    assert json.loads(command(*job, "--format", "json").stdout) == []


def test_after_a_kill_each_photo_has_one_row_and_one_copy(registered, tmp_path):
    daily, sheet, top = write_classes(tmp_path / "daily", 400), tmp_path / "s.csv", tmp_path / "sorted"
    job = ["predict", daily, "-w", registered.root, "--append", sheet, "--sort", top]
    with background(BIN / "sightmill", *job, cwd=tmp_path) as run:
        wait_for(lambda: sheet.exists() and sheet.read_text().count("\n") > 5, run, 0.002)
        kill(run)
    assert 0 < len(rows(sheet)) < 1200
    command("sightmill", *job)
    assert sorted(row["path"] for row in rows(sheet)) == sorted(map(str, daily.rglob("*.png")))
    assert len(list(top.glob("*/*"))) == 1200


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--sort", "daily/sorted"], "among the images"),
        (["--sort", "."], "is inside"),
        (["--sort", "images/red"], "among the images"),
        (["--sort", "s3://bucket/sorted"], "s3://bucket/sorted is an address"),
        (["--append", "s.xlsx"], "not a CSV file's name"),
        (["-w", "other"], "--workspace or -w is given 2 times"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(workspace, tmp_path, options, cause):
    write_image(tmp_path / "daily/a.png", COLOURS["red"])
    before = sorted(tmp_path.glob("[!w]*/*"))
    result = command("sightmill", "predict", "daily", "-w", "ws", *options, cwd=tmp_path, check=False)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert sorted(tmp_path.glob("[!w]*/*")) == before
