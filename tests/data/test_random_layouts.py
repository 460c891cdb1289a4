"""A known dataset, written in a random way, is read as it is or refused. It is never read as another."""

import csv
import json
import random
import shutil
import string
from dataclasses import dataclass

import pytest
from audits import listed, mask, photo, touch, write

from sightmill.core import InputError

# The folders for training and for test. Sightmill knows about half of the languages.
LANGUAGES = [
    *[("train", "test"), ("Training", "Testing"), ("train_set", "test_set"), ("entrenamiento", "prueba")],
    *[("treino", "teste"), ("Trainingsdaten", "Testdaten"), ("训练", "测试"), ("обучение", "тест")],
    *[("koulutus", "koe"), ("mafunzo", "jaribio"), ("tanító", "teszt"), ("εκπαίδευση", "δοκιμή"), ("træning", "test")],
    *[("تدريب", "اختبار"), ("huấn luyện", "kiểm tra")],
]
HEADERS = [("image", "label"), ("file_name", "class"), ("Datei", "Klasse"), ("kuva", "luokka"), ("图片", "类别")]
ALPHABETS = [string.ascii_lowercase, "абвгдежзиклмн", "αβγδεζηθικλμ", "猫犬鳥魚馬牛羊虫花木"]


@dataclass(frozen=True)
class Item:
    label: str
    name: str
    split: str | None


class Source:
    def __init__(self, root, seed):
        self.root, self.random = root, random.Random(seed)
        alphabet, is_split = self.random.choice(ALPHABETS), self.random.random() < 0.6
        self.classes = sorted({self.word(alphabet) for _ in range(self.random.randint(2, 6))})
        self.folder_of = dict(zip(("train", "test"), self.random.choice(LANGUAGES), strict=True)) | {None: ""}
        stem = self.random.choice(["{n}", "IMG_{n:04}", "{word}", "{word}-{n}"])
        labels = [label for label in self.classes for _ in range(self.random.randint(4, 8))]
        numbers = self.random.sample(range(1, 2 * len(labels)), len(labels))
        self.items = [
            Item(label, stem.format(n=n, word=self.word()), ("train", "train", "test")[row % 3] if is_split else None)
            for row, (label, n) in enumerate(zip(labels, numbers, strict=True))
        ]
        self.files = {}

    def word(self, alphabet=string.ascii_lowercase):
        return "".join(self.random.choices(alphabet, k=self.random.randint(5, 9)))

    def put(self, *parts):
        """Returns the paths."""
        template = "/".join(parts) + self.random.choice([".jpg", ".png", ".JPG"])
        paths = [template.format(label=i.label, name=i.name, split=self.folder_of[i.split]) for i in self.items]
        paths = ["/".join(filter(None, path.split("/"))) for path in paths]
        for path, item in zip(paths, self.items, strict=True):
            self.files[photo(self.root / path, self.random.getrandbits(32))] = item
        return paths


def class_folders(source):
    levels = source.random.sample(["{split}", "{label}"], 2)
    source.put(source.random.choice(["", "", "images"]), *levels, source.random.choice(["", "", "images"]), "{name}")


def class_folders_and_lists(source):
    paths, folder = source.put("{label}", "{name}"), source.random.choice(["", "meta/", f"{source.word()}/"])
    for split in {item.split for item in source.items} - {None}:
        own = (path for path, item in zip(paths, source.items, strict=True) if item.split == split)
        write(source.root, f"{folder}{source.folder_of[split]}.txt", *own)


