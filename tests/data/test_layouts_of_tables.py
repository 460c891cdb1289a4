"""Tables as downloads and labelling tools have them."""

import json

import pytest
from audits import labels, listed, rows, said, touch, write

from sightmill.core import InputError
from sightmill.data.sources import manifest

TWO = {"images/a 1.jpg": "ant", "images/b.jpg": "bee"}


def task(image, *answers, **extra):
    results = [[{"type": "choices", "from_name": "kind", "value": {"choices": names}}] for names in answers]
    return {"data": {"image": image}, "annotations": [{"result": result, **extra} for result in results]}


@pytest.mark.parametrize(
    "lines",
    [
        ("images/a 1.jpg ant", "images/b.jpg bee"),
        ("images/a 1.jpg\tant", "", "images/b.jpg\tbee"),
        ("images/a 1.jpg,ant,", "images/b.jpg,bee,"),
        ("ant;images/a 1.jpg", "bee;images/b.jpg"),
        ("# made in May", '"images/a 1.jpg" ant', "images/b.jpg   bee"),
        ("Labels, May", "a 1.jpg ant 0 0 9 9", "b.jpg bee 0 0 9 9"),
        ("Bild;Art", "a 1.jpg;ant", "b.jpg;bee"),
        ("path label", "a 1.jpg ant", "b.jpg bee"),
    ],
)
def test_list_without_a_usual_header_is_read(tmp_path, read, lines):
    write(touch(tmp_path, *TWO), "list.txt", *lines)
    assert labels(read()) == TWO


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (("a 1.jpg,1,0", "b.jpg,0,1"), "no header.*label_column=2.*label_column=3"),
        (("a 1.jpg 1 0", "b.jpg 0 1"), "no header.*label_column=2.*label_column=3"),
        (("a 1.jpg,ant", "b.jpg,ant,bee"), "data.multi_label"),
        (("a 1.jpg ant", "b.jpg bee", "total 2"), "line 3"),
        (("a 1.jpg", "b.jpg"), "no column of labels"),
    ],
)
def test_list_with_no_single_reading_is_refused(tmp_path, read, lines, cause):
    write(touch(tmp_path, *TWO), "list.txt", *lines)
    with pytest.raises(InputError, match=cause):
        read()


@pytest.mark.parametrize("place", ["", "annotations/"])
def test_lists_named_after_splits_find_namesakes_in_their_own_folders(tmp_path, read, place):
    for split in ("train", "val"):
        write(touch(tmp_path, f"{split}/1.jpg", f"{split}/2.jpg"), f"{place}{split}.txt", "1.jpg 0", "2.jpg 1")
    write(tmp_path, f"{place}trainval.txt", "train/1.jpg 0", "val/2.jpg 1")
    listing = read()
    assert rows(listing) == [(f"{s}/{n + 1}.jpg", str(n), s) for s in ("train", "val") for n in range(2)]
    assert "trainval.txt" in said(listing)


@pytest.mark.parametrize(("folders", "data"), [(("day 1", "day 2"), {}), (("north", "south"), {"images": "./"})])
def test_list_of_labels_outranks_numbered_folders_and_others_on_request(tmp_path, read, folders, data):
    paths = {f"{folder}/{n}.jpg": str(n) for folder in folders for n in range(2)}
    write(touch(tmp_path, *paths), "train.txt", *(f"{path} {label}" for path, label in paths.items()))
    assert labels(read(**data)) == paths
    if data:
        with pytest.raises(InputError, match=r"data\.images=\./.*label_pattern.*split_names"):
            read()


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("train.txt", ("ant/1.jpg 0", "bee/1.jpg 1")),
        ("sizes.txt", ("ant/1.jpg 100", "bee/1.jpg 100")),
        ("metadata.jsonl", ('{"file_name": "ant/1.jpg", "text": "An ant"}',)),
        ("coco.json", ('{"images": [{"file_name": "ant/1.jpg"}]}',)),
        ("metadata.csv", ("path,dark,blurred", "ant/1.jpg,1,1", "bee/1.jpg,1,0")),
        ("folds.csv", ("path,fold", "ant/1.jpg,0", "bee/1.jpg,1")),
        ("prices.xlsx", ("PK",)),
    ],
)
def test_class_folders_are_kept_beside_a_table_that_gives_no_other_labels(tmp_path, read, name, lines):
    write(touch(tmp_path, "ant/1.jpg", "bee/1.jpg", "README.txt"), name, *lines)
    assert labels(read()) == {"ant/1.jpg": "ant", "bee/1.jpg": "bee"}


