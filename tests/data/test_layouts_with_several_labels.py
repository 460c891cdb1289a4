import json

import pytest
from audits import labels, listed, rows, touch, write

from sightmill.core import InputError, tables

SEVERAL = [("dent",), ("dent", "scratch"), ("scratch",), ()]


@pytest.fixture
def table(tmp_path):
    def listing(cells, **data):
        names = [f"{number}.jpg" for number in range(len(cells))]
        tables.write_csv(touch(tmp_path, *names) / "labels.csv", ("path", "label"), zip(names, cells, strict=True))
        return listed(tmp_path, **data)

    return listing


def in_order(listing):
    return [file.label for file in listing.files]


@pytest.mark.parametrize("multi_label", ["auto", True])
@pytest.mark.parametrize(
    "cells",
    [
        ('["dent"]', '["scratch", "dent"]', '["scratch"]', "[]"),
        ("['dent']", "['dent', 'scratch', 'dent']", "['scratch']", "[]"),
        ("['dent']", "['dent' 'scratch']", "['scratch']", "[]"),
        ("dent", '{"choices": ["dent", "scratch"]}', "scratch", "[]"),
    ],
)
def test_lists_in_cells_are_several_labels(table, cells, multi_label):
    listing = table(cells, multi_label=multi_label)
    assert in_order(listing) == SEVERAL
    assert listing.joins_copies == (multi_label is True)
    assert "several labels an image" in listing.description()
    with pytest.raises(InputError, match=r"1\.jpg has the labels dent, scratch, and data\.multi_label is false"):
        table(cells, multi_label=False)


@pytest.mark.parametrize("multi_label", ["auto", True])
def test_empty_cell_in_a_column_of_lists_is_no_label(table, multi_label):
    listing = table([*map(json.dumps, SEVERAL), ""], multi_label=multi_label)
    assert in_order(listing) == SEVERAL
    assert list(listing.to_label) == ["4.jpg"]


@pytest.mark.parametrize(("one", "zero"), [("1", "0"), ("1.0", "0.0"), ("TRUE", "FALSE"), ("x", "")])
def test_one_hot_columns_are_several_labels(tmp_path, one, zero):
    marks = [",".join(one if name in label else zero for name in ("scratch", "dent")) for label in SEVERAL]
    touch(tmp_path, *(f"{n}.jpg" for n in range(4)))
    write(tmp_path, "a.csv", "image,scratch,dent,width", *(f"{n}.jpg,{cells},64" for n, cells in enumerate(marks)))
    assert in_order(listed(tmp_path)) == SEVERAL


def test_one_hot_columns_beside_a_possible_label_column_must_be_named(tmp_path):
    touch(tmp_path, "0.jpg", "1.jpg", "2.jpg")
    write(tmp_path, "a.csv", "image,dent,scratch,finish", "0.jpg,1,0,matt", "1.jpg,1,1,matt", "2.jpg,0,1,gloss")
    with pytest.raises(InputError, match=r"finish.*data\.label_column=dent,scratch"):
        listed(tmp_path)
    assert in_order(listed(tmp_path, label_column="dent,scratch")) == SEVERAL[:3]


@pytest.mark.parametrize("cell", ["", "n/a", "-1"])
def test_one_hot_cell_that_is_neither_is_refused_with_its_line(tmp_path, cell):
    touch(tmp_path, *(f"{n}.jpg" for n in range(5)))
    write(tmp_path, "a.csv", "image,dent,scratch", *(f"{n}.jpg,1,0" for n in range(4)), f"4.jpg,{cell},0")
    with pytest.raises(InputError, match="line 6: the column 'dent'"):
        listed(tmp_path)


