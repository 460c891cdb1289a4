"""Sources in a bucket, on a real S3 server. `make soak` runs these, if SeaweedFS's `weed` is on PATH."""

import csv
import json
import os
from types import SimpleNamespace

import buckets
import pytest
from support import COLOURS, command, verdict, write_classes, write_image

import sightmill
from sightmill.workspace.layout import Workspace

pytestmark = pytest.mark.soak
PHOTOS = "s3://factory/photos"
NIGHT = """
from pathlib import Path
from sightmill.services import launcher
from sightmill.services.servers import prefect_server
from sightmill.workspace.layout import Workspace

with launcher.running((workspace := Workspace.open(Path())).log("launcher")), prefect_server(workspace):
    from sightmill.flows.retrain import retrain

    retrain()
"""


@pytest.fixture
def factory(tmp_path, monkeypatch):
    """An empty bucket, and the variables that lead to it through a proxy which counts."""
    with buckets.seaweed(tmp_path / "weed") as env, buckets.watching(env["AWS_ENDPOINT_URL"]) as watcher:
        (s3 := buckets.client(env)).create_bucket(Bucket="factory")
        for name, value in (env | {"AWS_ENDPOINT_URL": watcher.address}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        yield SimpleNamespace(put=lambda folder, to: buckets.upload(s3, folder, "factory", to), take=watcher.take)


def test_unchanged_bucket_of_5000_images_is_listed_and_nothing_is_downloaded(factory, tmp_path):
    factory.put(write_classes(tmp_path / "photos", 1250, COLOURS | {"grey": (120, 120, 120)}), "photos")
    settings = ["-S", "train.epochs=1", "-S", "retrain.quiet_seconds=1"]

    def counted(name, *words):
        command(*words, cwd=root if root.exists() else tmp_path)
        keys, others = factory.take()
        print(f"{name}: {len(keys):,} downloads, {others} other requests")
        # Each listing is five or six pages, and there is no request for each object.
        assert others <= 30
        return keys

    root = tmp_path / "ws"
    assert len(counted("First run", "sightmill", "run", PHOTOS, "-w", root, *settings)) == 5000
    assert counted("Second run", "sightmill", "run") == []
    assert counted("Night", "python", "-c", NIGHT) == []
    assert verdict(workspace := Workspace.at(root))["version"] == 1

    factory.put(write_classes(tmp_path / "more", 2, prefix="new"), "photos")
    assert len(counted("Night with 6 new", "python", "-c", NIGHT)) == 6
    assert verdict(workspace)["version"] == 2
    assert [file.is_symlink() for file in workspace.downloads.rglob("*.png")] == [True] * 5006


def test_every_command_takes_an_address(factory, tmp_path):
    def said(*words, **options):
        return command("sightmill", *words, cwd=tmp_path, **options)

    factory.put(write_classes(tmp_path / "photos", 30), "photos")
    factory.put(write_classes(tmp_path / "new", 2, prefix="new"), "new")
    factory.put(write_image(tmp_path / "loose/a.png", COLOURS["red"]).parent, "loose")
    new = sorted(f"s3://factory/new/{name}/new{number}.png" for name in COLOURS for number in range(2))

    wrong = said("check", PHOTOS, env={"AWS_SECRET_ACCESS_KEY": "wrong"}, check=False)
    assert (wrong.returncode, wrong.stderr.count("\n")) == (2, 1), wrong.stderr
    assert f"No access to {PHOTOS}" in wrong.stderr
    login = "\n".join(f"{name}={os.environ[name.upper()]}" for name in ("aws_access_key_id", "aws_secret_access_key"))
    (tmp_path / "credentials").write_text(f"[plant]\n{login}\n")
    profile = {"AWS_PROFILE": "plant", "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials")}
    found = said("check", PHOTOS, "--json", env=profile | {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""})
    assert json.loads(found.stdout)["classes"] == sightmill.check(PHOTOS).classes == dict.fromkeys(COLOURS, 30)

    said("init", "ws", "--data", PHOTOS)
    assert sightmill.run(PHOTOS, tmp_path / "ws", {"train.epochs": 2, "train.batch_size": 4}).version == 1
    assert json.loads(said("evaluate", "s3://factory/new", "-w", "ws", "--json").stdout)["examples"] == 6
    assert sightmill.evaluate(PHOTOS, tmp_path / "ws").trained_on > 60
    rows = said("predict", "s3://factory/new", "-w", "ws", "--format", "json", "--explain", "why.html").stdout
    assert [row["path"] for row in json.loads(rows)] == new
    assert new[0] in (tmp_path / "why.html").read_text()
    assert "Added 6 rows" in said("predict", "s3://factory/new", "-w", "ws", "--append", "a.csv", "--sort", "by").stdout

    picks = [row["path"] for row in json.loads(said("pick", "s3://factory/new", "-w", "ws", "--format", "json").stdout)]
    assert picks
    assert set(picks) <= set(new)
    (tmp_path / "said.csv").write_text(f"path,label\n{picks[0]},red\n")
    said("review", "-w", "ws", "--import", "said.csv")
    said("review", "-w", "ws", "--export", "all.csv")
    exported = {row["path"] for row in csv.DictReader((tmp_path / "all.csv").read_text().splitlines())}
    assert exported == {picks[0], *(f"{PHOTOS}/{name}/{number}.png" for name in COLOURS for number in range(30))}
    assert sum(sightmill.check(tmp_path / "all.csv", folder=PHOTOS).classes.values()) == 91

    (tmp_path / "said.csv").write_text("path,label\ns3://factory/loose/a.png,red\n")
    assert "Imported 1 label" in said("review", "s3://factory/loose", "-w", "fresh", "--import", "said.csv").stdout
