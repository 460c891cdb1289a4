"""What runs do with the decisions."""

import shutil

import pytest
from audits import audited
from PIL import Image
from reviewing import Tab, converted, label, new_image, pick, used, warnings
from support import COLOURS, copy_workspace, make_workspace, run_stages, set_params, write_classes, write_image

from sightmill.api.labelling import export_labels
from sightmill.artifacts import Examples, Findings, Index
from sightmill.core import InputError
from sightmill.core.errors import DamagedFile
from sightmill.core.params import file as params_file
from sightmill.core.storage import file_digest as digest
from sightmill.data import labels
from sightmill.data.splits import assignment, ledger
from sightmill.workspace import arrivals, dataset
from sightmill.workspace.layout import Workspace
from sightmill.workspace.source import journal_of


@pytest.fixture
def before(workspace):
    return converted(workspace)


def file_in(workspace, images, split, name="red"):
    examples = Examples.read(workspace.examples).examples
    return images / next(e.path for e in examples if (e.split, e.label) == (split, name))


def left_out(workspace):
    return [file.reason for file in Findings.read(workspace.findings).left_out]


def test_files_that_are_named_are_shown_with_every_label_that_they_have(workspace, images):
    shutil.copy(images / "red/0.png", images / "blue/copy.png")
    converted(workspace)
    copied, plain = Tab(workspace, images / "red/0.png", images / "red/1.png").all()
    assert copied["reason"] == "Its copies are labelled blue and red."
    assert [name for name, _ in copied["top"]] == ["blue", "red"]
    assert plain["reason"] == "It is labelled red."


def test_run_has_exactly_the_decisions_and_undoing_them_gives_the_data_back(
    workspace, images, before, tmp_path, capsys
):
    relabelled, dropped = (file_in(workspace, images, split) for split in ("val", "test"))
    picked, refused = (new_image(tmp_path, name) for name in ("a.png", "b.png"))
    index, source = workspace.index.read_bytes(), {file: file.read_bytes() for file in images.glob("*/*")}
    decisions = {relabelled: "blue", dropped: None, picked: "../a/b", refused: None}
    undoings = [label(workspace, file, name) for file, name in decisions.items()]
    with dataset.today(workspace, params_file.load(workspace.params)) as table:
        assert labels.settled(table.index) == {*before, digest(picked), digest(refused)}
    expected = before | {digest(relabelled): ("blue", "val"), digest(picked): ("../a/b", "train")}
    del expected[digest(dropped)]
    shutil.rmtree(picked.parent)
    assert converted(workspace) == expected
    assert "Decided in review: 1 added, 2 left out, 1 relabelled" in capsys.readouterr().err
    assert "go to training alone: ../a/b." in warnings(workspace)
    assert warnings(workspace).count("../a/b") == 1
    assert left_out(workspace) == [labels.LEFT_OUT]
    assert {file: file.read_bytes() for file in images.glob("*/*")} == source

    for undo in undoings:
        undo()
    assert converted(workspace) == before
    assert workspace.index.read_bytes() == index
    assert [path.name for path in workspace.images.parent.iterdir() if path.is_dir()] == ["images"]
    assert sum(path.is_file() for path in workspace.images.rglob("*")) == 90


def test_picked_images_are_never_held_out_and_new_ones_of_the_source_still_are(workspace, images, before, tmp_path):
    files = [new_image(tmp_path, f"{number}.png") for number in range(4)]
    for file in files:
        label(workspace, file, "red")
    ledger.extend(workspace.ledger, {digest(files[0]): "test"})
    shutil.copy(files[1], images / "red/also.png")
    write_classes(images, 10, prefix="more")
    after = converted(workspace)
    assert [after[digest(file)] for file in files] == [("red", "train")] * 4
    assert len(Examples.read(workspace.examples).examples) == len(after) == 124
    assert {after[digest(file)][1] for file in images.glob("*/more*")} == {"train", "val", "test"}
    assert after.items() >= before.items()
    assert warnings(workspace) == ""


def test_picks_that_are_labelled_in_the_source_itself_go_to_training_too(workspace, images, before, tmp_path):
    files = [new_image(tmp_path, f"new{number}.png") for number in range(10)]
    pick(workspace, files)
    expected = before | {digest(file.rename(images / "red" / file.name)): ("red", "train") for file in files}
    assert converted(workspace) == expected
    workspace.picks.unlink()
    workspace.ledger.unlink()
    assert converted(workspace).items() >= expected.items() - before.items()
    assert sum(example.picked for example in Examples.read(workspace.examples).examples) == 10


