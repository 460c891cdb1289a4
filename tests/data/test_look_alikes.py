"""Shots of one object that are no copies, and whose names tell nothing."""

from collections import Counter

import numpy as np
import pytest
from audits import audited
from PIL import Image

from sightmill.api import audit
from sightmill.data.audit import look_alikes, text
from sightmill.workspace import source

SMALL = {"image.height": 48, "image.width": 48}


def view(seed, left=0, top=0, gain=1.0, width=24):
    """A square out of a wide scene."""
    cells = np.random.default_rng(seed).integers(0, 256, (14, width, 3), np.uint8)
    scene = Image.fromarray(cells).resize((8 * width, 112), Image.Resampling.BICUBIC)
    return scene.crop((left, top, left + 96, top + 96)).point(lambda level: level * gain)


def write(folder, objects):
    """Each object's shots, under numbers in no order. Returns the sets of their paths."""
    numbers, sets = iter(np.random.default_rng(0).permutation(10_000)), []
    for number, shots in enumerate(objects):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        sets.append(sorted(f"{'ab'[number % 2]}/{next(numbers)}.jpg" for _ in shots))
        for path, shot in zip(sets[-1], shots, strict=True):
            shot.save(folder / path)
    return sorted(paths for paths in sets if len(paths) > 1)


def clips(count, frames=7):
    return [[view(seed, 6 * frame) for frame in range(frames)] for seed in range(count)]


def test_frames_of_a_drifting_camera_keep_to_one_split(tmp_path):
    expected = write(tmp_path, clips(24))
    with audit.examples(tmp_path, None, SMALL) as table:
        split_of = {example.path: example.split for example in table.examples}
    found = table.findings.look_alikes
    assert sum(paths in expected for paths in found) >= 23
    assert all(any(set(paths) <= set(clip) for clip in expected) for paths in found)
    assert all(len({split_of[path] for path in paths}) == 1 for paths in found)
    assert f"images are in {len(found)} groups of look-alike shots" in text.sizes(table.findings)
    assert list(text.faults(table.findings, 5)) == []


@pytest.mark.parametrize(("part", "least"), [(1000, 38), (300, 28)])
@pytest.mark.slow
def test_second_shots_are_found_among_single_ones(tmp_path, monkeypatch, part, least):
    monkeypatch.setattr(look_alikes, "_LARGEST_PART", part)
    twice = [[view(seed), view(seed, 3, 4, 0.7)] for seed in range(40)]
    expected = write(tmp_path, twice + [[view(seed)] for seed in range(40, 1040)])
    found = audited(tmp_path, SMALL).look_alikes
    assert all(paths in expected for paths in found)
    assert len(found) >= least


@pytest.mark.slow
def test_one_long_pan_does_not_become_one_group(tmp_path):
    write(tmp_path, [[view(seed, 6 * frame, width=90) for frame in range(100)] for seed in range(2)])
    findings = audited(tmp_path, SMALL)
    assert max(map(len, findings.look_alikes)) <= 10
    assert findings.images == pytest.approx({"train": 140, "val": 20, "test": 40}, abs=8)


@pytest.mark.parametrize(("count", "frames"), [(2, 3), (2, 7), (4, 3), (4, 7), (6, 2), (6, 7)])
def test_a_few_clips_can_still_be_split(tmp_path, count, frames):
    write(tmp_path, clips(count, frames))
    assert [list(classes) for classes in audited(tmp_path, SMALL).splits.values()] == [["a", "b"]] * 3


def test_look_alikes_in_the_users_own_splits_are_no_leaks(tmp_path):
    write(tmp_path / "train", [[view(seed)] for seed in range(40)])
    write(tmp_path / "test", [[view(seed, 6)] for seed in range(20)])
    findings = audited(tmp_path, SMALL)
    assert len(findings.look_alikes) == 20
    assert (findings.leaks, findings.left_out) == ([], [])
    assert findings.images == {"train": 36, "val": 4, "test": 20}


@pytest.mark.slow
def test_digits_make_no_large_groups(tmp_path):
    source.write_digits(tmp_path / "digits")
    findings = audited(tmp_path / "digits")
    assert sum(map(len, findings.look_alikes)) < 0.1 * Counter(findings.classes).total()
    assert max(map(len, findings.look_alikes), default=0) <= 10
