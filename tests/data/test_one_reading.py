"""Sources that are easy to misread. Each is read rightly, or refused with a setting that reads it rightly."""

import shutil
import uuid

import fsspec
import pytest
from audits import labels, listed, mask, offered, photo, rows, said, touch, write
from PIL import Image

from sightmill.core import addresses
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import readers

CLASSES = ("apple", "pear", "quince")
# The label, a name and the split of each image.
ITEMS = [
    (label, f"{k}{n:02}", "test" if n % 3 == 0 else "train") for k, label in enumerate(CLASSES, 1) for n in range(6)
]
UNSPLIT = [(label, name, None) for label, name, _ in ITEMS]


def found(listing):
    """As in ITEMS."""
    return sorted((f.label, f.path.rpartition("/")[2].partition(".")[0], f.split) for f in listing.files)


def put(folder, template, make=photo, **names):
    paths = [template.format(label=label, name=name, split=names.get(split, split)) for label, name, split in ITEMS]
    for path in paths:
        make(folder / path)
    return paths


@pytest.mark.parametrize("header", ["id,photo,label", "ID,Bild,Klasse", "image_id,foto,class", "path,picture,label"])
def test_column_of_paths_is_the_one_whose_cells_are_files_and_not_the_row_number(tmp_path, read, header):
    expected = {f"{row + 3}.jpg": CLASSES[row // 6] for row in range(18)}
    lines = (f"{row},{path},{label}" for row, (path, label) in enumerate(expected.items()))
    write(touch(tmp_path, *expected), "labels.csv", header, *lines)
    assert labels(read()) == expected


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        ("{label}/{name}.jpg", "{label}/{name}.png"),
        ("{label}/{name}.png", "{label}/{name}_maske.png"),
        ("{label}/{name}.png", "{label}/seg_{name}.jpg"),
        ("{label}/rgb/{name}.png", "{label}/uitsnede/{name}.png"),
        ("{label}/{name}.png", "{label} GT/{name}.png"),
        ("photos/{label}/{name}.png", "outlines/{label}/{name}.png"),
    ],
)
def test_masks_are_no_examples_and_are_not_offered_for_labelling(tmp_path, read, photos, masks):
    expected = put(tmp_path, photos)
    put(tmp_path, masks, mask)
    listing = read()
    assert found(listing) == UNSPLIT
    assert list(labels(listing)) == [path.removeprefix("photos/") for path in expected]
    assert listing.to_label == {}
    assert "Not used as examples: 18 of the files" in said(listing)


def test_masks_may_be_smaller_than_their_photos(tmp_path, read):
    put(tmp_path, "{label}/images/{name}.png")
    for path in put(tmp_path, "{label}/masks/{name}.png", mask):
        Image.open(tmp_path / path).resize((28, 28), Image.Resampling.NEAREST).save(tmp_path / path)
    assert found(read()) == UNSPLIT


def test_folder_that_repeats_the_classes_beside_it_can_be_named_as_a_split(tmp_path, read):
    put(tmp_path, "{split}/{label}/{name}.jpg", train=".", test="final test set (do not train)")
    assert found(read(**offered(read)[2])) == ITEMS


def test_offered_setting_keeps_what_was_set_and_names_every_file_at_once(tmp_path, read):
    put(touch(tmp_path, "_old/1.jpg", "train_list.mat", "test_list.mat"), "{label}/{name}.jpg")
    [first] = offered(read)
    assert found(read(**offered(lambda: read(**first))[1])) == UNSPLIT


def test_table_with_a_row_for_each_folder_is_not_passed_over(tmp_path, read):
    folders = [f"{part}/case{number}" for part in ("elbow", "hand") for number in range(10, 14)]
    write(
        touch(tmp_path, *(f"{f}/image1.png" for f in folders)),
        "studies.csv",
        *(f"{f}/,{n % 2}" for n, f in enumerate(folders)),
    )
    assert offered(read) == [{"ignore": ["studies.csv"]}]


