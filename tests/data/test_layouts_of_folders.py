"""Folders that are not classes, images with no label, and what file names say."""

import re
import shutil
import zipfile

import pytest
from audits import labels, listed, rows, touch, write
from support import make_workspace, run_stages

from sightmill.core import InputError
from sightmill.review import candidates

CLASSES = ("ant", "bee")


def sorted_into(folder, *places):
    paths = {f"{place}{name}/{n}.jpg": name for place in places for name in CLASSES for n in range(2)}
    touch(folder, *paths)
    return paths


def patterns_offered(read):
    with pytest.raises(InputError, match="label_pattern") as refusal:
        read()
    return re.findall(r"'data\.label_pattern=(.+?)'", str(refusal.value))


@pytest.mark.parametrize(
    "places",
    [
        ("fold1/", "fold2/"),
        ("Fold-1/", "Fold-2/"),
        ("fold_A/", "fold_B/"),
        ("cv_0/", "cv_1/"),
        ("split_1/", "split_2/"),
        ("images_001/images/", "images_002/images/"),
        ("batch 1/batch 1/", "batch 2/batch 2/"),
        ("insects_part_1_of_2/", "insects_part_2_of_2/"),
    ],
)
def test_folds_and_parts_above_the_classes_are_joined(tmp_path, read, places):
    paths = sorted_into(tmp_path, *places)
    assert labels(listing := read()) == paths
    assert places[0].partition("/")[0] in listing.description()


@pytest.mark.parametrize(
    "splits",
    [
        {"seg_train/seg_train/": "train", "seg_test/seg_test/": "test"},
        {"Train/train/": "train", "valid/": "val"},
        {"train/images/": "train", "test/images/": "test"},
        {"train/part1/": "train", "train/part2/": "train", "test/": "test"},
        {"part1/train/": "train", "part2/train/": "train", "part2/test/": "test"},
        {"fold_0/": "train", "fold_1/": "train", "test/": "test"},
        {"": "train", "test/": "test"},
    ],
)
def test_splits_are_found_among_doubled_folders_and_parts(tmp_path, read, splits):
    expected = [
        (p, label, split) for place, split in splits.items() for p, label in sorted_into(tmp_path, place).items()
    ]
    assert rows(read()) == sorted(expected)


def test_folds_with_splits_of_their_own_are_refused(tmp_path, read):
    sorted_into(tmp_path, "fold_0/train/", "fold_0/val/", "fold_1/train/", "fold_1/val/")
    with pytest.raises(InputError, match=r"Give one of them, such as .*fold_0"):
        read()


@pytest.mark.parametrize(
    "classes",
    [
        ("unknown", "known"),
        ("part_1", "part_2"),
        ("part_1/images", "part_2/images"),
        ("fold", "tear"),
        ("fold/a", "split/a"),
        ("no_label", "crooked_label", "good"),
        ("train", "car"),
    ],
)
def test_real_classes_with_suggestive_names_are_kept(tmp_path, read, classes):
    touch(tmp_path, *(f"{name}/1.jpg" for name in classes))
    assert rows(read()) == sorted((f"{name}/1.jpg", name.partition("/")[0], None) for name in classes)


@pytest.mark.parametrize("others", [("car", "bus"), ("tram/old", "tram/new")])
def test_train_beside_other_folders_is_refused_and_the_offered_pattern_makes_it_a_class(tmp_path, read, others):
    folders = (*others, "train/steam", "train/diesel")
    touch(tmp_path, *(f"{name}/1.jpg" for name in folders))
    pattern = patterns_offered(read)[0]
    assert rows(read(label_pattern=pattern)) == sorted((f"{f}/1.jpg", f.partition("/")[0], None) for f in folders)


def test_parts_that_share_no_folder_are_refused_and_each_offered_pattern_works(tmp_path, read):
    touch(tmp_path, "part_1/ant/1.jpg", "part_2/bee/1.jpg")
    found = [list(labels(read(label_pattern=pattern)).values()) for pattern in patterns_offered(read)]
    assert found == [["part_1", "part_2"], ["ant", "bee"]]


