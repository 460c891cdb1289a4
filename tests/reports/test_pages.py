"""The pages' pictures and layout, from made-up results."""

import base64
import io
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ExifTags, Image
from support import LAYOUT_FAULTS, answers, write_image

from sightmill.artifacts import Epoch, Example, History, Results, SuspectLabel, Task
from sightmill.evaluation import metrics
from sightmill.reports import model_report, render, suspects, task

LONG = "Brown_Cap_Mushroom_in_a_plastic_box_of_250_grams"


def opened(address):
    return Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize(("orientation", "size"), [(1, (500, 250)), (6, (250, 500))])
def test_photo_is_upright_and_keeps_its_shape(tmp_path, suffix, orientation, size):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", (600, 300)).save(file := tmp_path / f"photo.{suffix}", exif=exif)
    assert opened(render.photo(file, 16)).size == size


@pytest.mark.parametrize("side", [64, 600])
@pytest.mark.parametrize("pictures", [1, 180, 1800])
def test_even_noise_fits_in_the_pages_room(side, pictures):
    noise = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    Image.fromarray(noise).save(png := io.BytesIO(), "PNG", compress_level=0)
    address = render.thumbnail(png.getvalue(), render.share(pictures))
    assert len(address) * pictures <= render.PAGE_ROOM
    assert opened(address).width >= 56


def test_suspect_stands_beside_trusted_examples_and_can_be_enlarged(tmp_path, page):
    labels = {"wrong": "a", "doubtful": "a", "sound": "a", "other": "b", "alone": "c"}
    examples = [Example(f"{name}.png", name, label, "train") for name, label in labels.items()]
    for example in examples:
        write_image(tmp_path / example.path, (90, 90, 90))
    found = [SuspectLabel("wrong", -0.8, "b"), SuspectLabel("alone", -0.1, "a"), SuspectLabel("doubtful", 0.2, "b")]
    suspects.write(tmp_path, found, [Example("held.png", "0", "b", "test"), *examples], tmp_path, 16)
    page.goto((tmp_path / "suspects.html").as_uri())
    shown = [
        [image.get_attribute("alt") for image in case.locator("img").all()] for case in page.locator(".case").all()
    ]
    assert shown[:2] == [["wrong.png", "sound.png", "other.png"], ["alone.png", "sound.png"]]
    for words in ("sorted by margin", "Margin -0.80", "sightmill review", "No other training image is labelled c"):
        assert words in page.inner_text("body")

    image, press = page.locator("img").first, page.keyboard.press
    small = image.bounding_box()["height"]
    for step, enlarged in [(image.click, True), (image.click, False), ("Enter", True), ("Escape", False)]:
        press(step) if isinstance(step, str) else step()
        assert (image.bounding_box()["height"] > 2 * small > 500) == enlarged
    image.click()
    assert page.evaluate("document.activeElement.innerText") == "Close"
    page.get_by_role("button", name="Close").click()
    assert image.bounding_box()["height"] == small
    assert "A margin is not the confidence" in page.inner_text("body")


def test_report_for_elsewhere_is_dated_counts_what_it_omits_and_fits_a_phone(tmp_path, page):
    given = answers([LONG] * 20 + list("abcdefgh"), ["a"] * 20 + list("abbbbbbb")[::-1])
    for answer in given:
        write_image(tmp_path / answer.path, (90, 90, 90))
    history = History("accuracy", 10, [Epoch(1, 1, 0.1, 1, 1)], [], True)
    for name in ("curves", "calibration", "review"):
        Image.new("RGB", (1100, 400)).save(tmp_path / f"{name}.png")
    image = {"height": 16, "width": 16, "bits": 16}
    card = SimpleNamespace(
        metric="accuracy", network="cnn", image=image, temperature=1, thresholds={}, task=Task.ONE_LABEL, promise=""
    )
    results = Results(given, metrics.by_class(given), task.OneLabel().matrix_classes(given))
    model = model_report.Evaluated(
        card, history, results, metrics.summarise(given, ["accuracy", "balanced_accuracy"]), "", []
    )
    before = date.today()
    model_report.write(report := tmp_path / "week.html", LONG, None, model, tmp_path, tmp_path)

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(report.as_uri())
    page.click("summary")
    assert page.evaluate(LAYOUT_FAULTS) == []
    for words in ("confident mistakes 16 of 27", "confused pairs 6 of 8", "20 of 20, of which 4 are shown"):
        assert words in page.inner_text("body")
    assert page.locator("details td.number").count() == 27
    assert before <= date.fromisoformat(page.get_attribute("time", "datetime")[:10]) <= date.today()
    assert page.locator("a").count() == 0
    assert page.locator("img").count() == page.locator("button[popovertarget] img").count()
