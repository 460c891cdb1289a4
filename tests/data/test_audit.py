import json
import shutil
import sys

import numpy as np
import pytest
from audits import audited, touch
from PIL import Image
from support import CHECKOUT, command, make_workspace, write_classes, write_image

from sightmill.core.params import file as params_file
from sightmill.workspace import source
from sightmill.workspace.setup import prepare

SMALL = {"image.height": 64, "image.width": 64}


def scene(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)).resize((128, 128))


def write_scenes(folder, seeds):
    for seed in seeds:
        (folder / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        scene(seed).save(folder / "ab"[seed % 2] / f"{seed}.jpg", quality=95)


def test_resized_and_recompressed_copies_are_leaks_and_nothing_else_is(tmp_path):
    write_scenes(tmp_path / "train", range(30))
    write_scenes(tmp_path / "test", range(30, 50))
    scene(0).resize((70, 70)).save(tmp_path / "test/a/small.png")
    scene(1).save(tmp_path / "test/b/rough.jpg", quality=25)
    shutil.copyfile(tmp_path / "train/a/2.jpg", tmp_path / "test/a/same.jpg")
    findings = audited(tmp_path, SMALL)
    assert {(leak.kind, leak.path, leak.other) for leak in findings.leaks} == {
        ("near", "test/a/small.png", "train/a/0.jpg"),
        ("near", "test/b/rough.jpg", "train/b/1.jpg"),
        ("exact", "test/a/same.jpg", "train/a/2.jpg"),
    }
    assert len(findings.duplicates) == 3
    assert sum(findings.splits["test"].values()) == 23


def test_made_splits_keep_copies_together_and_report_two_labels(tmp_path):
    write_scenes(tmp_path, range(30))
    for seed in range(20):
        scene(seed).resize((90, 90)).save(tmp_path / "ab"[seed % 2] / f"{seed}-copy.jpg")
    shutil.copyfile(tmp_path / "a/20.jpg", tmp_path / "b/exact.jpg")
    scene(22).save(tmp_path / "b/near.jpg", quality=50)
    findings = audited(tmp_path, SMALL)
    assert len(findings.duplicates) == 22
    assert findings.leaks == []
    assert [(c.kind, c.labels) for c in findings.conflicts] == [("exact", ["a", "b"]), ("near", ["a", "b"])]
    assert [file.path for file in findings.left_out] == ["a/20.jpg", "b/exact.jpg"]


@pytest.mark.parametrize("light", [0, 0.1])
def test_fixed_camera_fills_every_split_and_has_no_duplicates(tmp_path, light):
    generator = np.random.default_rng(0)
    for label in ("ok", "scratched"):
        (tmp_path / label).mkdir()
        for number in range(40):
            frame = np.asarray(scene(0)) * generator.uniform(1 - light, 1) + generator.normal(0, 2, (128, 128, 3))
            if label == "scratched":
                top, left = 10 + number // 7 * 18, 10 + number % 7 * 15
                frame[top : top + 3, left : left + 8] = 255
            Image.fromarray(frame.clip(0, 255).astype(np.uint8)).save(tmp_path / label / f"{number}.jpg", quality=90)
    findings = audited(tmp_path, SMALL)
    assert findings.duplicates == []
    assert findings.splits["test"] == {"ok": 8, "scratched": 8}


@pytest.mark.slow
def test_digits_are_not_called_duplicates(tmp_path):
    source.write_digits(tmp_path / "digits")
    findings = audited(tmp_path / "digits")
    assert len(findings.duplicates) < 9
    assert [len(classes) for classes in findings.splits.values()] == [10, 10, 10]


def test_classes_that_cannot_be_learnt_or_measured_are_named(tmp_path):
    write_classes(tmp_path / "train", 5)
    write_classes(tmp_path / "test", 2, prefix="t", colours={"red": (200, 40, 40), "lime": (40, 200, 40)})
    write_image(tmp_path / "train/rare/0.png", (9, 9, 9))
    touch(tmp_path, "train/broken/0.png")
    warnings = "\n".join(audited(tmp_path).warnings)
    assert "never predicted: broken." in warnings
    assert "counts as a mistake: lime." in warnings
    assert "no image in test, so not measured there: blue, green, rare." in warnings
    assert "no image in val, so not measured there: rare." in warnings


@pytest.mark.parametrize(("peak", "bits"), [(255, 8), (1023, 10), (4095, 12), (9000, 14), (65535, 16)])
def test_depth_of_16_bit_files_is_worked_out_once_from_the_brightest(tmp_path, peak, bits):
    for number in range(40):
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        values = np.random.default_rng(number).integers(
            0, 1 + (peak if number == 7 else peak // 3), (16, 16), np.uint16
        )
        Image.fromarray(values).save(folder / f"{number}.tif")
    findings = audited(tmp_path / "data")
    assert findings.errors + findings.warnings + findings.skipped == []
    workspace = make_workspace(tmp_path / "ws", tmp_path / "data")
    assert params_file.read(workspace.params)["image.bits"] == bits
    (tmp_path / "data/b/7.tif").unlink()
    prepare(tmp_path / "ws", None, {}, "resnet20")
    assert params_file.read(workspace.params)["image.bits"] == bits
    if bits <= 12:
        assert "nearly black. Add -S image.bits=" in audited(tmp_path / "data", {"image.bits": 16}).errors[0]
        assert audited(tmp_path / "data", {"image.bits": 15}).errors == []


@pytest.mark.parametrize(("bad", "most", "stops"), [(2, 0.1, False), (3, 0.2, True), (3, 0.3, False), (1, 0, True)])
def test_share_of_bad_files_that_stops_a_run(tmp_path, bad, most, stops):
    write_classes(tmp_path, 3)
    for number in range(bad):
        (tmp_path / f"red/bad{number}.jpg").touch()
    findings = audited(tmp_path, {"data.max_skipped": most})
    assert [file.reason for file in findings.skipped] == ["empty file"] * bad
    assert ["data.max_skipped" in error for error in findings.errors] == [True] * stops


def test_check_prints_json_and_leaves_nothing_behind(tmp_path, images):
    (images / "red/notes.txt").write_text("words")
    (tmp_path / "scratch").mkdir()
    before = {path: path.stat().st_ctime_ns for path in images.rglob("*")}
    result = command("sightmill", "check", "images", "--json", cwd=tmp_path, env={"TMPDIR": str(tmp_path / "scratch")})
    findings = json.loads(result.stdout)
    assert findings["classes"] == {"blue": 30, "green": 30, "red": 30}
    assert findings["skipped"] == [{"path": "red/notes.txt", "reason": "not an image"}]
    assert set(tmp_path.rglob("*")) == {*before, images, tmp_path / "scratch"}
    assert before == {path: path.stat().st_ctime_ns for path in before}


def test_check_never_writes_its_report_among_the_images(images):
    result = command("sightmill", "check", images, "--report", images / "report.html", check=False)
    assert result.returncode == 2
    assert "never writes" in result.stderr


@pytest.mark.slow
def test_check_writes_the_page_when_asked(tmp_path, images):
    result = command("sightmill", "check", images, "--report", tmp_path / "page.html")
    assert "3 classes; 63 train, 9 val, 18 test" in result.stdout
    assert (tmp_path / "page.html").read_text().count("<img") == 48
    assert "href=" not in (tmp_path / "page.html").read_text()


@pytest.mark.slow
@pytest.mark.soak
def test_copies_planted_in_cartons_are_found(shared):
    data = next(shared("cartons.tar").iterdir())
    words = command(sys.executable, CHECKOUT / "benchmarks/convert_leaks.py", data).stdout.split()
    assert int(words[1]) >= 48
    assert int(words[6]) < 781 / 100
