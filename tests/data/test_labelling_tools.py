"""Exports in which the labels are not where they first seem to be."""

import json

import pytest
from audits import labels, listed, rows, touch, write

from sightmill.core import InputError, tables
from sightmill.data.sources import label_cells

EXPECTED = {f"{number}.jpg": ("ant", "bee")[number % 2] for number in range(10, 16)}


def by_name(listing):
    return {path.rpartition("/")[2]: label for path, label in labels(listing).items()}


@pytest.mark.parametrize("imported", ["label", "category", "class"])
@pytest.mark.parametrize("form", ["json", "json-min", "csv"])
def test_label_studios_answer_outranks_a_column_that_came_with_the_tasks(tmp_path, read, imported, form):
    tasks = [
        ({"image": f"/storage-data/uploaded/?filepath=upload/3/0a1b2c3d-{path}", imported: "ant"}, label)
        for path, label in EXPECTED.items()
    ]
    least = [data | {"choice": label, "annotator": 1, "annotation_id": 1} for data, label in tasks]
    full = [
        {"data": data, "annotations": [{"result": [{"from_name": "choice", "value": {"choices": [label]}}]}]}
        for data, label in tasks
    ]
    touch(tmp_path, *EXPECTED)
    if form == "csv":
        tables.write_csv(tmp_path / "project.csv", list(least[0]), (row.values() for row in least))
    else:
        write(tmp_path, "project.json", json.dumps(full if form == "json" else least))
    assert labels(read()) == EXPECTED


@pytest.mark.parametrize("subsets", [("Train", "Test"), ("morning 1", "morning 2"), ("default", "night")])
def test_cvats_subsets_with_the_same_file_names_are_no_classes(tmp_path, read, subsets):
    images = [(subset, path, label) for subset in subsets for path, label in EXPECTED.items()]
    touch(tmp_path, *(f"images/{subset}/{path}" for subset, path, _ in images))
    tags = (f'<image name="{path}" subset="{subset}"><tag label="{label}"/></image>' for subset, path, label in images)
    write(tmp_path, "annotations.xml", "<annotations>", *tags, "</annotations>")
    data = {"split_names": dict.fromkeys(subsets, "none")} if "night" in subsets else {}
    assert labels(read(**data)) == {f"images/{subset}/{path}": label for subset, path, label in images}


def split_of(path):
    return "val" if path < "12" else "train"


@pytest.mark.parametrize("template", ["{kind}/{split}/{stem}", "{split}/{kind}/{stem}"])
@pytest.mark.parametrize("names", ["names: [ant, bee]", "names:\n  0: ant\n  1: bee"])
def test_yolos_boxes_give_their_classes(tmp_path, read, template, names):
    for path, label in EXPECTED.items():
        touch(tmp_path, template.format(kind="images", split=split_of(path), stem=path))
        box = f"{int(label == 'bee')} 0.5 0.5 0.2 0.2"
        write(tmp_path, template.format(kind="labels", split=split_of(path), stem=f"{path[:2]}.txt"), box, box)
    write(tmp_path, "data.yaml", "train: images/train", names)
    assert by_name(listing := read()) == EXPECTED
    assert [row[2] for row in rows(listing)] == ["train"] * 4 + ["val"] * 2


def test_cocos_boxes_give_their_classes(tmp_path, read):
    for split in ("train", "val"):
        own = {path: label for path, label in EXPECTED.items() if split_of(path) == split}
        touch(tmp_path, *(f"{split}2017/{path}" for path in own))
        document = {
            "images": [{"id": path, "file_name": path} for path in own],
            "categories": [{"id": 7, "name": "ant"}, {"id": 9, "name": "bee"}],
            "annotations": [{"image_id": path, "category_id": 7 + 2 * (label == "bee")} for path, label in own.items()],
        }
        write(tmp_path, f"annotations/instances_{split}2017.json", json.dumps(document))
    assert rows(read()) == sorted((f"{split_of(p)}2017/{p}", label, split_of(p)) for p, label in EXPECTED.items())


def test_vocs_boxes_give_their_classes_and_its_lists_the_splits(tmp_path, read):
    expected = {path: (label,) for path, label in EXPECTED.items()} | {"15.jpg": ("ant", "bee")}
    for path, names in expected.items():
        boxes = "".join(f"<object><name>{name}</name></object>" for name in names)
        write(touch(tmp_path, f"JPEGImages/{path}"), f"Annotations/{path[:2]}.xml", f"<annotation>{boxes}</annotation>")
    for split in ("train", "val", "trainval"):
        write(tmp_path, f"ImageSets/Main/{split}.txt", *(path[:2] for path in EXPECTED if split_of(path) in split))
    assert rows(read()) == [(f"JPEGImages/{path}", names, split_of(path)) for path, names in expected.items()]


def test_oxford_pets_lists_are_refused_with_their_columns_and_then_read(tmp_path, read):
    breeds = {"Abyssinian": "1 1 1", "Bengal": "2 1 2", "beagle": "3 2 1"}
    lines = {f"{breed}_{number}": ids for breed, ids in breeds.items() for number in range(1, 7)}
    touch(tmp_path, *(f"images/{stem}.jpg" for stem in lines))
    write(tmp_path, "annotations/list.txt", "#Image CLASS-ID SPECIES BREED ID", *map(" ".join, lines.items()))
    for name, numbers in (("trainval", "1234"), ("test", "56")):
        write(tmp_path, f"annotations/{name}.txt", *(f"{s} {ids}" for s, ids in lines.items() if s[-1] in numbers))
    with pytest.raises(InputError, match=r"list\.txt has no header, and several values.*label_column=2"):
        read()
    expected = [(f"images/{s}.jpg", ids[0], "test" if s[-1] in "56" else "train") for s, ids in lines.items()]
    assert rows(read(label_column="2")) == sorted(expected)


@pytest.mark.parametrize("name", ["labels.json", "labels.jsonl"])
@pytest.mark.parametrize("as_lines", [False, True])
def test_json_is_read_as_an_array_or_as_lines_whatever_the_file_is_called(tmp_path, name, as_lines):
    records = [{"file": path, "label": label} for path, label in EXPECTED.items()]
    lines = map(json.dumps, records) if as_lines else [json.dumps(records, indent=1)]
    assert labels(listed(write(touch(tmp_path, *EXPECTED), name, *lines))) == EXPECTED


def test_names_that_would_be_read_as_something_else_can_be_written_as_cells(tmp_path):
    names = ["[]", '["x","y"]', "unlabelled", "a", "b", "a;b", "a b", "=1+1"]
    cells = [label_cells.as_cell(name, names) for name in names]
    cells = [cell if isinstance(cell, str) else json.dumps(cell) for cell in cells]
    paths = [f"{number}.jpg" for number in range(len(names))]
    tables.write_csv(touch(tmp_path, *paths) / "labels.csv", ("path", "label"), zip(paths, cells, strict=True))
    assert list(labels(listed(tmp_path / "labels.csv")).values()) == names
