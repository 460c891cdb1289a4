"""DataFrames and folders, in and out of the Python functions."""

import numpy as np
import pandas as pd
import pytest
from support import COLOURS, write_classes, write_image

import sightmill
from sightmill.api import frames
from sightmill.api.answers import Prediction, Predictions
from sightmill.workspace import setup
from sightmill.workspace.layout import Workspace


def frame_of(folder):
    files = sorted(folder.rglob("*.png"))
    return pd.DataFrame({"photo": [f.relative_to(folder) for f in files], "label": [f.parent.name for f in files]})


def test_cells_are_written_as_a_person_would():
    frame = pd.DataFrame(
        {"grade": [1, None], "tags": [np.array(["b", "a"]), []]}, pd.Index(["-a.jpg", "b.jpg"], name="f")
    )
    assert frames.as_csv(frame).decode().splitlines() == ["f,grade,tags", '-a.jpg,1,"[""a"", ""b""]"', "b.jpg,,[]"]
    assert frames.as_csv(pd.DataFrame([["a.jpg", "x"]], [7])) == b"a.jpg,x\n"


def test_a_class_never_takes_another_columns_place():
    frame = Predictions([Prediction("label", 0.75, {"label": 0.75, "x": 0.25})], ["label", "x"]).to_frame()
    assert frame[["label", "probability_label", "x"]].to_numpy().tolist() == [["label", 0.75, 0.25]]


def test_a_refused_frame_is_named_as_such_and_leaves_no_workspace(images, tmp_path):
    (frame := frame_of(images)).loc[3, "photo"] = None
    with pytest.raises(sightmill.InputError, match=r"^The DataFrame, row 3: there is no path"):
        sightmill.run(frame, tmp_path / "ws", folder=images)
    assert not (tmp_path / "ws").exists()


def test_a_later_manifest_does_not_start_from_a_frames_folder(images, tmp_path):
    (stored := Workspace.at(tmp_path / "ws").manifests / "a.csv").parent.mkdir(parents=True)
    for path in (stored, images / "labels.csv"):
        path.write_bytes(frames.as_csv(frame_of(images)))
    workspace = setup.prepare(tmp_path / "ws", str(stored), {"data.images": str(images)})
    assert setup.plan(workspace, str(images / "labels.csv"), {}).changes["data.images"] is None
    assert "data.images" not in setup.plan(workspace, str(stored), {}).changes


@pytest.mark.slow
def test_answers_for_a_frame_line_up_with_its_rows_and_a_bad_file_loses_no_other(trained, tmp_path):
    model, frame = sightmill.load(trained.root), frame_of(write_classes(tmp_path, 2))[::-1]
    frame.loc[2, "photo"] = "gone.png"
    with pytest.warns(UserWarning, match="1 of the images cannot be read"):
        answers = model.predict(frame, tmp_path).to_frame()
    assert (answers.label == frame.label).to_dict() == {number: number != 2 for number in range(6)}
    assert answers.error.notna().tolist() == answers.red.isna().tolist() == list(frame.index == 2)
    assert model.predict(frame[:3], tmp_path)[1:].to_frame().index.tolist() == [4, 3]
    assert answers.path[5] == str(tmp_path / "red/1.png")

    assert [answer.label for answer in model.predict(tmp_path)] == sorted([*COLOURS] * 2)
    mixed = [tmp_path / "red/0.png", b"junk", 7]
    with pytest.raises(sightmill.InputError, match=r'Image 1 cannot be read.*errors="keep"'):
        model.predict(mixed[:2])
    assert [bool(answer.error) for answer in model.predict(mixed, errors="keep")] == [False, True, True]
    with pytest.raises(sightmill.InputError, match="No one column"):
        model.predict(frame[["label"]], tmp_path)


@pytest.mark.slow
def test_embeddings_put_each_image_nearest_to_its_own_class(trained, tmp_path):
    model = sightmill.load(trained.root)
    vectors = model.embed(write_classes(tmp_path, 2))
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2) + np.diag([np.inf] * 6)
    assert distances.argmin(1).tolist() == [1, 0, 3, 2, 5, 4]
    found = model.embed([b"junk", write_image(tmp_path / "blue/0.png", COLOURS["blue"])], errors="keep")
    assert np.isnan(found[0]).all()
    np.testing.assert_allclose(found[1], vectors[0], atol=1e-4)
    assert model.embed([]).shape == (0, vectors.shape[1])
