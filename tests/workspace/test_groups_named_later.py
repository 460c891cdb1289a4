"""A workspace learns of its groups after a model has been trained without them."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import synthetic
from PIL import Image
from support import COLOURS, make_workspace, read_json, run_stages, set_params, verdict, write_classes, write_image

from sightmill.api import audit
from sightmill.artifacts import Card, Examples
from sightmill.core import InputError
from sightmill.data.audit import text

pytestmark = pytest.mark.slow


def clinic(folder, patients, each):
    rows = ["image,label,seen_with"]
    for patient in range(patients):
        for _ in range(each):
            label = ("red", "blue")[patient % 2]
            write_image(folder / f"{len(rows)}.png", COLOURS[label])
            rows.append(f"{len(rows)}.png,{label},p{patient}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


def examples(workspace, split=None):
    return [example for example in Examples.read(workspace.examples).examples if split in (None, example.split)]


def test_images_are_split_again_and_the_gate_asks_a_person(tmp_path, empty_store, capsys):
    table = clinic(tmp_path / "data", 200, 5)
    synthetic.run(workspace := empty_store(make_workspace(tmp_path / "ws", table, {"data.group_column": None})))
    before, learned = examples(workspace), Card.read(workspace.export).learned
    set_params(workspace, {"data.group_column": "seen_with"})
    told = list(text.faults(audit.check(None, workspace.root, {}), 0))
    capsys.readouterr()
    synthetic.run(workspace)

    after, said = examples(workspace), capsys.readouterr()
    assert (
        Counter(e.split for e in after) == Counter(e.split for e in before) == {"train": 700, "val": 100, "test": 200}
    )
    assert len({(e.group, e.split) for e in after}) == 200
    moved = sum(old.split != new.split for old, new in zip(before, after, strict=True))
    assert told[0] == f"Moved to another split, to keep relatives together and each split at its share: {moved}"
    assert told[0] in said.out + said.err
    assert read_json(workspace.metrics)["examples"] == 200

    seen = {e.group for e in after if e.digest in learned}
    fair = sum(e.group not in seen for e in examples(workspace, "test"))
    assert verdict(workspace)["outcome"] == "needs approval"
    assert (
        f"only {fair} test images can be compared with version 1, not 50; one of the two models learned from "
        f"the other {200 - fair}, or from their groups"
    ) in verdict(workspace)["reason"]

    run_stages(workspace, last="convert")
    assert examples(workspace) == after
    assert audit.check(None, workspace.root, {}).moved == []


def test_gate_leaves_out_copies_and_look_alikes_of_what_only_the_champion_learned(tmp_path, empty_store):
    write_classes((data := tmp_path / "data") / "train", 20)
    write_classes(data / "test", 20, prefix="t")
    synthetic.run(workspace := empty_store(make_workspace(tmp_path / "ws", data)))
    for name in ("0.png", "1.png"):
        (data / "train/red" / name).rename(data / "test/red" / name)
    Image.open(data / "test/red/0.png").save(data / "test/red/copy.bmp")
    Image.fromarray(np.roll(Image.open(data / "test/red/1.png"), 1, axis=1)).save(data / "test/red/shifted.png")
    synthetic.run(workspace)
    assert read_json(workspace.metrics)["examples"] == 64
    assert verdict(workspace)["comparison"]["images"] == 60


@pytest.mark.soak
def test_model_is_not_scored_on_what_the_version_that_it_started_from_learned(tmp_path, capsys):
    workspace = make_workspace(tmp_path / "ws", clinic(tmp_path / "data", 60, 2), {"data.group_column": None})
    run_stages(workspace)
    learned = Card.read(workspace.export).learned
    set_params(workspace, {"data.group_column": "seen_with", "model.weights": "version:1"})
    run_stages(workspace)
    seen = {e.group for e in examples(workspace) if e.digest in learned}
    fresh = {e.path for e in examples(workspace, "test") if e.group not in seen}
    assert 0 < len(fresh) < 24
    assert {answer["path"] for answer in read_json(workspace.results)["answers"]} == fresh
    assert f"{24 - len(fresh)} of the 24 test images cannot be scored" in "".join(capsys.readouterr())

    set_params(workspace, {"model.weights": "version:2"})
    run_stages(workspace, last="evaluate")
    assert read_json(workspace.metrics)["examples"] == len(fresh)

    replace(Card.read(workspace.export), inherited=[e.digest for e in examples(workspace)]).write(workspace.export)
    with pytest.raises(InputError, match=r"24 of the 24 test images .* Set model\.weights=auto"):
        run_stages(workspace, "evaluate", "evaluate")
