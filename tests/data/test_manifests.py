import shutil

import audits
import pytest
from audits import listed, rows, touch
from support import write_classes

from sightmill.api import audit
from sightmill.artifacts import as_given, in_snapshot
from sightmill.core import InputError

CLEAN = "path,label,split\nimg/1.png,007,train\nimg/2.png,NA,train\nimg/3.png,None,test\n"
ROWS = [("img/1.png", "007", "train"), ("img/2.png", "NA", "train"), ("img/3.png", "None", "test")]


@pytest.fixture
def manifest(tmp_path):
    touch(tmp_path, "img/1.png", "img/2.png", "img/3.png")

    def write(text, name="labels.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("path,label,split", "File Name,CLASS,Set"),
        CLEAN.replace("train", "Training"),
        CLEAN.replace("img/", ".\\IMG\\"),
        CLEAN.replace(".png", ""),
        CLEAN.replace(".png", "").replace("img/", ""),
        "My labels, May\n\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN + CLEAN,
    ],
)
def test_manifest_as_people_save_it_gives_the_same_rows(manifest, text):
    listing = listed(manifest(text))
    assert rows(listing) == ROWS
    assert listing.skipped == []
    assert listing.unlabelled == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("path,label\n", "no row with a label"),
        ("one,a\ntwo,b\n", "no path column"),
        ("path,kind,size\nimg/1.png,a,1\n", "no label column.*data.label_column"),
        ("path,label,label\nimg/1.png,a,b\n", "two columns called 'label'"),
        (CLEAN.replace("NA", "red, dry"), "line 3.*quotation marks"),
        (CLEAN.replace("NA", '"NA'), "line 3.*quotation marks"),
        (CLEAN.replace("test", "spare"), "line 4: the split 'spare'"),
        (CLEAN.replace("NA", "N\0A"), "line 3.*control character"),
        (CLEAN.replace("img/2.png", ""), "line 3: there is no path"),
        (CLEAN.replace("img/", "gone/"), "None of the files.*data.images"),
    ],
)
def test_faulty_manifest_is_refused_with_its_cause(manifest, text, cause):
    with pytest.raises(InputError, match=cause):
        listed(manifest(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused(manifest, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        listed(manifest(CLEAN.replace("NA", "café"), encoding=encoding))


def test_columns_can_be_named(manifest):
    path = manifest("scan,label,finding,patient\nimg/1.png,x,a,p1\nimg/2.png,x,b,\n")
    columns = {"path_column": "scan", "label_column": "Finding"}
    listing = listed(path, **columns, group_column="patient")
    assert [(file.label, file.group) for file in listing.files] == [("a", "p1"), ("b", None)]
    with pytest.raises(InputError, match="no column 'person'"):
        listed(path, **columns, group_column="person")


def test_missing_file_and_missing_label_are_named(manifest, tmp_path):
    touch(tmp_path, "backup/img/4.png")
    listing = listed(manifest(CLEAN + "img/4.png,NA,train\nimg/5.png,,train\n"))
    assert rows(listing) == ROWS
    assert [(file.path, file.reason) for file in listing.skipped + listing.unlabelled] == [
        ("img/4.png", "no such file (line 5)"),
        ("img/5.png", "no label on line 6"),
    ]


def test_kaggle_folder_is_read_through_its_manifest(tmp_path):
    touch(tmp_path, "train_images/a1.jpg", "train_images/a2.jpg", "test_images/b1.jpg")
    (tmp_path / "train.csv").write_text("id,breed\na1,pug\na2,collie\n")
    (tmp_path / "sample_submission.csv").write_text("id,breed\nb1,pug\n")
    assert rows(listed(tmp_path)) == [
        ("train_images/a1.jpg", "pug", "train"),
        ("train_images/a2.jpg", "collie", "train"),
    ]
    touch(tmp_path, "test_images/a1.jpg")
    assert rows(listed(tmp_path))[0] == ("train_images/a1.jpg", "pug", "train")
    touch(tmp_path, "train_small/a1.jpg")
    with pytest.raises(InputError, match=r"line 2: 'a1' could be.*data\.images"):
        listed(tmp_path)
    assert rows(listed(tmp_path, images="train_images")) == [("a1.jpg", "pug", "train"), ("a2.jpg", "collie", "train")]


def test_manifests_named_after_splits_give_those_splits(manifest, tmp_path):
    manifest("path,label\nimg/1.png,007\nimg/2.png,NA\n", "train.csv")
    manifest("path\tlabel\nimg/3.png\tNone\n", "test.tsv")
    assert rows(listed(tmp_path)) == ROWS


def test_table_that_contradicts_the_class_folders_is_not_silently_believed(tmp_path):
    touch(tmp_path, "a/1.png", "b/2.png")
    (tmp_path / "predictions.csv").write_text("path,label\na/1.png,b\nb/2.png,a\n")
    with pytest.raises(InputError, match="in the folder a, and is b"):
        listed(tmp_path)
    assert rows(listed(tmp_path / "predictions.csv")) == [("a/1.png", "b", None), ("b/2.png", "a", None)]


def test_paths_outside_the_manifests_folder_stay_inside_the_snapshot(manifest, tmp_path):
    (tmp_path / "lists").mkdir()
    listing = listed(manifest(f"path,label\n../img/1,a\n{tmp_path}/img/2,b\n", "lists/all.csv"))
    assert {file.path for file in listing.files} == {"_../img/1.png", f"_{tmp_path}/img/2.png"}


@pytest.mark.parametrize("path", ["a/1.png", "/a/1.png", "../.a/1.png", "_/1.png", "__/_.a/_1.png", "_a/_.png"])
def test_a_path_in_the_snapshot_leads_back_to_the_one_that_was_given(path):
    assert all(part[:1] not in ("", ".") for part in in_snapshot(path).split("/"))
    assert as_given(in_snapshot(path)) == path


def test_absolute_paths_are_shown_as_given_and_unlisted_images_are_no_fault(tmp_path):
    images = write_classes(tmp_path / "images", 12)
    shutil.copy(images / "red/0.png", images / "blue/0.png")
    (images / "green/0.png").write_bytes(b"")
    lines = [f"{images}/{name}/{number}.png,{name}" for name in ("red", "green", "blue") for number in range(10)]
    manifest = audits.write(tmp_path, "tables/labels.csv", "path,label", *lines)
    found = audit.check(manifest, None, {}, page := tmp_path / "audit.html")
    assert [file.path for file in found.skipped] == [f"{images}/green/0.png"]
    assert found.conflicts[0].paths == [f"{images}/blue/0.png", f"{images}/red/0.png"]
    assert len(found.unlisted) == 6
    assert "the manifest does not list 6 other images" in page.read_text()
    assert f"_{tmp_path}" not in page.read_text() + str(found)