def table(source):
    choose, has_column = source.random.choice, source.items[0].split and source.random.random() < 0.4
    paths = source.put(choose(["", "images", source.word()]), "" if has_column else "{split}", "{name}")
    (path_column, label_column), is_bare = choose(HEADERS), source.random.random() < 0.3
    columns = {
        path_column: [path.rpartition("/")[2] if is_bare else path for path in paths],
        label_column: [item.label for item in source.items],
    }
    if has_column:
        columns[choose(["split", "Usage", source.word()])] = [item.split for item in source.items]
    others = {"id": range(1, len(paths) + 1), "width": [32] * len(paths), source.word(): [source.word() for _ in paths]}
    columns |= dict(source.random.sample(sorted(others.items()), source.random.randint(0, 2)))
    header = source.random.sample(sorted(columns), len(columns))
    records, stem = list(zip(*map(columns.get, header), strict=True)), choose(["labels", "metadata", source.word()])
    if (separator := choose([",", ";", "\t", None])) is None:
        write(source.root, f"{stem}.jsonl", *(json.dumps(dict(zip(header, row, strict=True))) for row in records))
    else:
        with (source.root / f"{stem}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=separator).writerows([header, *records])


def table_for_each_split(source):
    paths, header = source.put("{split}", "{name}"), ",".join(source.random.choice(HEADERS))
    is_inside = source.random.random() < 0.5
    for split in sorted({item.split for item in source.items}, key=str):
        own = [(path, item) for path, item in zip(paths, source.items, strict=True) if item.split == split]
        lines = (f"{path.rpartition('/')[2] if is_inside else path},{item.label}" for path, item in own)
        folder = source.folder_of[split]
        write(source.root / (folder * is_inside), f"{'metadata' if is_inside else folder or 'all'}.csv", header, *lines)


def notes(source):
    touch(source.root, "README.md", "LICENSE", ".DS_Store", f"{source.word()}.pdf")
    write(source.root, f"{source.word()}.txt", *source.classes)
    write(source.root, f"{source.word()}.csv", "part,price", *(f"{label},3" for label in source.classes))


def masks(source):
    ending = source.random.choice(["_mask", "-gt", f"_{source.word()}"])
    for number, file in enumerate(source.files):
        mask(file.with_name(f"{file.stem}{ending}.png"), number)


def deleted_files(source):
    folder = source.random.choice(["#recycle", "@eaDir", ".Trash-1000", source.word()])
    for file in source.files:
        photo(source.root / folder / file.name, source.random.getrandbits(32))


def copy_inside(source):
    shutil.copytree(source.root, outside := source.root.with_name("copy"))
    outside.rename(source.root / source.word())


def misread(tmp_path, seed):
    """None if it is refused. Otherwise, what differs from the truth."""
    source = Source(tmp_path / "outer" / "data", seed)
    source.random.choice([class_folders, class_folders, class_folders_and_lists, table, table, table_for_each_split])(
        source
    )
    truth = sorted((file.read_bytes(), item.label, item.split == "test", None) for file, item in source.files.items())
    for add in (notes, masks, deleted_files, copy_inside):
        if source.random.random() < 0.2:
            add(source)
    path = source.random.choice([source.root, source.root.parent])
    if kind := source.random.choice([None, None, "zip", "gztar"]):
        path = tmp_path / shutil.make_archive(tmp_path / "packed", kind, path)
    try:
        files = listed(path).files
    except InputError:
        return None
    found = {(b"".join(f.content.chunks()), f.label, f.split == "test", f.group): f.path for f in files}
    return [(found.get(row), *row[1:]) for row in found.keys() ^ set(truth)] + ["twice"] * (len(files) != len(found))


@pytest.mark.parametrize(
    "seeds",
    [
        range(60),
        pytest.param(range(60, 120), marks=pytest.mark.slow),
        pytest.param(range(120, 2000), marks=pytest.mark.soak),
    ],
    ids=str,
)
def test_reading_is_the_known_one_or_a_refusal(tmp_path, seeds):
    results = {seed: misread(tmp_path / str(seed), seed) for seed in seeds}
    assert {seed: wrong[:2] for seed, wrong in results.items() if wrong} == {}
    refused = sum(wrong is None for wrong in results.values())
    print(f"{refused} of {len(seeds)} were refused")
    assert refused < 0.45 * len(seeds)
