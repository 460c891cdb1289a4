"""A workspace that an earlier release trained in, whose source is now read in another way."""

from dataclasses import replace

import pytest
from audits import mask, photo, write
from support import make_workspace, run_stages

from sightmill.api import audit
from sightmill.artifacts import Example, Index, Skipped
from sightmill.core import InputError
from sightmill.core.params import file as params_file
from sightmill.workspace import arrivals

CHANGES = (
    "1 image with another label, such as train/10.png, from Ant to ant; "
    "8 images with another split, such as test/34.png, now in the source's test split; "
    "32 images newly in a group, such as test/34.png, in 17; "
    "1 image no longer used, such as train/10_mask.png (not an example: it is the mask of train/10.png); "
    "1 image used for the first time, such as train/11.png."
)


@pytest.fixture
def workspace(tmp_path):
    paths = [f"{'train' if number < 34 else 'test'}/{number}.png" for number in range(10, 42)] + ["train/9.png"]
    lines = (f"{path},{('ant', 'bee')[row // 2 % 2]},{row // 2 + 5}" for row, path in enumerate(paths))
    write(data := tmp_path / "data", "labels.csv", "image,label,patient_id", *lines)
    for path in paths:
        photo(data / path)
    mask(data / "train/10_mask.png")
    run_stages(workspace := make_workspace(tmp_path / "ws", data), last="ingest")
    return workspace


def trained_by_an_earlier_release(workspace, change):
    index = Index.read(workspace.index)
    replace(change(index), rules=0).write(workspace.accepted)


def misread(index):
    files = [replace(e, split=None, group=None) for e in index.files if e.path != "train/11.png"]
    files = [replace(e, label="Ant") if e.path == "train/10.png" else e for e in files]
    files.append(Example("train/10_mask.png", "0" * 64, "ant", None))
    return replace(index, files=files, unlabelled=[Skipped("train/11.png", "no label")])


def test_check_and_run_say_what_changes_and_a_scheduled_run_stops(workspace, capsys):
    trained_by_an_earlier_release(workspace, misread)
    assert CHANGES in audit.check(None, workspace.root, {}).warnings[0]
    with pytest.raises(InputError, match=r"by new rules.*Nothing was trained.*`sightmill run` once"):
        arrivals.check_source(workspace, params_file.load(workspace.params))
    capsys.readouterr()
    run_stages(workspace, last="ingest")
    assert CHANGES in "".join(capsys.readouterr())


def test_nothing_is_said_where_the_reading_is_the_same(workspace, capsys):
    trained_by_an_earlier_release(workspace, lambda index: index)
    arrivals.check_source(workspace, params_file.load(workspace.params))
    run_stages(workspace, last="ingest")
    assert "new rules" not in "".join(capsys.readouterr())
