"""What a team does over many runs, and what the gate and the verdict then say."""

import shutil

import pytest
import synthetic
from support import COLOURS, copy_workspace, make_workspace, run_stages, set_params, verdict, write_classes

from sightmill.core import InputError
from sightmill.registry import champions, listing, location
from sightmill.workspace.versions.models import open_store, promote


def test_rollback_holds_later_versions_until_one_is_promoted(registered, capsys):
    store = open_store(registered)
    synthetic.run(registered, temperature=2)
    champions.promote(store, "1")
    run_stages(registered, "register")
    assert verdict(registered)["version"] == 2
    assert verdict(registered)["outcome"] == "promoted"
    assert verdict(registered)["champion"] == 1
    assert verdict(registered)["new"] is False
    assert "Champion  version 1" in capsys.readouterr().out

    synthetic.run(registered, temperature=3)
    assert verdict(registered)["version"] == 3
    assert verdict(registered)["outcome"] == "needs approval"
    assert verdict(registered)["champion"] == 1
    assert verdict(registered)["new"] is True
    assert "version 2 was rolled back to 1" in verdict(registered)["reason"]

    promote(registered, store, "3")
    assert "Held for approval by the gate" in registered.report.read_text()
    assert "When this was written, the champion was version 1;" in registered.report.read_text()
    capsys.readouterr()
    run_stages(registered, "register")
    assert "needs approval" not in capsys.readouterr().out
    assert [version.verdict for version in listing.versions(store)] == ["promoted", "promoted", "approved"]

    synthetic.run(registered, temperature=4)
    assert verdict(registered)["outcome"] == "promoted"
    assert verdict(registered)["champion"] == 4
    assert champions.rolled_back(store) == {2}

    store.client.set_registered_model_alias(store.name, "champion", "3")
    assert champions.last_rollback(store) == (4, 3)
    assert champions.rolled_back(store) == {2, 4}


@pytest.mark.slow
def test_leaks_stay_out_of_the_gate(tmp_path, empty_store, capsys):
    write_classes((images := tmp_path / "images") / "train", 10)
    write_classes(images / "test", 5, prefix="t")
    shutil.copy(images / "train/red/0.png", images / "test/red/leak.png")
    synthetic.run(workspace := empty_store(make_workspace(tmp_path / "ws", images)))
    assert "100.0% on 15 test images, without the 1 that leak" in capsys.readouterr().out
    assert "against 33.3%" in verdict(workspace)["reason"]


def test_damaged_champion_can_be_replaced(registered, tmp_path):
    store = open_store(registered)
    (store.export_of(1) / "servo/saved_model.pb").write_bytes(b"")
    write_classes(tmp_path / "images/train", 2, prefix="new")
    synthetic.run(registered)
    assert verdict(registered)["outcome"] == "needs approval"
    assert verdict(registered)["champion"] == 1
    assert "version 1, whose files are damaged" in verdict(registered)["reason"]
    champions.promote(store, "2")
    synthetic.run(registered, temperature=2)
    assert verdict(registered)["outcome"] == "promoted"
    assert verdict(registered)["champion"] == 3


def test_new_images_in_place_of_the_old_are_held(registered, tmp_path):
    shutil.rmtree(tmp_path / "images/train")
    write_classes(tmp_path / "images/train", 10, prefix="new")
    synthetic.run(registered)
    assert verdict(registered)["outcome"] == "needs approval"
    assert "30 of the 30 images that version 1 learned from are gone" in verdict(registered)["reason"]


def test_wrong_test_labels_are_held_though_the_champion_was_scored_on_them_first(registered, tmp_path):
    tests, names = tmp_path / "images/test", list(COLOURS)
    moves = [
        (path, other)
        for name, other in zip(names, names[1:] + names[:1], strict=True)
        for path in sorted((tests / name).iterdir())[:7]
    ]
    for number, (path, other) in enumerate(moves):
        path.rename(tests / other / f"moved-{number}.png")
    synthetic.run(registered)
    assert verdict(registered)["version"] == 1
    assert verdict(registered)["new"] is False
    assert verdict(registered)["scored_again"] is True
    synthetic.run(registered, temperature=2)
    assert verdict(registered)["outcome"] == "needs approval"
    assert "version 1 itself has fallen from 100.0% to 65.0%" in verdict(registered)["reason"]


def test_folder_dragged_into_another_is_held_and_named(registered, tmp_path, capsys):
    for split in (tmp_path / "images").iterdir():
        (split / "green").rename(split / "blue/green")
    synthetic.run(registered)
    assert verdict(registered)["outcome"] == "needs approval"
    assert "Version   2\nClasses   merged green into blue\n" in capsys.readouterr().out


def test_relaxing_a_gate_param_applies_the_gate_again(registered):
    set_params(registered, {"gate.margin": 0.01})
    synthetic.run(registered, confusing={"red": "blue"})
    assert verdict(registered)["version"] == 2
    assert verdict(registered)["outcome"] == "rejected"
    assert verdict(registered)["champion"] == 1
    set_params(registered, {"gate.margin": 0.5, "gate.max_class_fall": 1})
    run_stages(registered, last="ingest")
    run_stages(registered, "register")
    assert verdict(registered)["version"] == 2
    assert verdict(registered)["outcome"] == "promoted"
    assert verdict(registered)["champion"] == 2
    assert verdict(registered)["new"] is True


def test_lost_store_is_refused_and_in_a_new_one_the_champion_keeps_its_number(registered, empty_store, tmp_path):
    # A copy, since this process keeps the original's database open.
    registered = copy_workspace(registered.root, tmp_path / "copy")
    shutil.rmtree(registered.store)
    with pytest.raises(InputError, match=r"mlflow\.db is missing.*backup.*delete .*verdict\.json"):
        run_stages(registered, last="ingest")
    registered.verdict.unlink()
    run_stages(registered, last="ingest")
    registered.store.mkdir()
    run_stages(empty_store(registered), "register")
    assert verdict(registered)["version"] == 1
    assert verdict(registered)["git_tag"] == "classifier/v1"
    assert verdict(registered)["champion"] == 1
    synthetic.run(registered, temperature=2)
    assert list(open_store(registered).model_versions()) == [1, 2]


def test_version_that_a_restored_backup_lacks_is_registered_again_under_a_new_number(registered):
    database = location.database(registered.store)
    backup = database.read_bytes()
    synthetic.run(registered, temperature=2)
    database.write_bytes(backup)
    run_stages(registered, "register")
    store = open_store(registered)
    assert verdict(registered)["version"] == 3
    assert verdict(registered)["champion"] == 3
    assert store.find("champion").tags["fingerprint"] == verdict(registered)["fingerprint"]