@pytest.mark.parametrize("folder", ["no_label", "Unlabeled", "unlabelled images", "unsorted/may", "to_label"])
@pytest.mark.parametrize("place", ["", "labelled/"])
def test_folder_of_unlabelled_images_is_counted_and_is_no_class(tmp_path, read, folder, place):
    sorted_into(tmp_path, place)
    touch(tmp_path, f"{folder}/1.jpg", f"{folder}/2.jpg")
    listing = read()
    assert set(labels(listing).values()) == set(CLASSES)
    assert listing.skipped == []
    assert listing.description() == "4 files from class folders; 2 more have no label"


@pytest.mark.parametrize("folder", ["test/unknown", "test/test", "test/images", "test/0", "test", "to_predict", "pred"])
def test_competitions_test_images_are_unlabelled(tmp_path, read, folder):
    paths = sorted_into(tmp_path, "train/")
    touch(tmp_path, *(waiting := [f"{folder}/1.jpg", f"{folder}/2.jpg"]))
    listing = read()
    assert labels(listing) == paths
    assert list(listing.to_label) == waiting


def test_folder_to_predict_beside_one_to_train_on_is_unlabelled(tmp_path, read):
    paths = sorted_into(touch(tmp_path, "single_prediction/1.jpg"), "training_set/")
    assert labels(read()) == paths


def test_unknown_is_a_class_where_it_is_trained_on(tmp_path):
    touch(tmp_path, "train/ant/1.jpg", "train/unknown/1.jpg", "test/unknown/1.jpg")
    assert ("test/unknown/1.jpg", "unknown", "test") in rows(listed(tmp_path))


def test_folder_of_notes_is_no_class(tmp_path, read):
    sorted_into(tmp_path, "images/")
    write(tmp_path, "meta/train.txt", "ant/0", "bee/0")
    assert set(labels(read()).values()) == set(CLASSES)


@pytest.mark.parametrize("source", ["IMG_1_jpg", "scan.v2_png"])
def test_roboflows_copies_of_one_photo_are_one_group(tmp_path, read, source):
    touch(tmp_path, *(f"train/{name}/{source}.rf.{digit * 32}.jpg" for name in CLASSES for digit in "12"))
    touch(tmp_path, f"train/bee/other_jpg.rf.{'3' * 32}.jpg")
    groups = [file.group for file in read().files if source in file.path]
    assert groups[0] == groups[1] != groups[2] == groups[3]
    assert [file.group for file in read().files if source not in file.path] == [None]


@pytest.mark.parametrize("name", ["{}.{}.jpg", "photos/{}_{}.png", "{} ({}).JPG"])
def test_labels_in_names_are_refused_with_a_pattern_that_works(tmp_path, read, name):
    paths = [name.format(label, n) for label in ("red_ant", "bee") for n in range(2)]
    touch(tmp_path, *paths, "README.txt")
    [pattern] = patterns_offered(read)
    assert list(labels(read(label_pattern=pattern)).values()) == ["bee", "bee", "red_ant", "red_ant"]


def test_label_pattern_keeps_splits_and_gives_no_class_to_numbered_test_images(tmp_path, read):
    touch(tmp_path, "train/ant.1.jpg", "train/bee.1.jpg", "val/ant.2.jpg", "test1/1.jpg", "test1/2.jpg")
    listing = read(label_pattern=r"^(.+?)\.")
    assert [row[1:] for row in rows(listing)] == [("ant", "train"), ("bee", "train"), ("ant", "val")]
    assert list(listing.to_label) == ["test1/1.jpg", "test1/2.jpg"]
    with pytest.raises(InputError, match="matches no image's name"):
        read(label_pattern="^wasp")