def test_spreadsheet_that_may_hold_the_labels_is_refused_until_it_is_ignored(tmp_path, read):
    write(touch(tmp_path, "ant/1.jpg", "bee/1.jpg"), "labels.xlsx", "PK")
    with pytest.raises(InputError, match=r"save it as CSV.*data\.ignore"):
        read()
    assert len(read(ignore=["labels.xlsx"]).files) == 2


def test_parts_stay_classes_beside_a_table_that_names_no_images(tmp_path):
    write(touch(tmp_path, "part_1/1.jpg", "part_2/1.jpg"), "prices.csv", "part,price", "part_1,3")
    assert list(labels(listed(tmp_path)).values()) == ["part_1", "part_2"]


def test_lists_beside_class_folders_give_their_splits(tmp_path, read):
    write(touch(tmp_path, "ant/1.jpg", "bee/1.jpg", "bee/2.jpg"), "train.txt", "ant/1.jpg 0", "bee/1.jpg 1")
    write(tmp_path, "test.txt", "bee/2.jpg 1")
    assert [row[1:] for row in rows(read())] == [("ant", "train"), ("bee", "train"), ("bee", "test")]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("val/val_annotations.txt", ("1.jpg\tant\t0\t0\t9\t9", "2.jpg\tbee\t0\t0\t9\t9")),
        ("val_labels.csv", ("image,label", "val/images/1.jpg,ant", "val/images/2.jpg,bee")),
    ],
)
def test_class_folders_to_train_on_are_joined_by_a_table_for_validation(tmp_path, read, name, lines):
    touch(tmp_path, "train/ant/images/a.jpg", "train/bee/images/b.jpg", "val/images/1.jpg", "val/images/2.jpg")
    write(touch(tmp_path, "test/images/3.jpg"), name, *lines)
    listing = read()
    assert [row[1:] for row in rows(listing)] == [(label, s) for s in ("train", "val") for label in ("ant", "bee")]
    assert list(listing.to_label) == ["test/images/3.jpg"]
    write(tmp_path, name, *(line.replace("ant", "x").replace("bee", "y") for line in (*lines, lines[-1])))
    with pytest.raises(InputError, match="none of the class folders"):
        read()


@pytest.mark.parametrize("at_top", [False, True])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_hugging_faces_metadata_takes_its_splits_from_the_folders(tmp_path, read, at_top, suffix):
    expected = [(f"{split}/{label}.jpg", label, split) for split in ("test", "train") for label in "01"]
    for folder in [""] if at_top else ["train/", "test/"]:
        found = [(path.removeprefix(folder), int(label)) for path, label, _ in expected if path.startswith(folder)]
        as_csv = ["file_name,label", *(f"{path},{label}" for path, label in found)]
        as_json = [json.dumps({"file_name": path, "label": label}) for path, label in found]
        write(tmp_path, f"{folder}metadata.{suffix}", *(as_csv if suffix == "csv" else as_json))
    touch(tmp_path, *(row[0] for row in expected))
    assert rows(read()) == expected


def test_whole_numbers_that_pandas_wrote_with_a_point_are_the_same_classes(tmp_path):
    lines = (json.dumps({"file": f"{n}.jpg", "label": label}) for n, label in enumerate([0, 1, 1.0, float("nan")]))
    path = write(touch(tmp_path, *(f"{n}.jpg" for n in range(4))), "labels.jsonl", *lines)
    assert labels(listed(path)) == {"0.jpg": "0", "1.jpg": "1", "2.jpg": "1"}


def test_damaged_table_of_one_split_stops_the_reading(tmp_path, read):
    touch(tmp_path, "train/1.jpg", "train/2.jpg", "test/1.jpg")
    write(tmp_path, "train/metadata.csv", "file_name,label", "1.jpg,ant", "2.jpg,bee")
    write(tmp_path, "test/metadata.jsonl", '{"file_name": "1.jpg", "label": "ant"}', '{"file_na')
    with pytest.raises(InputError, match=r"metadata\.jsonl.*line 2"):
        read()