def test_picked_image_stays_in_training_when_the_user_puts_it_in_their_test_folder(tmp_path):
    write_classes(tmp_path / "data/train", 10)
    write_classes(tmp_path / "data/test", 3, prefix="t")
    before = converted(workspace := make_workspace(tmp_path / "ws", tmp_path / "data"))
    label(workspace, file := new_image(tmp_path, "a.png"), "red")
    shutil.copy(file, tmp_path / "data/test/red")
    assert converted(workspace) == before | {digest(file): ("red", "train")}
    assert "never held out, though the source puts them in val or test: test/red/a.png" in warnings(workspace)


def test_picked_copy_of_a_test_image_is_left_out_and_a_new_copy_of_a_picked_one_is_trained_on(
    workspace, images, before, tmp_path
):
    Image.open(file_in(workspace, images, "test")).save(copy := tmp_path / "copy.bmp")
    label(workspace, copy, "red")
    for number in range(6):
        label(workspace, file := new_image(tmp_path, f"{number}.png"), "red")
        Image.open(file).save(images / f"red/{number}.bmp")
    after = converted(workspace)
    assert digest(copy) not in after
    assert left_out(workspace) == [assignment.PICKED_LEAK]
    assert [place for image, place in after.items() if image not in before] == [("red", "train")] * 12
    assert after.items() >= before.items()


def test_picked_image_of_a_held_out_group_is_left_out_and_one_of_no_group_is_warned_of(images, tmp_path):
    converted(workspace := make_workspace(tmp_path / "ws", images, {"data.group_pattern": r"^(\d+)\."}))
    mate, loose = new_image(tmp_path, file_in(workspace, images, "test").name), new_image(tmp_path, "loose.png")
    label(workspace, mate, "red")
    label(workspace, loose, "red")
    after = converted(workspace)
    assert digest(mate) not in after
    assert after[digest(loose)] == ("red", "train")
    assert "in no group" in warnings(workspace)


def test_picked_frame_of_a_held_out_clip_is_left_out_with_no_setting(tmp_path):
    for clip in range(20):
        for frame in range(2):
            name = ("red", "blue")[clip % 2]
            write_image(tmp_path / f"clips/{name}/clip{clip}_frame{frame}.png", COLOURS[name])
    converted(workspace := make_workspace(tmp_path / "ws", tmp_path / "clips"))
    held_out = file_in(workspace, tmp_path / "clips", "test").name.partition("_")[0]
    label(workspace, mate := new_image(tmp_path, f"{held_out}_frame9.png"), "red")
    assert digest(mate) not in converted(workspace)
    assert left_out(workspace) == [assignment.PICKED_LEAK]


def test_change_to_the_sources_label_is_reported_and_offered_until_it_is_settled(workspace, images, before, capsys):
    files = sorted(images.glob("red/*"))[:2]
    for file in files:
        label(workspace, file, "blue")
    disputed, agreed = files[0].rename(images / "green/moved.png"), files[1].rename(images / "blue/moved.png")
    after = converted(workspace)
    assert [after[digest(file)] for file in (disputed, agreed)] == [
        ("blue", before[digest(file)][1]) for file in (disputed, agreed)
    ]
    told = "review: green/moved.png (decided as blue, and the source now says green). The decisions are used."
    assert told in warnings(workspace)
    assert told in capsys.readouterr().err

    [item] = (tab := Tab(workspace)).all("suspects")
    assert tab.client.get("/start").json()["view"] == "suspects"
    assert item["top"] == [["blue", None], ["green", None]]
    tab.decide(item, "blue")
    assert tab.next("suspects") is None
    assert converted(workspace) == after
    assert warnings(workspace) == ""


def test_decision_for_a_class_that_is_then_renamed_is_offered_again(workspace, images, before, tmp_path):
    label(workspace, file := new_image(tmp_path, "a.png"), "red")
    (images / "red").rename(images / "crimson")
    converted(workspace)
    assert "decided as red, a class that the source no longer has" in warnings(workspace)
    (tab := Tab(workspace)).decide(tab.next("suspects"), "crimson")
    assert converted(workspace)[digest(file)] == ("crimson", "train")
    assert warnings(workspace) == ""


@pytest.mark.slow
def test_snapshot_alone_carries_the_decisions_to_a_clone_where_more_can_be_made(workspace, images, before, tmp_path):
    label(workspace, first := new_image(tmp_path, "a.png"), "red")
    label(workspace, images / "red/0.png", "blue")
    after = converted(workspace)
    shutil.rmtree((clone := copy_workspace(workspace.root, tmp_path / "clone")).labels)
    assert converted(clone) == after
    shutil.rmtree(images)
    label(clone, second := new_image(tmp_path, "b.png"), "green")
    undo = label(clone, first, None)
    after[digest(second)] = ("green", "train")
    assert converted(clone).keys() == after.keys() - {digest(first)}
    undo()
    assert converted(clone) == after


