"""A team's own servers: a bucket in SeaweedFS, and MLflow on PostgreSQL."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from buckets import client, seaweed, upload
from support import BIN, COLOURS, background, command, git, verdict, versions, wait_for, write_classes, write_image

from sightmill.core import ports
from sightmill.services.servers import answers
from sightmill.workspace.layout import Workspace

pytestmark = pytest.mark.soak
QUICK = ["-S", "train.epochs=3", "-S", "train.batch_size=4"]


@contextmanager
def postgres():
    """Yields its address. It will not run as root."""
    found = [shutil.which("initdb"), *map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    if not (initdb := next(filter(None, found), None)):
        pytest.skip("PostgreSQL is not installed")
    port, user = ports.free(), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            program = Path(initdb).with_name(program)
            subprocess.run([program, "-D", f"{folder}/data", *arguments], user=user, cwd=folder, check=True)

        run("initdb", "--username", "team", "--auth", "trust")
        run("pg_ctl", "start", "--log", f"{folder}/log", "-o", f"-h {ports.LOOPBACK} -p {port} -k {folder}")
        try:
            yield f"postgresql+psycopg2://team@{ports.LOOPBACK}:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode", "immediate")


def test_workspace_on_a_bucket_is_lost_and_cloned(tmp_path):
    photos, ws = write_classes(tmp_path / "photos", 90), tmp_path / "ws"
    with seaweed(tmp_path / "weed") as env:
        # DVC wants a file there.
        (config := tmp_path / "aws").touch()
        env["AWS_CONFIG_FILE"] = str(config)

        def sightmill(*arguments):
            return command("sightmill", *arguments, cwd=tmp_path, env=env).stdout

        def label(name, colour):
            write_image(tmp_path / "loose" / name, COLOURS[colour])
            (tmp_path / "loose/labels.csv").write_text(f"path,label\n{name},{colour}\n")
            sightmill("review", "-w", ws, "--import", "loose/labels.csv")

        def all_about():
            sightmill("review", "-w", ws, "--export", "labels.csv")
            said = [sightmill("predict", "loose", "-w", ws, "--model", n, "--format", "json") for n in (1, 2)]
            return versions(ws), list(map(json.loads, said)), (tmp_path / "labels.csv").read_text()

        (s3 := client(env)).create_bucket(Bucket="team")
        upload(s3, photos, "team", "photos")

        assert "nothing is backed up" in sightmill("run", "s3://team/photos", "-w", ws, *QUICK)
        label("first.png", "red")
        assert "backed up" not in sightmill("run", "-w", ws)
        assert verdict(Workspace.at(ws))["champion"] == 2
        sightmill("promote", 1, "-w", ws)
        label("second.png", "blue")
        git("init", "--bare", "origin.git", cwd=tmp_path)
        git("remote", "add", "origin", tmp_path / "origin.git", cwd=ws)
        command("dvc", "remote", "add", "--default", "store", "s3://team/backup", cwd=ws)
        sightmill("push", "-w", ws)
        before = all_about()
        assert before[2].count("added") == 2
        assert before[1][0] != before[1][1]

        shutil.rmtree(ws)
        assert "Cloned 2 versions, of which 1 is the champion" in sightmill("clone", "origin.git", "ws")
        assert all_about() == before
        said = sightmill("run", "-w", ws)
        found = verdict(Workspace.at(ws))
        assert (found["version"], found["outcome"], found["comparison"]["version"]) == (3, "needs approval", 1), said
        sightmill("push", "-w", ws)
        history = subprocess.run(["git", "log", "--all", "-p"], cwd=tmp_path / "origin.git", capture_output=True)
        assert b"listing" in history.stdout
        assert env["AWS_SECRET_ACCESS_KEY"].encode() not in history.stdout


@contextmanager
def mlflow_server(database, folder):
    """Yields its address."""
    folder.mkdir()
    port, quiet = ports.free(), {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    options = "--backend-store-uri", database, "--port", port, "--workers", 1
    with background(BIN / "mlflow", "server", *options, cwd=folder, env=quiet) as server:
        wait_for(lambda: answers(port, "/health"), server, 1)
        yield f"http://{ports.LOOPBACK}:{port}"


def test_workspace_moves_to_an_mlflow_server_on_postgresql_and_then_to_a_registry_apart(tmp_path, images):
    def moves(number, env):
        command("sightmill", "run", "-w", ws, "-S", f"train.seed={number}", env=env)
        assert [(v["version"], v["verdict"]) for v in versions(ws, env)] == [(number, "needs approval")]
        command("sightmill", "promote", number, "-w", ws, env=env)
        assert "blue " in command("sightmill", "predict", images / "blue/0.png", "-w", ws, env=env).stdout

    command("sightmill", "run", images, "-w", ws := tmp_path / "ws", *QUICK)
    with postgres() as database, mlflow_server(database, tmp_path / "runs") as runs:
        moves(2, {"MLFLOW_TRACKING_URI": runs})
        moves(3, {"MLFLOW_TRACKING_URI": runs, "MLFLOW_REGISTRY_URI": f"sqlite:///{tmp_path}/registry.db"})
    assert [version["version"] for version in versions(ws)] == [1]
