import os

import pytest
from audits import listed, rows, touch

from sightmill.core import InputError


def test_class_is_the_top_folder_whatever_is_below_it(tmp_path):
    touch(tmp_path, "cat/a.png", "cat/2024/may/b.png", "犬 dög/c", "README.txt")
    listing = listed(tmp_path)
    assert rows(listing) == [
        ("cat/2024/may/b.png", "cat", None),
        ("cat/a.png", "cat", None),
        ("犬 dög/c", "犬 dög", None),
    ]
    assert [(file.path, file.reason) for file in listing.unlabelled] == [("README.txt", "not an image")]


@pytest.mark.parametrize(
    "names",
    [
        ("train", "val", "test"),
        ("Train", "VALID", "Test"),
        ("Training", "Validation", "Testing"),
        ("seg_train", "seg_val", "seg_test"),
    ],
)
@pytest.mark.parametrize("wrapper", ["", "my data/"])
def test_split_folders_are_recognised(tmp_path, names, wrapper):
    touch(tmp_path, *(f"{wrapper}{name}/{label}/1.png" for name in names for label in "ab"))
    splits = zip(names, ("train", "val", "test"), strict=True)
    assert rows(listed(tmp_path)) == sorted((f"{name}/{c}/1.png", c, split) for name, split in splits for c in "ab")


def test_classes_may_be_named_like_splits(tmp_path):
    touch(tmp_path, "car/1.png", "train/1.png", "train/2.png", "train/steam/3.png", "test tube/1.png")
    assert {(label, split) for _, label, split in rows(listed(tmp_path))} == {
        ("car", None),
        ("train", None),
        ("test tube", None),
    }


@pytest.mark.parametrize("names", [("train", "test"), ("train_images", "test_images")])
def test_split_folders_without_classes_are_not_taken_for_classes(tmp_path, names):
    touch(tmp_path, *(f"{name}/cat.1.png" for name in names))
    with pytest.raises(InputError, match="no images in class folders"):
        listed(tmp_path)


def test_one_class_is_refused_where_the_file_names_may_hold_the_labels(tmp_path):
    with pytest.raises(InputError, match=r"one class, pets.*data.label_pattern.*data.good_label=pets"):
        listed(touch(tmp_path, *(f"pets/{name}.{number}.png" for name in ("cat", "dog") for number in range(3))))


def test_system_clutter_is_ignored(tmp_path):
    clutter = ("a/.DS_Store", "a/Thumbs.db", "__MACOSX/a/1.png", "a/.ipynb_checkpoints/1.png", "a/._1.png")
    listing = listed(touch(tmp_path, "a/1.png", "b/1.png", *clutter))
    assert [file.path for file in listing.files] == ["a/1.png", "b/1.png"]
    assert listing.skipped == listing.unlabelled == []


def test_links_are_followed_but_not_their_loops(tmp_path):
    touch(tmp_path, "elsewhere/1.png", "data/a/1.png")
    (tmp_path / "data/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/a/loop").symlink_to(tmp_path / "data")
    assert rows(listed(tmp_path / "data")) == [("a/1.png", "a", None), ("b/1.png", "b", None)]


def test_an_accent_makes_one_class_however_it_is_stored(tmp_path):
    touch(tmp_path, "train/caf\u00e9/1.png", "train/tea/1.png", "test/cafe\u0301/1.png")
    assert {file.label for file in listed(tmp_path).files} == {"caf\u00e9", "tea"}


def test_a_name_that_is_not_utf8_is_listed_as_text(tmp_path):
    touch(tmp_path, "a/1.png", "b/1.png")
    (tmp_path / "a" / os.fsdecode(b"\xe9.png")).write_bytes(b"x")
    assert "a/\\xe9.png" in [file.path for file in listed(tmp_path).files]


def test_group_pattern_reads_the_name_or_the_path(tmp_path):
    touch(tmp_path, "a/x/p1_left.png", "a/x/p1_right.png", "b/y/other.png")
    listing = listed(tmp_path, group_pattern="^(.+?)_")
    assert [file.group for file in listing.files] == ["p1", "p1", None]
    assert "b/y/other.png" in listing.warnings[0]
    assert [file.group for file in listed(tmp_path, group_pattern="/(.+)/").files] == ["x", "x", "y"]
    with pytest.raises(InputError, match="matches no file name"):
        listed(tmp_path, group_pattern="^patient")
    with pytest.raises(InputError, match="must be a regular expression"):
        listed(tmp_path, group_pattern="(")
