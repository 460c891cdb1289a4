import io
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import COLOURS, LAYOUT_FAULTS, command, run_stages, write_image

from sightmill.api import prediction
from sightmill.artifacts import Example, Explanation, Index, Reviewed
from sightmill.core import InputError
from sightmill.core.params.schema import ModelParams
from sightmill.networks import catalogue
from sightmill.networks.layers import Layers
from sightmill.reports import explaining
from sightmill.workspace.layout import Workspace


def test_heat_is_each_places_part_of_the_score():
    params, network = ModelParams(name="resnet20"), catalogue.find("resnet20")
    pixels = np.zeros([1, 16, 128, 3], np.float32)
    pixels[:, :, -8:] = 1
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        score = network.logits(params, layers := Layers(training=False), tf.constant(pixels), 3)[:, 1]
        session.run(tf.compat.v1.global_variables_initializer())
        [heat], [total] = session.run([network.heat(layers, score, 16, 128), score])
    assert heat.sum() == pytest.approx(total, rel=1e-4)
    assert not heat[:, :12].any()
    assert heat[:, -2:].all()


def test_heat_is_drawn_where_it_lies():
    Image.new("RGB", (60, 40), "blue").save(png := io.BytesIO(), "PNG")
    drawn = Image.open(io.BytesIO(explaining._heated(png.getvalue(), [[0, 0, 255], [0, 0, 0]])))
    hot, cold = drawn.getpixel((55, 5)), drawn.getpixel((5, 35))
    assert min(hot[:2]) > 180 > 30 > hot[2]
    assert len(set(cold)) == 1


def test_image_that_was_labelled_in_review_is_shown_as_a_neighbour(tmp_path):
    file, picked = (
        write_image(tmp_path / ".reviewed/a.png", COLOURS["red"]),
        Example(".reviewed/a.png", "a", "red", None),
    )
    Index([], [], [], [], "", Reviewed(files=[picked])).write(tmp_path / "index.json")
    card = SimpleNamespace(image={"bits": 16}, seen={"red": ["a"]})
    pictured = explaining.Illustrator(card, tmp_path / "index.json", tmp_path, 1)(file, Explanation([[0]], {"a": 0.9}))
    assert [(other.path, other.label) for other in pictured.nearest] == [(picked.path, ("red",))]


def test_page_shows_runners_up_and_the_nearest_training_images(trained, tmp_path, page):
    write_image(tmp_path / "new/<b>green.png", COLOURS["green"])
    write_image(tmp_path / "new/yellow.png", (220, 220, 40))
    (tmp_path / "new/notes.txt").write_text("not a photo")
    said = command("sightmill", "predict", "new", "--explain", "why.html", "-w", trained.root, cwd=tmp_path).stdout
    assert [line.split()[2] for line in said.splitlines()] == ["FAMILIAR", "yes", "NO"]
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "why.html").as_uri())
    names = [image.get_attribute("alt") for image in page.locator(".case").first.locator("img").all()]
    assert names[:2] == ["new/<b>green.png"] * 2
    assert [name.partition("/")[0] for name in names[2:]] == ["green"] * 4
    text = page.inner_text("body")
    assert text.count("Runners-up") == 2
    assert text.count("unlike the training images") == 1
    assert page.evaluate(LAYOUT_FAULTS) == []


def test_report_explains_its_mistakes(copied, tmp_path):
    for split in ("train", "test"):
        (tmp_path / "images" / split).mkdir()
    for name in COLOURS:
        (tmp_path / "images" / name).rename(tmp_path / "images/train" / name)
    write_image(tmp_path / "images/test/red/odd.png", COLOURS["blue"])
    run_stages(copied, last="convert")
    run_stages(copied, "evaluate")
    [case] = copied.report.read_text().split('class="case explained"')[1:]
    assert "Where it looked" in case
    assert case.count('alt="train/blue/') == 4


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
    workspace = Workspace.at(tmp_path) if has_workspace else None
    with pytest.raises(InputError, match=cause):
        prediction._require_explainable(tmp_path / page, [tmp_path / "photos"], count, workspace)