def test_drawings_in_black_and_white_are_examples(tmp_path, read):
    for number in range(12):
        mask(tmp_path / CLASSES[number % 3] / f"{number // 3}.png", number)
    assert len(read().files) == 12


@pytest.mark.parametrize("template", ["{split}/{label}/{name}.jpg", "{label}/{split}/{name}.jpg"])
@pytest.mark.parametrize(
    ("train", "test"), [("trainval", "test"), ("Entraînement", "TEST"), ("训练集", "测试集"), ("treino", "teste")]
)
def test_splits_are_kept_at_any_level(tmp_path, read, template, train, test):
    put(tmp_path, template, train=train, test=test)
    assert found(read()) == ITEMS


@pytest.mark.parametrize("template", ["{split}/{label}/{name}.jpg", "{label}/{split}/{name}.jpg"])
@pytest.mark.parametrize("test", ["koe", "test"])
def test_splits_with_unknown_names_are_never_classes_or_mixed(tmp_path, read, template, test):
    put(tmp_path, template, train="koulutus", test=test)
    is_plain = test == "test" and template.startswith("{split}")
    data = {} if is_plain else next(settings for settings in offered(read) if "split_names" in settings)
    assert found(read(**data)) == ITEMS


@pytest.mark.parametrize(("table", "header"), [("labels.csv", "image,label"), ("metadata.csv", "file_name,label")])
@pytest.mark.parametrize("test", ["test", "eval"])
def test_table_over_split_folders_keeps_their_splits(tmp_path, read, table, header, test):
    paths = put(tmp_path, "data/{split}/{name}.jpg", test=test)
    write(tmp_path, table, header, *(f"{path},{item[0]}" for path, item in zip(paths, ITEMS, strict=True)))
    assert found(read()) == found(listed(tmp_path / table)) == ITEMS
    assert found(read(split_column=None)) == UNSPLIT


@pytest.mark.parametrize(("column", "train", "test"), [("fold", "trn", "tst"), ("phase", "koulutus", "koe")])
def test_column_that_may_hold_the_splits_is_asked_about(tmp_path, read, column, train, test):
    put(tmp_path, "{name}.jpg")
    lines = (f"{name}.jpg,{label},{test if split == 'test' else train}" for label, name, split in ITEMS)
    write(tmp_path, "labels.csv", f"image,label,{column}", *lines)
    assert [found(read(**data)) for data in offered(read)] == [ITEMS, UNSPLIT]


@pytest.mark.parametrize("line", ["{label}/{name}", "{name}.jpg", "images/{label}/{name}.jpg 7"])
@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("trainlist01", "testlist01"), ("oppi", "koe")])
def test_lists_of_each_splits_files_give_the_splits(tmp_path, read, line, train, test):
    put(tmp_path, "images/{label}/{name}.jpg")
    for own, stem in (("train", train), ("test", test)):
        write(tmp_path, f"meta/{stem}.txt", *(line.format(label=a, name=b) for a, b, split in ITEMS if split == own))
    assert found(read(**offered(read)[0] if test == "koe" else {})) == ITEMS


@pytest.mark.parametrize("folder", ["#recycle", "@eaDir", "$RECYCLE.BIN"])
def test_file_servers_folder_is_passed_over(tmp_path, read, folder):
    put(tmp_path, "{label}/{name}.jpg")
    put(tmp_path, folder + "/{name}.jpg")
    assert found(read()) == UNSPLIT


@pytest.mark.parametrize("template", ["Papierkorb/{name}.jpg", "_old/x{name}.jpg", "vanhat/{label}/x{name}.jpg"])
def test_folder_that_is_unlike_the_classes_is_asked_about(tmp_path, read, template):
    put(tmp_path, "{label}/{name}.jpg")
    put(tmp_path, template)
    assert offered(read)
    assert found(read(ignore=[template.partition("/")[0]])) == UNSPLIT


