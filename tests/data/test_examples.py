"""Every command takes an image's label, split and group from one table."""

import csv
import random
import shutil
from contextlib import chdir

import pytest
import synthetic
from audits import audited
from PIL import Image
from reviewing import Tab, converted, label, new_image, pick, warnings
from support import COLOURS, make_workspace, read_json, set_params, write_classes, write_image

from sightmill.api import audit, evaluation, labelling
from sightmill.artifacts import Card, Examples, Findings, distinct
from sightmill.core import InputError
from sightmill.core.storage import file_digest as digest

GROUP_PATTERN = r"^(g\d+)_"


def test_excluded_labels_are_counted_and_a_misspelt_one_is_reported(images):
    write_image(images / "Not sure/1.png", COLOURS["red"])
    findings = audited(images, {"data.exclude_labels": ["Not sure", "Reds"]})
    assert findings.classes == dict.fromkeys(sorted(COLOURS), 30)
    assert findings.skipped == []
    assert findings.warnings == [
        "data.exclude_labels has 'Reds', which is no image's label. The nearest is 'red'.",
        "data.exclude_labels leaves out 1 of the images: Not sure.",
    ]
    assert audited(images, {"data.exclude_labels": ["blue", "green", "Not sure"]}).good_label == "red"


def test_exclusion_goes_by_the_label_that_review_gave(workspace, images, tmp_path):
    doubted = [write_image(images / f"Not sure/{number}.png", COLOURS["red"]) for number in range(3)]
    before = converted(workspace)
    label(workspace, demoted := images / "red/0.png", "Not sure")
    label(workspace, new_image(tmp_path, "a.png"), "Not sure")
    label(workspace, doubted[0], "red")
    set_params(workspace, {"data.exclude_labels": ["Not sure"]})
    expected = {image: row for image, row in before.items() if image not in map(digest, [demoted, *doubted[1:]])}
    expected[digest(doubted[0])] = ("red", before[digest(doubted[0])][1])
    assert converted(workspace) == expected
    assert warnings(workspace) == "data.exclude_labels leaves out 4 of the images: Not sure."
    assert [item["digest"] for item in Tab(workspace, images).all()] == list(map(digest, doubted[1:]))
    labelling.export_labels(workspace, table := tmp_path / "labels.csv")
    assert f"{doubted[1]},,," in table.read_text()


def test_picks_stay_out_of_validation_and_test_after_later_picks_and_in_a_clone(workspace, images, tmp_path):
    converted(workspace)
    files = [new_image(tmp_path, f"new{number}.png") for number in range(30)]
    for start in (0, 10, 20):
        pick(workspace, files[start : start + 10])
    arrived = [digest(file.rename(images / "red" / file.name)) for file in files[:20]]
    after = converted(workspace)
    assert {after[image] for image in arrived} == {("red", "train")}
    workspace.picks.unlink()
    arrived = [digest(file.rename(images / "red" / file.name)) for file in files[20:]]
    after = converted(workspace)
    assert {after[image] for image in arrived} == {("red", "train")}


def test_check_uses_the_current_folders_workspace_only_for_its_own_source(workspace, images, tmp_path):
    converted(workspace)
    label(workspace, images / "red/0.png", "blue")
    other = shutil.copytree(images, tmp_path / "other")
    with chdir(workspace.root):
        assert audit.check(None, None, {}).classes["blue"] == 31
        assert audit.check(images, None, {}).classes["blue"] == 31
        assert audit.check(other, None, {}).classes["blue"] == 30
    with chdir(tmp_path):
        assert audit.check(other, workspace.root, {}).classes["blue"] == 31
        assert audit.check(images, None, {}).classes["blue"] == 30
        with pytest.raises(InputError, match="Give the folder that holds your images"):
            audit.check(None, None, {})


def test_export_from_an_archive_names_the_snapshots_copies_or_asks_for_a_run(images, tmp_path):
    converted(workspace := make_workspace(tmp_path / "ws", shutil.make_archive(tmp_path / "all", "zip", images)))
    table = tmp_path / "labels.csv"
    assert labelling.export_labels(workspace, table) == 90
    assert f"{workspace.images}/red/0.png,red," in table.read_text()
    write_image(images / "red/new.png", COLOURS["red"])
    shutil.make_archive(tmp_path / "all", "zip", images)
    with pytest.raises(InputError, match=r"cannot name red/new\.png until it is in the snapshot"):
        labelling.export_labels(workspace, table)


def test_evaluate_gives_the_runs_figures_after_decisions(registered, tmp_path):
    source = shutil.copytree(registered.images, tmp_path / "source")
    set_params(registered, {"data.path": str(source)})
    for name, decided in (("t0", "blue"), ("t1", "green"), ("t2", None)):
        label(registered, source / f"test/red/{name}.png", decided)
    synthetic.run(registered)
    figures = read_json(registered.metrics)
    assert figures["accuracy"] == 57 / 59
    for data in (source, source / "test"):
        result = evaluation.evaluate(data, registered, "champion", {})
        assert result.metrics == pytest.approx(figures, abs=1e-5)
        assert [file.path.rpartition("/")[2] for file in result.left_out] == ["t2.png"]


