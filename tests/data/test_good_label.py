import numpy as np
import pytest
from parts import write_part, write_parts
from PIL import Image

from sightmill.artifacts import ANOMALY, KIND, Task
from sightmill.core import InputError
from sightmill.core.params import file as params_file
from sightmill.data.sources import readers
from sightmill.workspace import dataset, presets
from sightmill.workspace.survey import Survey, survey


def read(folder, **data):
    params = params_file.check({f"data.{name}": value for name, value in data.items()})
    with dataset.elsewhere(readers.read(folder, params.data), params, None) as table:
        assert table.findings.errors == []
        return table.for_a_run()


def defects(examples):
    return sorted((dict(e.cells)[KIND], e.split) for e in examples.examples if e.label == ANOMALY)


def test_the_standard_inspection_layout_needs_no_setting(tmp_path):
    write_parts(tmp_path / "train", "red", 12)
    write_parts(tmp_path / "test", "red", 4, "t")
    for kind in ("crack", "dent"):
        for path in write_parts(tmp_path / "test", kind, 3):
            (folder := tmp_path / "ground_truth" / kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.tri(32, 48, dtype=np.uint8) * 255).save(folder / f"{path.stem}_mask.png")
    examples = read(tmp_path)
    assert (examples.task, examples.good_label, len(examples.examples)) == (Task.GOOD_ONLY, "red", 22)
    assert defects(examples) == [("crack", "test")] * 3 + [("dent", "test")] * 3


@pytest.mark.parametrize(("good", "bad"), [(".", "."), ("train", "test"), ("train", "train")])
def test_every_defect_is_tested_on_unless_the_user_has_a_test_split(tmp_path, good, bad):
    write_parts(tmp_path / good, "red", 12)
    write_parts(tmp_path / bad, "dent", 5)
    examples = read(tmp_path, good_label=" RED")
    assert defects(examples) == [("dent", "test")] * 5
    assert {e.split for e in examples.examples if e.label == "red"} == {"train", "val", "test"}


def test_defects_in_the_users_training_split_are_not_used(tmp_path):
    for split, count in (("train", 8), ("test", 3)):
        for label in ("red", "dent"):
            write_parts(tmp_path / split, label, count, split)
    examples = read(tmp_path, good_label="red")
    assert (defects(examples), examples.unlearned) == ([("dent", "test")] * 3, 8)
    assert read(tmp_path).task is Task.ONE_LABEL
    with pytest.raises(InputError, match=r"no training image has that label\. Did you mean red"):
        read(tmp_path, good_label="rde")


def test_a_defect_in_one_group_with_good_images_is_still_tested_on(tmp_path):
    for lot in range(8):
        write_parts(tmp_path, "red", 2, f"lot{lot}_")
        write_parts(tmp_path, "dent", 1, f"lot{lot}_")
    examples = read(tmp_path, good_label="red", group_pattern="^(.+?)_")
    learned = [e.digest for e in examples.examples if e.split != "test"]
    assert sum(e.label == ANOMALY and not e.leaked for e in examples.tests(learned)) == 8


def test_a_flat_folder_is_good_only_when_the_user_says_so(tmp_path):
    for number in range(8):
        write_part(tmp_path / f"{number}.png", "red")
    with pytest.raises(InputError, match=r"`sightmill review`.*-S data\.good_label=good"):
        read(tmp_path)
    assert {example.label for example in read(tmp_path, good_label="ok").examples} == {"ok"}
    write_parts(tmp_path, "dent", 3)
    assert defects(read(tmp_path, good_label="ok")) == [("dent", "test")] * 3


@pytest.mark.parametrize(
    ("photos", "size"),
    [((900, 900), (448, 448)), ((256, 512), (252, 518)), ((32, 32), (224, 224)), ((8, 9000), (28, 2016))],
)
def test_preset_keeps_the_shape_and_the_detail(photos, size):
    settings = presets.choose(Survey(100, *photos, True, task=Task.ONE_LABEL, good_label="ok"), {}).settings
    assert (settings["image.height"], settings["image.width"]) == size
    assert (settings["model.name"], settings["race.choose"], settings["data.good_label"]) == ("dinov2_small", [], "ok")


def test_one_class_folder_says_what_it_will_do(tmp_path):
    write_parts(tmp_path, "red", 5)
    found = survey(readers.read(tmp_path, params_file.check({}).data))
    assert "It will answer red, or anomaly" in presets.choose(found, {}).description
