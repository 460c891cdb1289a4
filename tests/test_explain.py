import numpy as np
import pytest
from PIL import Image
from support import COLOURS, LAYOUT_FAULTS, command, run_stages, write_image

from sightmill.cli import predict
from sightmill.core import InputError
from sightmill.evaluation.explanation import explain


def test_heat_lies_on_what_decides_the_answer(trained, tmp_path):
    # Red, but for the bottom left quarter.
    (image := Image.new("RGB", (16, 16), COLOURS["red"])).paste(COLOURS["blue"], (0, 8, 8, 16))
    image.save(path := tmp_path / "corner.png")
    [found] = explain(trained.export, [path])
    heat = np.array(found.heat)
    assert (heat.max(), heat[:2, 2:].mean() > 2 * heat[2:, :2].mean()) == (255, True), heat
    assert list(found.nearest.values()) == sorted(found.nearest.values(), reverse=True)


def test_page_shows_runners_up_and_the_nearest_training_images(trained, tmp_path, page):
    write_image(tmp_path / "new/<b>green.png", COLOURS["green"], (40, 60))
    write_image(tmp_path / "new/yellow.png", (220, 220, 40))
    (tmp_path / "new/notes.txt").write_text("not a photo")
    said = command("sightmill", "predict", "new", "--explain", "why.html", "-w", trained.root, cwd=tmp_path).stdout
    assert [line.split()[2] for line in said.splitlines()] == ["FAMILIAR", "yes", "NO"]
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "why.html").as_uri())
    names = [image.get_attribute("alt") for image in page.locator(".case").first.locator("img").all()]
    assert (names[:2], [name.partition("/")[0] for name in names[2:]]) == (["new/<b>green.png"] * 2, ["green"] * 4)
    text = page.inner_text("body")
    assert (text.count("Runners-up"), text.count("unlike the training images"), page.evaluate(LAYOUT_FAULTS)) == (
        2,
        1,
        [],
    )


def test_report_explains_its_mistakes(copied, tmp_path):
    for split in ("train", "test"):
        (tmp_path / "images" / split).mkdir()
    for name in COLOURS:
        (tmp_path / "images" / name).rename(tmp_path / "images/train" / name)
    write_image(tmp_path / "images/test/red/odd.png", COLOURS["blue"])
    run_stages(copied, last="convert")
    run_stages(copied, "evaluate")
    [case] = copied.report.read_text().split('class="case explained"')[1:]
    assert ("Where it looked" in case, case.count('alt="train/blue/')) == (True, 4)


@pytest.mark.parametrize(
    ("page", "count", "has_workspace", "cause"),
    [
        ("why.txt", 1, True, "--explain .* is not an HTML file's name"),
        ("photos/why.html", 1, True, "among the images"),
        ("why.html", 201, True, "200 images at most"),
        ("why.html", 1, False, "which an exported folder lacks"),
    ],
)
def test_what_cannot_be_explained_is_refused_first(tmp_path, page, count, has_workspace, cause):
    with pytest.raises(InputError, match=cause):
        predict._check_explain(tmp_path / page, [tmp_path / "photos"], count, has_workspace)