class History:
    """What a user does, with a plain record of the labels that it must lead to."""

    def __init__(self, workspace, folder, seed):
        self.workspace, self.folder, self.random = workspace, folder, random.Random(seed)
        self.images, self.pool = folder / "images", folder / "pool"
        self.decided, self.added, self.picked, self.excluded, self.splits = {}, set(), set(), [], {}
        self.new_files(self.pool, 30)

    def new_files(self, folder, count):
        groups = [self.random.choice(["", f"g{self.random.randrange(30)}_"]) for _ in range(count)]
        colours = self.random.choices(list(COLOURS.values()), k=count)
        names = [f"{group}{self.random.getrandbits(40)}.png" for group in groups]
        return [write_image(folder / name, colour) for name, colour in zip(names, colours, strict=True)]

    def some(self, pattern, count):
        return self.random.sample(sorted(self.folder.glob(pattern)), count)

    def any_label(self):
        return self.random.choice([*COLOURS, "unsure"])

    def add(self):
        self.new_files(self.images / self.any_label(), 8)

    def add_near_copy(self):
        [file] = self.some("images/*/*.png", 1)
        Image.open(file).save(file.with_suffix(".bmp"))

    def pick(self):
        self.picked |= {pick.digest for pick in labelling.pick(self.workspace, [self.pool], 6).picks}

    def label_in_source(self):
        for file in self.some("pool/*", 8):
            (folder := self.images / self.any_label()).mkdir(exist_ok=True)
            file.rename(folder / file.name)
        self.new_files(self.pool, 8)

    def decide(self):
        for file in (*self.some("images/*/*", 2), *self.some("pool/*", 2)):
            item = (tab := Tab(self.workspace, file)).next()
            tab.decide(item, decided := self.random.choice([self.any_label(), self.any_label(), None]))
            self.decided[digest(file)] = decided
            if not item["source_labels"]:
                self.added.add(digest(file))

    def exclude(self):
        self.excluded = [] if self.excluded else [self.random.choice(["unsure", "green"])]
        set_params(self.workspace, {"data.exclude_labels": self.excluded})

    def compare(self):
        """Each command is asked first, so that none can be repeating what the run has written."""
        workspace, in_source = self.workspace, {digest(file): file.parent.name for file in self.images.glob("*/*")}
        with audit.examples(None, workspace, {}) as table:
            checked, findings = table.examples, table.findings
        labelling.export_labels(workspace, self.folder / "labels.csv")
        with (self.folder / "labels.csv").open() as file:
            exported = [row for row in csv.DictReader(file) if row["label"] or row["split"]]
        evaluated = evaluation.evaluate(self.images, workspace, "1", {}).results.answers
        offered = {pick.digest for pick in labelling.pick(workspace, [self.images, self.pool], 3).picks}
        tests = [self.images / example.path for example in checked if example.split == "test"]
        assert labelling.pick(workspace, tests, 1).is_trial

        converted(workspace)
        run = Examples.read(workspace.examples).examples
        assert checked == run
        assert findings == Findings.read(workspace.findings)
        rows = [(digest(self.folder / row["path"]), row["label"], row["split"], row["group"]) for row in exported]
        assert rows == [(e.digest, e.label, e.split, e.group or "") for e in run]
        seen = Examples.read(workspace.examples).given_away_by(Card.read(workspace.export).learned)
        unseen = [e for e in run if e.digest in in_source and e.digest not in seen and e.label in COLOURS]
        assert [(a.digest, a.label) for a in evaluated] == [(e.digest, e.label) for e in distinct(unseen)]
        assert len(offered) == 3
        assert offered.isdisjoint(example.digest for example in run)

        wanted = {image: self.decided.get(image, in_source.get(image)) for image in in_source.keys() | self.added}
        wanted = {image: name for image, name in wanted.items() if name not in (None, *self.excluded)}
        assert {example.digest: example.label for example in run}.items() <= wanted.items()
        dropped = [file for file in findings.left_out if "left out in `sightmill review`" not in file.reason]
        assert len(run) + len(dropped) == len(wanted)
        groups = {}
        for example in run:
            if example.digest in self.picked | self.added:
                assert example.split == "train"
            else:
                assert self.splits.setdefault(example.digest, example.split) == example.split
            assert example.group is None or groups.setdefault(example.group, example.split) == example.split
        self.picked |= offered


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2, 12))])
def test_every_command_agrees_on_labels_splits_and_groups_after_any_history(tmp_path, empty_store, seed):
    write_classes(images := tmp_path / "images", 12)
    write_classes(images, 4, prefix="g1_")
    workspace = empty_store(make_workspace(tmp_path / "ws", images, {"data.group_pattern": GROUP_PATTERN}))
    synthetic.run(workspace)
    history = History(workspace, tmp_path, seed)
    steps = ["add", "add_near_copy", "pick", "label_in_source", "decide", "exclude"] * 3 + ["compare"] * 3
    history.random.shuffle(steps)
    for step in [*steps, "compare"]:
        print(step)
        getattr(history, step)()