@pytest.mark.parametrize("folders", [("images_part_1", "images_part_2"), ("batch1", "batch2")])
def test_label_column_of_another_name_is_asked_for(tmp_path, read, folders):
    paths = {f"{folder}/{folder}{label}.jpg": label for folder in folders for label in ("ant", "bee")}
    lines = (f"{path.partition('/')[2][:-4]},{label},{n // 2}x" for n, (path, label) in enumerate(paths.items()))
    write(touch(tmp_path, *paths), "info.csv", "image_id,dx,site", *lines)
    write(tmp_path, "a_submission.csv", "image_id,dx")
    with pytest.raises(InputError, match=r"dx \(ant, bee\), add -S data\.label_column=dx"):
        read()
    assert labels(read(label_column="dx")) == paths


@pytest.mark.parametrize("multi_label", ["auto", True])
@pytest.mark.parametrize(
    "test_list",
    [("id", "3", "4"), ("id,label", "3,", "4,"), ("id,width", "3,64", "4,32"), ("id,label", "3,-1", "4,-1")],
)
def test_competitions_test_list_and_sample_submission_label_nothing(tmp_path, read, test_list, multi_label):
    touch(tmp_path, "train/1.jpg", "train/2.jpg", "test/3.jpg", "test/4.jpg")
    write(tmp_path, "train.csv", "id,label", "1,ant", "2,bee")
    write(tmp_path, "test.csv", *test_list)
    write(tmp_path, "sample_submission.csv", "id,label", "3,ant", "4,ant")
    listing = read(multi_label=multi_label)
    assert list(labels(listing)) == ["train/1.jpg", "train/2.jpg"]
    assert list(listing.to_label) == ["test/3.jpg", "test/4.jpg"]
    assert "sample_submission.csv" in said(listing)


def test_images_that_a_manifest_does_not_list_are_counted(tmp_path):
    touch(tmp_path, *TWO, "images/c.jpg", "other/d.jpg")
    path = write(tmp_path, "labels.csv", "path,label", *map(",".join, TWO.items()))
    assert "2 more have no label" in said(listed(tmp_path))
    assert list(listed(path).to_label) == ["images/c.jpg"]


@pytest.mark.parametrize(
    "start",
    [
        "C:\\Users\\Zoë\\images\\",
        "\\\\nas\\share\\IMAGES\\",
        "/content/drive/MyDrive/project/images/",
        "/kaggle/input/insects/",
        "../input/insects/images/",
        "gs://bucket/images/",
    ],
)
def test_paths_from_another_machine_match_by_their_ending(tmp_path, read, start):
    write(touch(tmp_path, *TWO), "labels.csv", "path,label", f"{start}a 1.jpg,ant", f"{start}b.jpg,bee")
    assert labels(read()) == TWO


def test_longest_ending_wins_and_a_namesake_never_stands_in(tmp_path, read):
    touch(tmp_path, "x/1.jpg", "y/1.jpg", "spare/2.jpg")
    write(tmp_path, "labels.csv", "path,label", "D:/d/x/1.jpg,ant", "D:/d/y/1.jpg,bee", "D:/d/y/2.jpg,bee")
    listing = read()
    assert labels(listing) == {"x/1.jpg": "ant", "y/1.jpg": "bee"}
    assert [file.path for file in listing.skipped] == ["D:/d/y/2.jpg"]


@pytest.mark.parametrize(
    ("files", "paths", "cause"),
    [
        (("x/1.jpg", "y/1.jpg", "x/2.jpg"), ("D:/d/1.jpg", "D:/d/2.jpg"), "could be x/1.jpg or y/1.jpg"),
        (("images/1.jpg",), ("D:/may/1.jpg", "D:/june/1.jpg"), "both .* could be images/1.jpg"),
        (("test/1.jpg", "test/2.jpg"), ("/input/train/1.jpg", "/input/train/2.jpg"), "None of the files"),
    ],
)
def test_ambiguous_ending_is_refused(tmp_path, read, files, paths, cause):
    write(touch(tmp_path, *files), "labels.csv", "path,label", f"{paths[0]},ant", f"{paths[1]},bee")
    with pytest.raises(InputError, match=cause):
        read()


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1252", "guêpe"), ("gbk", "蜜蜂"), ("shift_jis", "蜂"), ("utf-16", "é")]
)
def test_table_in_another_encoding_needs_it_named(tmp_path, read, encoding, name):
    write(touch(tmp_path, *TWO), "labels.csv", "image;label", "a 1.jpg;ant", f"b.jpg;{name}", encoding=encoding)
    with pytest.raises(InputError, match=r"data\.encoding"):
        read()
    assert labels(read(encoding=encoding)) == TWO | {"images/b.jpg": name}


