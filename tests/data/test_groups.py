"""Images of one patient, clip or object keep to one split with no setting."""

from collections import defaultdict

import numpy as np
import pytest
from audits import listed, offered, photo, touch, write
from dicoms import dicom

from sightmill.api import audit

SHOTS = [(("ant", "bee")[subject % 2], subject, shot) for subject in range(10, 34) for shot in range(3)]


def partition(listing):
    groups = defaultdict(list)
    for file in listing.files:
        groups[file.group].append(file.path)
    return sorted(sorted(paths) for group, paths in groups.items() if group)


def by_subject(paths):
    return sorted(sorted(paths[start : start + 3]) for start in range(0, len(paths), 3))


def table(folder, header, cells):
    paths = [photo(folder / f"{number * 37 % 101}.png").name for number in range(len(SHOTS))]
    lines = (
        f"{path},{label},{cells(subject, shot)}" for path, (label, subject, shot) in zip(paths, SHOTS, strict=True)
    )
    write(folder, "labels.csv", f"image,label,{header}", *lines)
    return paths


@pytest.mark.parametrize(
    ("column", "value"), [("patient_id", "{}"), ("LesionID", "HAM_{}"), ("potilas", "{}"), ("Werkstück", "w-{}")]
)
def test_column_of_subjects_gives_groups_that_keep_to_one_split(tmp_path, column, value):
    paths = table(tmp_path, column, lambda subject, _: value.format(subject))
    assert partition(listed(tmp_path)) == by_subject(paths)
    assert partition(listed(tmp_path, group_column=None)) == []
    with audit.examples(tmp_path, None, {}) as made:
        assert len({(example.group, example.split) for example in made.examples}) == 24
    assert made.findings.images == {"train": 54, "val": 6, "test": 12}


@pytest.mark.parametrize(("column", "value"), [("age", "{0}"), ("view", "side{1}"), ("weight", "{0}.5")])
def test_other_columns_give_no_groups(tmp_path, column, value):
    table(tmp_path, column, value.format)
    assert partition(listed(tmp_path)) == []


def test_subjects_in_two_of_the_sources_own_splits_stop_the_run(tmp_path):
    table(tmp_path, "patient_id,split", lambda subject, shot: f"{subject},{'train' if shot else 'test'}")
    afresh, kept = (listed(tmp_path, **data) for data in offered(lambda: listed(tmp_path)))
    assert {file.split for file in afresh.files} == {None}
    assert {file.split for file in kept.files} == {"train", "test"}
    assert len(partition(afresh)) == len(partition(kept)) == 24


@pytest.mark.parametrize(
    "template",
    [
        "{0}/clip{1}_frame{2}.png",
        "{0}/MOV_{1}.mp4-{2:04}.png",
        "{0}/{1} ({2}).png",
        "{0}/{2}_of_{1}.png",
        "{0}/P{1}/{2}.png",
        "{0}/OAS1_{1}_MR1_mpr-{2}_100.png",
        "{0}/patient{1}-view{2}.png",
    ],
)
def test_paths_give_groups(tmp_path, read, template):
    paths = [template.format(*shot) for shot in SHOTS]
    for path, (_, subject, shot) in zip(paths, SHOTS, strict=True):
        photo(tmp_path / path, 100 * subject + shot)
    assert partition(read()) == by_subject(paths)


@pytest.mark.parametrize(
    "template", ["{0}/{1}{2}.png", "{0}/IMG_{1}{2}.png", "{0}/{0}_{1}{2}.png", "{0}/{2}_{1}{2}.png"]
)
def test_files_that_are_only_numbered_give_no_groups(tmp_path, template):
    for shot in SHOTS:
        photo(tmp_path / template.format(*shot))
    assert partition(listed(tmp_path)) == []


def test_augmented_copies_that_are_named_after_their_photo_are_its_group(tmp_path):
    paths = [f"{label}/{subject}{('', '_flipped', '_dark')[shot]}.png" for label, subject, shot in SHOTS]
    for path in paths:
        photo(tmp_path / path)
    assert partition(listed(tmp_path)) == by_subject(paths)


@pytest.mark.parametrize(
    "template",
    [
        "{label}/SOB-14-{own}{label}-{view}-00{shot}.png",
        "{label}/{track:03}_{view}{shot}.png",
        "{own}/{mixed}/{view}{shot}.png",
    ],
)
def test_largest_group_that_the_paths_give_is_taken(tmp_path, template):
    expected = [
        [
            template.format(label="ab"[own % 2], own=own, track=own // 2, view=view, shot=shot, mixed="ab"[shot])
            for view in (40, 80)
            for shot in range(2)
        ]
        for own in range(100, 124)
    ]
    touch(tmp_path, *(path for paths in expected for path in paths))
    data = {"label_pattern": "/(.)/"} if "mixed" in template else {}
    assert partition(listed(tmp_path, **data)) == sorted(map(sorted, expected))


def test_one_subject_for_each_class_is_the_class_and_no_group(tmp_path):
    touch(tmp_path, *(f"person{who}/{number}.jpg" for who in range(3) for number in range(9)))
    assert partition(listed(tmp_path, **offered(lambda: listed(tmp_path))[0])) == []


def test_dicoms_patient_is_the_group(tmp_path, read):
    paths = [f"{label}/{number * 37 % 101}.dcm" for number, (label, _, _) in enumerate(SHOTS)]
    for path, (_, subject, _) in zip(paths, SHOTS, strict=True):
        touch(tmp_path, path).joinpath(path).write_bytes(dicom(np.eye(4, dtype=np.uint8), PatientID=f"P{subject}"))
    assert partition(read()) == by_subject(paths)