@pytest.mark.parametrize("is_zipped", [False, True])
def test_pick_is_offered_unlabelled_images_and_not_excluded_ones(tmp_path, images, capfd, is_zipped):
    source = touch(images, "blurred/1.png", "unlabelled/red/1.png")
    if is_zipped:
        source = tmp_path / shutil.make_archive(source, "zip", source)
    workspace = make_workspace(tmp_path / "ws", source, {"data.exclude_labels": ["blurred"]})
    assert capfd.readouterr().err.startswith("91 files from class folders; 1 more has no label\n")
    run_stages(workspace, last="ingest")
    assert [file.read_text() for file in candidates.files(workspace, [])] == ["unlabelled/red/1.png"]


@pytest.mark.parametrize(("encoding", "name"), [("gbk", "螺母"), ("shift_jis", "表示")])
def test_names_in_a_zip_need_their_encoding(tmp_path, encoding, name):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("QQQQ/1.jpg", "")
        archive.writestr("bee/1.jpg", "")
    path.write_bytes(path.read_bytes().replace(b"QQQQ", name.encode(encoding)))
    with pytest.raises(InputError, match=r"not UTF-8.*data\.encoding"):
        listed(path)
    assert set(labels(listed(path, encoding=encoding)).values()) == {name, "bee"}


@pytest.mark.parametrize("other", ["holdout/0.jpg", "week 9/0.jpg"])
def test_train_stays_a_split_beside_a_folder_that_is_plainly_no_class(tmp_path, read, other):
    paths = sorted_into(tmp_path, "train/")
    touch(tmp_path, *(other.replace("0", str(number)) for number in range(4)))
    assert labels(read()) == paths


def test_class_that_is_taken_for_unlabelled_images_is_named_when_too_few_remain(tmp_path, read):
    touch(tmp_path, "sorted/0.jpg", "unsorted/0.jpg")
    with pytest.raises(InputError, match=r"one class, sorted, .*no label: it is in unsorted"):
        read()


def test_parts_of_a_google_drive_download_are_joined(tmp_path, read):
    paths = sorted_into(tmp_path, "pets-20260101T101010Z-001/pets/", "pets-20260101T101010Z-1-002/pets/")
    assert labels(read()) == paths


@pytest.mark.parametrize(
    "places", [("Original/", "Augmented/"), ("May/pets/", "June/pets/"), ("north/", "south/"), ("part_1/", "part_2/")]
)
@pytest.mark.parametrize("more", [[], ["wasp"]])
def test_folders_that_share_their_folders_are_refused_and_each_level_can_be_chosen(tmp_path, read, places, more):
    sorted_into(tmp_path, *places)
    touch(tmp_path, *(f"{places[1]}{name}/0.jpg" for name in more))
    found = [set(labels(read(label_pattern=pattern)).values()) for pattern in patterns_offered(read)]
    assert found == [{place.partition("/")[0] for place in places}, {*CLASSES, *more}]


@pytest.mark.parametrize("places", [("TrainSet/", "TestSet/"), ("traindata/", "testImages/")])
def test_split_folder_may_be_spelled_as_one_word(tmp_path, read, places):
    sorted_into(tmp_path, *places)
    assert {row[1:] for row in rows(read())} == {(name, split) for name in CLASSES for split in ("train", "test")}


def test_advice_on_parts_inside_a_split_keeps_the_split(tmp_path, read):
    sorted_into(tmp_path, "train/part_1/", "train/part_2/", "test/part_1/", "test/part_2/")
    pattern = patterns_offered(read)[0]
    found = {row[1:] for row in rows(read(label_pattern=pattern))}
    assert found == {(name, split) for name in ("part_1", "part_2") for split in ("train", "test")}


@pytest.mark.parametrize(
    "splits",
    [
        {"train": "train", "dev": "val"},
        {"train": "train", "eval": "test"},
        {"train": "train", "eval": "val", "test": "test"},
    ],
)
def test_dev_is_validation_and_eval_is_the_split_that_is_missing(tmp_path, read, splits):
    sorted_into(tmp_path, *(f"{name}/" for name in splits))
    assert {(path.partition("/")[0], split) for path, _, split in rows(read())} == set(splits.items())