@pytest.mark.parametrize("header", ["filename, ant, target, Unlabeled", "filename,ant,target,Unlabeled"])
def test_roboflows_columns_in_each_split_give_one_label_an_image(tmp_path, read, header):
    for split in ("train", "valid"):
        touch(tmp_path, *(f"{split}/{n}.jpg" for n in range(3)), "README.roboflow.txt")
        write(tmp_path, f"{split}/_classes.csv", header, "0.jpg, 1, 0, 0", "1.jpg, 0, 1, 0", "2.jpg, 0, 0, 1")
    listing = read()
    assert [row[1:] for row in rows(listing)] == [(label, s) for s in ("train", "val") for label in ("ant", "target")]
    assert list(listing.to_label) == ["train/2.jpg", "valid/2.jpg"]
    assert listing.warnings == []


@pytest.mark.parametrize("form", ["json", "json-min", "csv"])
@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0a1b2c3d-{upload}",
        "/data/local-files/?d=work/images/{quoted}",
        "https://bucket.example/images/{quoted}?Signature=a%2Fb",
    ],
)
def test_label_studios_exports_are_read(tmp_path, read, form, address):
    answers = {"a 1.jpg": "ant", "b.jpg": "bee", "c.jpg": ""}
    answers = {address.format(upload=n.replace(" ", "_"), quoted=n.replace(" ", "%20")): a for n, a in answers.items()}
    touch(tmp_path, *TWO, "images/c.jpg")
    if form == "csv":
        lines = (f"{n},1,{label},{n},{image},2.5" for n, (image, label) in enumerate(answers.items()))
        write(tmp_path, "project-3.csv", "annotation_id,annotator,kind,id,image,lead_time", *lines)
    else:
        full = [task(image, [label or "ant"], was_cancelled=not label) for image, label in answers.items()]
        least = [
            {"image": image, "id": 1, "annotator": 1, "annotation_id": 1} | ({"kind": label} if label else {})
            for image, label in answers.items()
        ]
        write(tmp_path, "project-3.json", json.dumps(full if form == "json" else least))
    listing = read()
    assert labels(listing) == TWO
    assert list(listing.to_label) == ["images/c.jpg"]
    assert "Label Studio" in listing.description()


def test_annotators_who_disagree_are_never_joined_or_chosen_between(tmp_path):
    tasks = [task("a 1.jpg", ["ant"], ["ant"]), task("b.jpg", ["bee"], ["ant"]), task("c.jpg", ["ant"], ["bee"])]
    tasks[2]["annotations"][1]["ground_truth"] = True
    write(touch(tmp_path, *TWO, "images/c.jpg"), "export.json", json.dumps(tasks))
    assert [row[1] for row in rows(listed(tmp_path))] == ["ant", "bee"]
    listing = listed(tmp_path, multi_label=True)
    assert labels(listing) == {"images/a 1.jpg": ("ant",), "images/c.jpg": ("bee",)}
    assert "annotators disagree" in listing.unlabelled[0].reason


def test_label_studio_project_with_two_questions_asks_which(tmp_path):
    tasks = [task("a 1.jpg", ["ant"]), task("b.jpg", ["bee"])]
    for found in tasks:
        found["annotations"][0]["result"].append(
            {"type": "choices", "from_name": "focus", "value": {"choices": ["ok"]}}
        )
    write(touch(tmp_path, *TWO), "export.json", json.dumps(tasks))
    with pytest.raises(InputError, match=r"data\.label_column"):
        listed(tmp_path)
    assert labels(listed(tmp_path, label_column="kind")) == TWO


def test_cvats_tags_and_subsets_are_read(tmp_path, read):
    images = [("1.jpg", "Train", "ant"), ("2.jpg", "Train", "bee"), ("1.jpg", "Test", "bee"), ("3.jpg", "Train", "")]
    touch(tmp_path, *(f"images/{subset}/{name}" for name, subset, _ in images))
    elements = (
        f'<image name="{name}" subset="{subset}">' + f'<tag label="{tag}"/>' * bool(tag) + "</image>"
        for name, subset, tag in images
    )
    write(
        tmp_path,
        "annotations.xml",
        '<?xml version="1.0" encoding="utf-8"?>',
        "<annotations>",
        *elements,
        "</annotations>",
    )
    listing = read()
    assert rows(listing) == sorted((f"images/{s}/{name}", tag, s.lower()) for name, s, tag in images if tag)
    assert list(listing.to_label) == ["images/Train/3.jpg"]


