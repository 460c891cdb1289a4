"""`import sightmill`. The README's test trains with it."""

import io
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from support import COLOURS, command, write_image

import sightmill
from sightmill.api.images import as_file
from sightmill.api.model import Model
from sightmill.core import processes
from sightmill.inference.normalise import normalise

NOTEBOOK = """
import asyncio, logging, os, sys
logging.basicConfig(filename="own.log", filemode="w", level=logging.DEBUG)

def state():
    return dict(os.environ), os.getcwd(), list(logging.root.handlers), logging.root.level

before = state()
import sightmill

async def cell():
    assert sightmill.check("ws/snapshot/images").classes["red"] == 30
    try:
        sightmill.run(workspace="ws", params={"train": {"epochs": 0}})
    except sightmill.InputError as error:
        print(error)
    assert not {"tensorflow", "mlflow", "prefect"} & set(sys.modules)
    print(sightmill.load("ws").predict("ws/snapshot/images/test/red/t0.png")[0].label)

asyncio.run(cell())
assert state() == before
logging.info("still written")
"""


def test_calls_from_a_running_event_loop_leave_the_caller_as_it_was(two_versions):
    folder = two_versions().root.parent
    script = f"import os; [os.environ.pop(name) for name in {list(processes.DEFAULTS)}]{NOTEBOOK}"
    result = command("python", "-c", script, cwd=folder)
    assert result.stdout == "train.epochs is 0. It must be a whole number from 1 to 10,000.\nred\n"
    assert "still written" in (folder / "own.log").read_text()


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((3, 8, 8), np.uint8), "has the shape"),
        (np.full((8, 8, 3), 200.0), "float64"),
        (np.full((8, 8), np.nan), "float64"),
        (np.zeros((8, 8, 3), np.uint16), "uint16"),
        (np.full((8, 8), 255, np.uint16), "nearly black"),
        (7, "of the type int"),
    ],
)
def test_what_is_not_clearly_an_image_is_refused(image, cause):
    with pytest.raises(sightmill.InputError, match=f"Image 0 .*{cause}"):
        as_file(image, "Image 0")


def test_pil_image_is_read_as_its_file_until_it_is_changed(tmp_path):
    path = write_image(tmp_path / "large.jpg", COLOURS["red"], (200, 200))
    image = Image.open(path)
    assert as_file(Image.open(io.BytesIO(path.read_bytes())), "") == path.read_bytes()
    assert as_file(io.BytesIO(b"content"), "") == b"content"
    image.load()
    assert as_file(image, "") == path.read_bytes()
    image.paste("blue", (0, 0, 200, 200))
    assert normalise(as_file(image, ""), 4, 4) == normalise(as_file(np.full((9, 9, 3), (0.0, 0, 1)), ""), 4, 4)


@pytest.mark.slow
def test_dull_images_are_unfamiliar_and_pixels_on_another_scale_are_refused(trained, tmp_path):
    model, pixels = sightmill.load(trained.root), np.asarray(Image.open(trained.images / "red/0.png"))
    dull = [pixels // 8, pixels * 0, pixels * 0 + 255, np.full_like(pixels, COLOURS["red"])]
    assert [answer.familiar for answer in model.predict([pixels, *dull])] == [True, False, False, False, False]
    grey = pixels[..., 0]
    deep = [grey.astype(np.uint16) << 4, *(Image.fromarray(grey.astype(kind)) for kind in (np.int32, np.uint16))]
    for image in ((pixels > 99).astype(int), (pixels > 99).astype(np.uint8), pixels / 255**2, *deep):
        with pytest.raises(sightmill.InputError, match="would be read as nearly black"):
            model.predict(image)


@pytest.mark.slow
def test_loading_in_several_threads_leaves_the_process_as_it_was(trained, monkeypatch):
    monkeypatch.delenv("DVC_NO_ANALYTICS", raising=False)
    before = dict(os.environ), list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        assert [model.version for model in pool.map(lambda _: Model(trained.export, 1), range(3))] == [1] * 3
    assert (dict(os.environ), warnings.filters) == before
