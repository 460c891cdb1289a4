"""What a team does over many runs, and what the gate and the verdict then say."""

import shutil

import pytest
import synthetic
from support import COLOURS, copy_workspace, run_stages, set_params, verdict, write_classes

from sightmill.core import InputError
from sightmill.registry import champions, listing, location
from sightmill.workspace.versions.models import open_store, promote


def said(workspace, *keys):
    return tuple(verdict(workspace)[key] for key in keys)


def test_rollback_holds_later_versions_until_one_is_promoted(registered, capsys):
    store = open_store(registered)
    synthetic.run(registered, temperature=2)
    champions.promote(store, "1")
    run_stages(registered, "register")
    assert said(registered, "version", "outcome", "champion", "new") == (2, "promoted", 1, False)
    assert "Champion  version 1" in capsys.readouterr().out

    synthetic.run(registered, temperature=3)
    assert said(registered, "version", "outcome", "champion", "new") == (3, "needs approval", 1, True)
    assert "version 2 was rolled back to 1" in verdict(registered)["reason"]

    promote(registered, store, "3")
    assert "Held for approval by the gate" in registered.report.read_text()
    assert "When this was written, the champion was version 1;" in registered.report.read_text()
    capsys.readouterr()
    run_stages(registered, "register")
    assert "needs approval" not in capsys.readouterr().out
    assert [version.verdict for version in listing.versions(store)] == ["promoted", "promoted", "approved"]

    synthetic.run(registered, temperature=4)
    assert said(registered, "outcome", "champion") == ("promoted", 4)
    assert champions.rolled_back(store) == {2}

    store.client.set_registered_model_alias(store.name, "champion", "3")
    assert champions.last_rollback(store) == (4, 3)
    assert champions.rolled_back(store) == {2, 4}


def test_nothing_is_retrained_from_a_version_that_was_rolled_back_or_is_damaged(copied, tmp_path, capsys):
    store = open_store(copied)
    set_params(copied, {"export.target_recall": 0.5})
    run_stages(copied, "export")
    for number in "21":
        champions.promote(store, number)
    write_classes(tmp_path / "images", 2, prefix="new")
    run_stages(copied)
    assert "Training in full, since version 2 was rolled back" in capsys.readouterr().err
    assert said(copied, "version", "base") == (3, None)

    weights = max(store.export_of(3).glob("servo/variables/*.data-*"), key=lambda path: path.stat().st_size)
    half = weights.read_bytes()[: weights.stat().st_size // 2]
    weights.unlink()
    weights.write_bytes(half)
    with pytest.raises(InputError, match="Version 3 cannot be loaded"):
        champions.promote(store, "3")
    assert store.champion() == 1
    write_classes(tmp_path / "images", 2, prefix="newer")
    run_stages(copied, last="train")
    assert "Training in full, since the weights of version 3 are damaged" in capsys.readouterr().err


def test_damaged_champion_can_be_replaced(registered, tmp_path):
    store = open_store(registered)
    (store.export_of(1) / "servo/saved_model.pb").write_bytes(b"")
    write_classes(tmp_path / "images/train", 2, prefix="new")
    synthetic.run(registered)
    assert said(registered, "outcome", "champion") == ("needs approval", 1)
    assert "version 1, whose files are damaged" in verdict(registered)["reason"]
    champions.promote(store, "2")
    synthetic.run(registered, temperature=2)
    assert said(registered, "outcome", "champion") == ("promoted", 3)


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
    assert said(registered, "version", "new") == (1, False)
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
    assert said(registered, "version", "outcome", "champion") == (2, "rejected", 1)
    set_params(registered, {"gate.margin": 0.5, "gate.max_class_fall": 1})
    run_stages(registered, last="ingest")
    run_stages(registered, "register")
    assert said(registered, "version", "outcome", "champion", "new") == (2, "promoted", 2, True)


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
    assert said(registered, "version", "git_tag", "champion") == (1, "classifier/v1", 1)
    synthetic.run(registered, temperature=2)
    assert list(open_store(registered).model_versions()) == [1, 2]


def test_version_that_a_restored_backup_lacks_is_registered_again_under_a_new_number(registered):
    database = location.database(registered.store)
    backup = database.read_bytes()
    synthetic.run(registered, temperature=2)
    database.write_bytes(backup)
    run_stages(registered, "register")
    store = open_store(registered)
    assert said(registered, "version", "champion") == (3, 3)
    assert store.find("champion").tags["fingerprint"] == verdict(registered)["fingerprint"]