def test_cvats_list_takes_its_names_from_synsets(tmp_path, read):
    write(touch(tmp_path, *TWO, "images/c.jpg"), "default.txt", '"a 1".jpg 1', "b.jpg 0", "c.jpg ")
    write(tmp_path, "synsets.txt", "bee", "ant")
    assert labels(read()) == TWO
    write(tmp_path, "synsets.txt", "bee")
    with pytest.raises(InputError, match=r"line 1: '1' is not the number of a line of synsets\.txt"):
        read()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "ha">]><annotations>&e;</annotations>', "DOCTYPE"),
        ("a.xml", '<annotations><image name="b.jpg">', "cannot be read as XML"),
        ("a.xml", '<annotations><image name="b.jpg"><box label="bee"/></image></annotations>', "no image with a tag"),
        ("a.json", '["b.jpg",' + "[" * 100_000, "nested too deeply"),
        ("a.json", '[{"data": {"image": "b.jpg"}, "annotations": [7]}]', "not in the form of Label Studio's tasks"),
        ("a.json", '[{"data": {"image": "b.jpg"}}]', "no annotation with a choice"),
        ("a.json", '["b.jpg"' + " " * (1 << 21) + "]", "larger than the limit"),
        ("a.txt", "../../../x/gone.jpg 1", "None of the files"),
    ],
    ids=lambda value: value[:30],
)
def test_hostile_or_useless_table_gets_one_clear_error(tmp_path, read, monkeypatch, name, text, cause):
    monkeypatch.setattr(manifest, "MOST_BYTES", 1 << 20)
    write(touch(tmp_path, *TWO), name, text)
    with pytest.raises(InputError, match=cause):
        read()


@pytest.mark.parametrize(
    ("column", "cells", "second"),
    [
        ("phase", ("train", "test"), "test"),
        ("Usage", ("Training", "PublicTest"), "test"),
        ("is_valid", ("False", "True"), "val"),
    ],
)
def test_column_of_splits_with_a_name_of_its_own_is_used(tmp_path, read, column, cells, second):
    touch(tmp_path, "a.jpg", "b.jpg", "c.jpg")
    write(
        tmp_path,
        "t.csv",
        f"path,label,{column}",
        *map(",".join, zip(("a.jpg,ant", "b.jpg,bee", "c.jpg,bee"), (cells[0], *cells), strict=True)),
    )
    assert [row[2] for row in rows(read(split_column=None))] == [None] * 3
    assert [row[2] for row in rows(read())] == ["train", "train", second]


def test_second_column_of_labels_is_asked_about_and_can_be_used(tmp_path, read):
    write(touch(tmp_path, *TWO), "t.csv", "file,label,label2", "a 1.jpg,ant,bee", "b.jpg,bee,")
    with pytest.raises(InputError, match=r"data\.label_column=label,label2"):
        read()
    assert [row[1] for row in rows(read(label_column="label,label2"))] == [("ant", "bee"), ("bee",)]


@pytest.mark.parametrize(
    ("cells", "last"), [(("1,1", "0,0", ","), None), (("x,x", ",", ","), ()), (("1,1", "-1,-1", "1,-1"), ("ant",))]
)
def test_blank_row_is_unfinished_where_others_have_zeros_and_minus_one_is_no(tmp_path, read, cells, last):
    touch(tmp_path, "0.jpg", "1.jpg", "2.jpg")
    write(tmp_path, "t.csv", "file,ant,bee", *(f"{number}.jpg,{row}" for number, row in enumerate(cells)))
    found = labels(read())
    assert [found.get(f"{number}.jpg") for number in range(3)] == [("ant", "bee"), (), last]


def test_competition_whose_ids_have_a_name_of_their_own_is_read(tmp_path, read):
    touch(tmp_path, "train_images/0.jpg", "train_images/1.jpg", "test_images/2.jpg")
    write(tmp_path, "train.csv", "id_code,grade", "0,ant", "1,bee")
    write(tmp_path, "test.csv", "id_code", "2")
    write(tmp_path, "sample_submission.csv", "id_code,grade", "2,ant")
    assert labels(read()) == {"train_images/0.jpg": "ant", "train_images/1.jpg": "bee"}
