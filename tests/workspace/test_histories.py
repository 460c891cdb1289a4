"""Random histories of a workspace, checked at every step against a plain record of what must be true."""

import hashlib
import json
import random
import shutil
import sqlite3
from contextlib import chdir, closing

import pygit2
import pytest
import synthetic
from dvc.repo import Repo
from support import COLOURS, make_workspace, read_json, run_stages, set_params, verdict, write_classes, write_image

from sightmill.core import InputError, storage
from sightmill.core.params import file as params_file
from sightmill.registry import listing, location
from sightmill.workspace import dvc
from sightmill.workspace.versions.models import open_store, promote
from sightmill.workspace.versions.prune import prune
from sightmill.workspace.versions.tags import Tags

CLASSES = COLOURS | {"grey": (120, 120, 120)}
EDITS = ("add", "remove", "relabel", "merge")
COMMANDS = ("promote", "promote", "prune", "back_up", "restore")


class History:
    def __init__(self, workspace, images, seed):
        self.workspace, self.images, self.random = workspace, images, random.Random(seed)
        self.store, self.backup = open_store(workspace), images.with_name("backup")
        # What must be true: each image's split, the champion, and what each version number was made from.
        self.splits, self.champion, self.is_rolled_back, self.origins = {}, None, False, {}
        self.outcomes = set()

    def files(self, count):
        return self.random.sample(sorted(self.images.glob("*/*")), count)

    def classes(self):
        return sorted(folder.name for folder in self.images.iterdir())

    def add(self):
        name = self.random.choice(list(CLASSES))
        for _ in range(self.random.choice([3, 12]) if name in self.classes() else 60):
            write_image(self.images / name / f"{self.random.getrandbits(40)}.png", CLASSES[name])

    def remove(self):
        for path in self.files(self.random.choice([1, 8])):
            path.unlink()

    def relabel(self):
        for path in self.files(self.random.choice([1, 8])):
            path.rename(self.images / self.random.choice(self.classes()) / f"{self.random.getrandbits(40)}.png")

    def merge(self):
        if len(self.classes()) > 2:
            old, new = self.random.sample(self.classes(), 2)
            for path in list((self.images / old).iterdir()):
                path.rename(self.images / new / f"{old}-{path.name}")
            (self.images / old).rmdir()

    def run(self):
        is_worse = bool(self.origins) and self.random.random() < 0.25
        run_stages(self.workspace, last="convert")
        with chdir(self.workspace.root), Repo() as repo:
            for stage in ("ingest", "convert"):
                repo.commit(stage, force=True)
        confusing = dict([self.random.sample(self.classes(), 2)] if is_worse else [])
        synthetic.export(self.workspace, self.random.choice([1, 2]), confusing)
        run_stages(self.workspace, "evaluate")

        said = verdict(self.workspace)
        self.outcomes.add(said["outcome"])
        if said["new"] and said["outcome"] == "promoted":
            assert not (is_worse or self.is_rolled_back), said
            self.champion = said["version"]
        labels = {(storage.file_digest(path), path.parent.name) for path in self.images.glob("*/*")}
        made = (said["fingerprint"], labels, self.workspace.ledger.read_bytes(), self.workspace.params.read_bytes())
        assert self.origins.setdefault(said["version"], made)[0] == said["fingerprint"]
        for example in read_json(self.workspace.examples)["examples"]:
            assert self.splits.setdefault(example["digest"], example["split"]) == example["split"]
        seen = read_json(self.workspace.export / "card.json")["seen"]
        assert "test" not in {self.splits[digest] for digests in seen.values() for digest in digests}

        [listed] = [version for version in listing.versions(self.store) if version.version == said["version"]]
        assert said["champion"] == self.champion
        assert said["run_id"] == listed.run_id
        assert said["reason"] == listed.reason
        assert listed.verdict.replace("approved", "needs approval") == said["outcome"]
        assert listed.accuracy == read_json(self.workspace.metrics)["accuracy"]
        marked = Tags(self.workspace.root, "classifier").champion().version
        assert marked == self.champion or marked not in self.store.model_versions()

    def promote(self):
        version = self.random.choice(listing.versions(self.store)[-4:])
        if version.pruned:
            with pytest.raises(InputError, match="removed by `prune`"):
                promote(self.workspace, self.store, str(version.version))
        elif version.version != self.champion:
            promote(self.workspace, self.store, str(version.version))
            self.champion, self.is_rolled_back = version.version, version.version < self.champion

    def prune(self):
        prune(self.workspace, params_file.load(self.workspace.params))

    def back_up(self):
        shutil.rmtree(self.backup, ignore_errors=True)
        shutil.copytree(self.workspace.store, self.backup)
        self.backed_up = self.champion, self.is_rolled_back

    def restore(self):
        shutil.copytree(self.backup, self.workspace.store, ignore=shutil.ignore_patterns("*.db"), dirs_exist_ok=True)
        old, present = (sqlite3.connect(location.database(folder)) for folder in (self.backup, self.workspace.store))
        with closing(old), closing(present):
            old.backup(present)
        self.champion, self.is_rolled_back = self.backed_up

    def check(self):
        assert self.store.champion() == self.champion
        assert (self.store.export_of("champion") / "servo/saved_model.pb").is_file()
        repository = pygit2.Repository(str(self.workspace.root))

        def cached(md5):
            return (self.workspace.root / ".dvc/cache/files/md5" / md5[:2] / md5[2:]).read_bytes()

        for number, (_, labels, ledger, params) in self.origins.items():
            made = dvc.outputs(repository.revparse_single(f"classifier/v{number}:dvc.lock").data)
            files = json.loads(cached(made["snapshot/images"]))
            found = {(hashlib.sha256(cached(f["md5"])).hexdigest(), f["relpath"].partition("/")[0]) for f in files}
            assert found == labels
            assert cached(made["snapshot/ledger.csv"]) == ledger
            assert repository.revparse_single(f"classifier/v{number}:params.yaml").data == params
        for number, version in self.store.model_versions().items():
            assert version.tags["fingerprint"] == self.origins[number][0]
            assert self.store.run(version.run_id).data.tags["sightmill_version"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "rounds"), [(0, 1), *(pytest.param(seed, 4, marks=pytest.mark.soak) for seed in (1, 2, 3))]
)
def test_splits_the_champion_and_origins_hold_and_the_verdict_agrees_with_the_store(
    tmp_path, empty_store, seed, rounds
):
    workspace = empty_store(make_workspace(tmp_path / "ws", images := write_classes(tmp_path / "images", 70, CLASSES)))
    set_params(workspace, {"prune.keep": 1})
    history = History(workspace, images, seed)
    steps = [*((edit, "run") for edit in EDITS), ("run",), *((command,) for command in COMMANDS)] * rounds
    history.random.shuffle(steps)
    for step in ["run", "back_up", *(step for group in steps for step in group), "run"]:
        print(step)
        getattr(history, step)()
        history.check()
    assert len(history.outcomes) > 1
