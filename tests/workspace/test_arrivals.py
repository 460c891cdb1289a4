import shutil

import pytest
from support import COLOURS, run_stages, set_params, write_classes, write_image

from sightmill.core import InputError
from sightmill.core.params import file as params_file
from sightmill.workspace import arrivals
from sightmill.workspace.setup import prepare


def check(workspace, max_removed=0.2):
    arrivals.remember_start(workspace)
    set_params(workspace, {"retrain.max_removed": max_removed})
    arrivals.check_source(workspace, params_file.load(workspace.params))
    run_stages(workspace, last="ingest")
    arrivals.check_snapshot(workspace, max_removed)


def wait(workspace, monkeypatch, meanwhile):
    """`meanwhile` stands in for each pause, and is given its number. Returns how many there were."""
    pauses = []
    monkeypatch.setattr(arrivals, "sleep", lambda _: (meanwhile(len(pauses)), pauses.append(1)))
    arrivals.wait_until_quiet(workspace, params_file.load(workspace.params), print)
    return len(pauses)


def test_a_fifth_of_the_images_may_go_and_no_more_even_on_a_second_night(workspace, images):
    check(workspace)
    for path in sorted(images.glob("red/*"))[:18]:
        path.unlink()
    check(workspace)
    next(images.glob("blue/*")).write_bytes(b"")
    # Additions do not make up for it.
    write_classes(images, 10, prefix="new")
    for _ in range(2):
        with pytest.raises(InputError, match=r"19 of the 90 images \(21%\) are gone"):
            check(workspace)
    check(workspace, max_removed=0.25)


def test_a_class_may_be_renamed_and_may_not_vanish(workspace, images):
    check(workspace)
    (images / "red").rename(images / "crimson")
    check(workspace)
    shutil.rmtree(images / "blue")
    with pytest.raises(InputError, match="class blue has vanished"):
        check(workspace, max_removed=1)
    assert len(list(workspace.images.glob("blue/*"))) == 30

    run_stages(workspace, last="ingest")
    with pytest.raises(InputError, match="class blue has vanished"):
        arrivals.check_snapshot(workspace, 1)


def test_run_waits_for_a_file_that_is_being_written_and_not_for_a_folder_at_rest(workspace, images, monkeypatch):
    def grow(pause):
        if pause < 3:
            (images / "red/new.png").write_bytes(b"x" * pause)

    assert wait(workspace, monkeypatch, grow) == 4
    assert wait(workspace, monkeypatch, grow) == 0


def test_file_that_is_never_finished_stops_the_run(workspace, images, monkeypatch):
    with pytest.raises(InputError, match=r"red/new\.png was still being written"):
        wait(workspace, monkeypatch, lambda pause: (images / "red/new.png").write_bytes(b"x" * pause))


def test_camera_that_never_stops_does_not_block_retraining(workspace, images, monkeypatch):
    assert wait(workspace, monkeypatch, lambda pause: write_image(images / f"red/c{pause}.png", COLOURS["red"])) == 30


def test_half_written_archive_is_waited_for(workspace, tmp_path, monkeypatch):
    (archive := tmp_path / "images.zip").write_bytes(b"PK")
    set_params(workspace, {"data.path": str(archive)})
    assert wait(workspace, monkeypatch, lambda pause: pause or archive.write_bytes(b"PK more")) == 2


def test_snapshot_stands_in_for_a_missing_source_but_not_on_a_schedule(workspace, images, monkeypatch, capsys):
    run_stages(workspace, last="ingest")
    shutil.rmtree(images)
    run_stages(prepare(workspace.root, None, {}), last="ingest")
    assert "the snapshot is used as it is" in capsys.readouterr().err
    assert len(list(workspace.images.glob("*/*"))) == 90
    with pytest.raises(InputError, match="does not exist"):
        wait(workspace, monkeypatch, print)
    for data in (images, images.with_name("mistyped")):
        with pytest.raises(InputError, match="does not exist"):
            prepare(workspace.root, str(data), {})