@pytest.mark.parametrize("gap", [" ", "    "])
def test_list_with_two_columns_of_words_is_asked_about(tmp_path, read, gap):
    paths = put(tmp_path, "images/{name}.png")
    write(
        tmp_path,
        "labels.txt",
        *(gap.join([p, i[0], "ab"[n % 2]]) for n, (p, i) in enumerate(zip(paths, ITEMS, strict=True))),
    )
    assert found(read(**offered(read)[0])) == UNSPLIT


def test_unlabelled_folder_beside_a_dataset_is_no_class(tmp_path, read):
    put(tmp_path, "raw/{name}.jpg")
    put(tmp_path, "curated/{split}/{label}/{name}.jpg")
    assert found(read(**offered(read)[1])) == ITEMS


@pytest.mark.parametrize("copy", ["Dataset", "zz/backup"])
def test_dataset_that_was_copied_into_itself_is_read_once(tmp_path, read, copy):
    paths = put(tmp_path, "{label}/{name}.jpg")
    for label in CLASSES:
        shutil.copytree(tmp_path / label, tmp_path / copy / label)
    assert list(labels(read())) == paths


def test_photos_that_were_sorted_by_copying_them_keep_their_classes(tmp_path, read):
    for path in put(tmp_path, "{label}/{name}.jpg"):
        shutil.copy(tmp_path / path, tmp_path)
    assert found(read()) == UNSPLIT


@pytest.mark.parametrize(("ending", "kind"), [("", "zip"), ("-samples", "zip"), ("_2024", "gztar")])
def test_archive_for_each_class_is_its_folder(tmp_path, read, ending, kind):
    put(tmp_path, "{label}/{name}.jpg")
    for label in CLASSES:
        shutil.make_archive(tmp_path / f"{label}{ending}", kind, tmp_path / label)
        shutil.rmtree(tmp_path / label)
    assert found(read()) == UNSPLIT


def test_archive_beside_what_was_unpacked_from_it_is_not_read_twice(tmp_path, read):
    put(tmp_path, "{split}/{label}/{name}.jpg")
    shutil.make_archive(tmp_path / "train", "zip", tmp_path, "train")
    assert found(read()) == ITEMS


def test_another_file_system_is_read_as_the_disk_is(tmp_path):
    put(tmp_path, "{split}/{label}/{name}.jpg")
    shutil.make_archive(tmp_path / "test", "zip", tmp_path, "test")
    shutil.rmtree(tmp_path / "test")
    fsspec.filesystem("memory").put(str(tmp_path), root := f"/{uuid.uuid4()}", recursive=True)
    listing = readers.read(addresses.locate(f"memory:/{root}", tmp_path / addresses.FOLDER), DataParams())
    assert found(listing) == ITEMS
    assert b"".join(listing.files[-1].content.chunks()) == (tmp_path / listing.files[-1].path).read_bytes()


@pytest.mark.parametrize("other", ["Apple", "\uff41pple", "\u0430pple", "apple\u200b", "äpple"])
def test_one_class_that_is_spelt_in_two_ways_is_one(tmp_path, read, other):
    put(tmp_path, "{name}.jpg")
    lines = (f"{name}.jpg,{other if name == '100' else label}" for label, name, _ in ITEMS)
    write(tmp_path, "labels.csv", "image,label", *lines)
    assert found(listing := read()) == UNSPLIT
    assert f"{other!r} as 'apple'" in said(listing)


@pytest.mark.parametrize("names", [("a", "A"), ("pâte", "pâté", "pate"), ("ma", "má"), ("1.5", "15"), ("-1", "1")])
def test_names_that_only_look_like_spellings_stay_apart(tmp_path, names):
    touch(tmp_path, *(f"{name}/{number}.jpg" for number, name in enumerate(names)))
    assert {label for _, label, _ in rows(listed(tmp_path))} == set(names)
