import json
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from support import COLOURS, command, make_workspace, run_stages, write_image

from sightmill.artifacts import Examples, Picks
from sightmill.core import InputError
from sightmill.review import candidates
from sightmill.review.picking import pick

BETWEEN, YELLOW = (120, 40, 120), (220, 220, 40)


def write_photo(path, colour, seed):
    """With shapes, by which a copy is told from another image of the same colour."""
    shapes = np.random.default_rng(seed).normal(colour, 30, (4, 4, 3)).clip(0, 255).astype(np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(shapes).resize((64, 64)).save(path, quality=95)


def test_pick_mixes_the_unsure_and_the_unfamiliar_without_copies_or_labelled_images(copied, tmp_path):
    pool = tmp_path / "pool"
    for number in range(12):
        write_image(pool / f"plain-{number}.png", COLOURS["green"])
    write_image(pool / "=between.png", BETWEEN)
    for name in ("strange.png", "strange again.jpg"):
        write_photo(pool / name, YELLOW, 0)
    shutil.copy(pool / "=between.png", pool / "twice.png")
    trained_on = next(e for e in Examples.read(copied.examples).examples if e.split == "train")
    shutil.copy(copied.images / trained_on.path, pool / "known.png")
    Image.open(copied.images / trained_on.path).save(pool / "known.bmp")
    tested = next(e for e in Examples.read(copied.examples).examples if e.split == "test")
    Image.open(copied.images / tested.path).save(pool / "tested.bmp")
    (pool / "notes.txt").write_text("not a photo")

    result = command("sightmill", "pick", pool, "-n", 3, "--format", "json", cwd=copied.root)
    rows = {row["path"].removeprefix(f"{pool}/")[:7]: row for row in json.loads(result.stdout)}
    assert len(rows) == 3
    assert list(rows["=betwee"]) == ["path", "label", "confidence", "reason"]
    assert "unsure, could be " in rows["=betwee"]["reason"]
    assert "unfamiliar" in rows["strange"]["reason"]
    assert [str(each.file) for each in Picks.read(copied.picks).picks] == [row["path"] for row in rows.values()]
    assert "sightmill review" in result.stderr

    chosen = pick(copied, [pool], 100)
    assert len(chosen.picks) == 14
    assert chosen.labelled == 1
    assert chosen.copies == 4
    assert chosen.unreadable == [pool / "notes.txt"]
    for path, cause in ((pool / "notes.txt", "None of the files is an image"), (pool / "absent", "does not exist")):
        with pytest.raises(InputError, match=cause):
            pick(copied, [path], 5)


def test_test_images_alone_are_a_trial_that_saves_nothing(copied):
    tests = [copied.images / e.path for e in Examples.read(copied.examples).examples if e.split == "test"]
    chosen = pick(copied, tests, 4)
    assert len(chosen.picks) == 4
    assert chosen.is_trial is True
    assert not copied.picks.exists()
    assert pick(copied, [copied.images], 4).picks == []


@pytest.mark.parametrize("form", ["folder", "manifest", "archive"])
def test_candidates_are_the_kept_images_and_the_sources_unlabelled_ones(images, tmp_path, form):
    source, loose = images, write_image(images / ("red" if form == "manifest" else ".") / "loose.png", YELLOW)
    (images / "README.md").write_text("not a photo")
    if form == "manifest":
        write_image(tmp_path / "elsewhere/private.png", YELLOW)
        rows = [f"images/{p.parent.name}/{p.name},{p.parent.name}" for p in images.glob("*/*") if p != loose]
        (source := tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    elif form == "archive":
        with zipfile.ZipFile(source := tmp_path / "images.zip", "w") as archive:
            for path in images.rglob("*.*"):
                archive.write(path, path.relative_to(tmp_path))
    run_stages(workspace := make_workspace(tmp_path / "ws", source), last="ingest")
    kept = write_image(workspace.kept / "kept.png", BETWEEN)
    assert [file.read_bytes() for file in candidates.files(workspace, [])] == [kept.read_bytes(), loose.read_bytes()]
