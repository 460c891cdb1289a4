"""`import sightmill`. The README's test trains with it."""

import io

import numpy as np
import pytest
from PIL import Image
from support import COLOURS, command, write_image

import sightmill
from sightmill.api.model import as_file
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
        (np.full((8, 8), 255, np.uint16), "values over 255"),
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