def test_decisions_outlast_the_snapshot_and_reach_an_experiments_copy(workspace, before, tmp_path):
    label(workspace, file := new_image(tmp_path, "a.png"), "red")
    after = converted(workspace)
    file.unlink()
    shutil.rmtree((copy := copy_workspace(workspace.root, tmp_path / "copy")).labels)
    shutil.rmtree(copy.images.parent)
    assert converted(Workspace(copy.root, workspace.root)) == after
    shutil.rmtree(workspace.images)
    workspace.index.unlink()
    assert converted(workspace) == after


@pytest.mark.slow
def test_damaged_copy_is_mended_from_the_other_or_else_reported(workspace, before, tmp_path):
    label(workspace, file := new_image(tmp_path, "a.png"), "red")
    after = converted(workspace)
    [kept], [copy] = (list(folder.iterdir()) for folder in dataset.copy_folders(workspace))
    write_image(copy, COLOURS["blue"])
    assert converted(workspace) == after
    assert digest(copy) == digest(file)
    for each in (kept, copy):
        write_image(each, COLOURS["blue"])
    assert converted(workspace) == before
    assert "missing or damaged" in Findings.read(workspace.findings).skipped[0].reason
    label(workspace, file, "red")
    assert converted(workspace) == after


def test_half_a_last_line_is_passed_over_and_other_damage_is_one_error(workspace, images, before):
    journal = journal_of(workspace)
    label(workspace, images / "red/0.png", "blue")
    journal.file.write_bytes((line := journal.file.read_bytes()) + line[:50])
    label(workspace, images / "red/1.png", "green")
    assert [decision.label for decision in journal.read()] == ["blue", "green"]
    journal.file.write_bytes(line + line[:50] + b"\n" + line)
    with pytest.raises(DamagedFile, match=r"decisions\.jsonl is damaged at line 2"):
        run_stages(workspace, last="ingest")
    journal.file.write_bytes(line.replace(b'"format":', b'"format":9'))
    with pytest.raises(InputError, match="from a later release"):
        run_stages(workspace, last="ingest")


@pytest.mark.slow
def test_archive_that_is_not_read_again_still_follows_the_decisions(images, tmp_path):
    archive = shutil.make_archive(tmp_path / "images", "zip", images)
    before = converted(workspace := make_workspace(tmp_path / "ws", archive))
    undoings = [label(workspace, file, "blue") for file in (images / "red/0.png", new_image(tmp_path, "a.png"))]
    for _ in range(2):
        assert [name for name, _ in converted(workspace).values()].count("blue") == 32
    for undo in undoings:
        undo()
    assert converted(workspace) == before


def test_scheduled_run_takes_no_decision_for_a_lost_image(workspace, images, before, tmp_path):
    undo = label(workspace, new_image(tmp_path, "a.png"), "new")
    run_stages(workspace, last="ingest")
    arrivals.remember_start(workspace)
    undo()
    label(workspace, images / "red/0.png", None)
    set_params(workspace, {"retrain.max_removed": 0})
    arrivals.check_source(workspace, params_file.load(workspace.params))
    run_stages(workspace, last="ingest")
    arrivals.check_snapshot(workspace, 0)
    assert [decision.label for decision in Index.read(workspace.index).reviewed.decisions] == [None]


@pytest.mark.slow
def test_manifest_is_safe_in_a_spreadsheet_and_reads_back_the_same(workspace, images, before, tmp_path):
    for number, name in enumerate(["=1+1", "'=2", 'a, "b"', "-1", None]):
        label(workspace, new_image(tmp_path, f"{number}.png"), name)
    label(workspace, images / "red/0.png", "@x")
    label(workspace, images / "red/1.png", None)
    after = converted(workspace)
    target = tmp_path / "labels.csv"
    assert export_labels(workspace, target) == 95
    assert ",=" not in target.read_text()
    assert ",@" not in target.read_text()
    assert f"{tmp_path / 'new/4.png'},,,,left out" in target.read_text()
    assert Tab(workspace).client.get("/labels.csv").text == target.read_text()
    assert audited(target).splits == Findings.read(workspace.findings).splits
    assert converted(make_workspace(tmp_path / "other", target)) == after
    with pytest.raises(InputError, match="would be among the images"):
        export_labels(workspace, images / "labels.csv")
    converted(make_workspace(workspace.root, target))
    assert used(workspace) == after
    assert "has changed" not in warnings(workspace)
