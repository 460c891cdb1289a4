"""Every way of asking a model gives the same answer for the same file."""

import base64
import json

import httpx
import numpy as np
import pytest
from PIL import Image, ImageOps
from support import command, copy_workspace, write_image
from web import running

import sightmill
from sightmill.api import evaluation
from sightmill.api.exports import export
from sightmill.exporting import loading
from sightmill.serving.champion import Model
from sightmill.workspace.versions import models


@pytest.fixture
def files(tmp_path):
    """From red to blue, so that a threshold decides some; and kinds that need care."""
    folder = tmp_path / "data/red"
    for blue in range(40, 200, 8):
        write_image(folder / f"{blue}.png", (240 - blue, 40, blue), (20, 30))
    with Image.open(folder / "120.png") as image:
        image.paste("blue", (0, 0, 9, 9))
        (exif := Image.Exif())[0x112] = 6
        image.save(folder / "turned.jpg", exif=exif)
        image.putalpha(Image.linear_gradient("L").resize(image.size))
        image.save(folder / "transparent.png")
        image.convert("P").save(folder / "palette.gif")
    Image.fromarray(np.arange(0, 60000, 100, np.uint16).reshape(20, 30)).save(folder / "deep.png")
    (folder / "Thumbs.db").write_text("not listed")
    return sorted(path for path in folder.iterdir() if path.name != "Thumbs.db")


def as_array(path):
    image = ImageOps.exif_transpose(Image.open(path))
    return np.asarray(image.convert("RGBA") if image.mode == "P" else image)


@pytest.mark.parametrize("version", [1, 2], ids=["likeliest class", "recall class"])
def test_every_route_gives_the_answers_of_predict(recalling, files, tmp_path, version):
    workspace, data = copy_workspace(recalling.root, tmp_path / "ws"), tmp_path / "data"
    printed = command("sightmill", "predict", data, "--model", version, "--format", "json", cwd=workspace.root).stdout
    expected = json.loads(printed)
    assert [row["path"] for row in expected] == list(map(str, files))
    assert any(row["confidence"] < max(row["probabilities"].values()) for row in expected) == (version == 2)

    assert {row["familiar"] for row in expected} == {True, False}

    located, routes = models.locate(workspace, str(version)), {}
    export(workspace, str(version), out := tmp_path / "out", "onnx", int8=False)
    routes["predict.py"] = json.loads(command("python", "-I", out / "predict.py", data).stdout)
    assert [list(row.items())[:2] for row in routes["predict.py"]] == [list(row.items())[:2] for row in expected]

    for name, model in (("Python", sightmill.load(workspace.root, version)), ("exported", sightmill.load(out))):
        forms = {"path": str, "bytes": lambda path: path.read_bytes(), "array": as_array, "PIL": Image.open}
        for form, read in (forms | {"PIL copy": lambda path: Image.open(path).copy()}).items():
            routes[name, form] = list(map(vars, model.predict(map(read, files))))

    served = Model(version, loading.load(located.folder, version))
    with running(lambda: served) as web, httpx.Client(base_url=web.url, trust_env=False) as client:
        images = [base64.b64encode(path.read_bytes()).decode() for path in files]
        routes["invocations"] = client.post("invocations", json={"inputs": {"image": images}}).json()["predictions"]
        form = [("image", (path.name, path.read_bytes())) for path in files]
        routes["form"] = client.post("predict", files=form).json()["predictions"]
        routes["body"] = [client.post("predict", content=path.read_bytes()).json()["predictions"][0] for path in files]

    for name, rows in routes.items():
        assert [row["label"] for row in rows] == [row["label"] for row in expected], name
        assert [row["familiar"] for row in rows] == [row["familiar"] for row in expected], name
        for row, wanted in zip(rows, expected, strict=True):
            assert row["probabilities"] == pytest.approx(wanted["probabilities"], abs=1e-4), name

    scored = evaluation.evaluate(data, workspace, str(version), {}).results.answers
    assert sorted((str(data / answer.path), answer.predicted, answer.confidence) for answer in scored) == [
        (row["path"], row["label"], pytest.approx(row["confidence"], abs=1e-4)) for row in expected
    ]