def test_json_lists_and_label_studios_choices_are_several_labels(tmp_path):
    touch(tmp_path, *(f"{n}.jpg" for n in range(5)))
    lines = (json.dumps({"file_name": f"{n}.jpg", "labels": label}) for n, label in enumerate(SEVERAL))
    assert in_order(listed(write(tmp_path, "metadata.jsonl", *lines))) == SEVERAL
    results = [[{"type": "choices", "value": {"choices": label}}] if label else [] for label in (*SEVERAL, ())]
    tasks = [
        {"data": {"image": f"{n}.jpg"}, "annotations": [{"result": result, "was_cancelled": n == 4}]}
        for n, result in enumerate(results)
    ]
    for multi_label in ("auto", True):
        listing = listed(write(tmp_path, "export.json", json.dumps(tasks)), multi_label=multi_label)
        assert in_order(listing) == SEVERAL
        assert list(listing.to_label) == ["4.jpg"]


def test_lists_of_one_are_one_label_and_empty_ones_are_explained(table):
    cells = ['["dent"]', '["dent"]', '["scratch"]', '["scratch"]', "[]"]
    listing = table(cells)
    assert in_order(listing) == ["dent", "dent", "scratch", "scratch"]
    assert list(listing.to_label) == ["4.jpg"]
    with pytest.raises(InputError, match=r"multi_label=true.*multi_label=false"):
        table([*cells, "[]"])
    assert in_order(table([*cells, "[]"], multi_label=True))[-3:] == [("scratch",), (), ()]
    assert len(table([*cells, "[]"], multi_label=False).files) == 4


@pytest.mark.parametrize(("separator", "shown"), [(";", "';'"), ("|", "'|'"), (", ", "','"), (" ", "spaces")])
def test_text_that_lists_other_labels_is_split_unless_spaces_leave_a_doubt(table, separator, shown):
    cells = [separator.join(label) for label in SEVERAL]
    assert in_order(table(cells, multi_label=False)) == cells[:3]
    if separator == " ":
        with pytest.raises(InputError, match=r"multi_label=true.*multi_label=false"):
            table(cells)
    else:
        assert in_order(table(cells)) == SEVERAL[:3]
    assert in_order(listing := table(cells, multi_label=True)) == SEVERAL
    assert f"split at {shown}" in listing.description()


def test_spaces_split_only_words_that_combine_freely(table):
    names = ["red apple", "green apple", "apple"]
    assert in_order(table(names, multi_label=True)) == [(name,) for name in names]
    assert table(names).warnings == []
    assert in_order(table(["haze primary", "haze primary road", "cloudy"], multi_label=True))[0] == ("haze", "primary")


def test_repeated_rows_are_joined_only_on_request(tmp_path):
    touch(tmp_path, "1.jpg", "2.jpg")
    write(tmp_path, "a.csv", "path,label", "1.jpg,red apple", "1.jpg,red", "2.jpg,apple")
    assert len(rows(listed(tmp_path, multi_label=False))) == 3
    assert labels(listed(tmp_path, multi_label=True)) == {"1.jpg": ("red", "red apple"), "2.jpg": ("apple",)}


def test_class_folders_give_tuples_on_request(tmp_path):
    listing = listed(touch(tmp_path, "dent/1.jpg", "scratch/1.jpg", "unlabelled/2.jpg"), multi_label=True)
    assert in_order(listing) == [("dent",), ("scratch",)]
    assert listing.joins_copies is True


def test_image_with_an_excluded_label_keeps_only_that_and_has_no_say_in_the_task(table):
    listing = table([*map(json.dumps, SEVERAL), '["dent", "blurred"]'], exclude_labels=["blurred"])
    assert in_order(listing) == [*SEVERAL, ("blurred",)]
    assert listing.to_label == {}
    listing = table(['["dent"]', '["scratch"]', '["dent", "blurred"]'], exclude_labels=["blurred"])
    assert in_order(listing) == ["dent", "scratch", "blurred"]


def test_list_of_ones_and_zeros_is_not_taken_for_two_classes(table):
    with pytest.raises(InputError, match=r"line 2: .* marks classes without naming them"):
        table(["[0, 1, 0]", "[1, 0, 0]"])
