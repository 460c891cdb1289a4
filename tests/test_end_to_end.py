"""The product as a user runs it: real commands, DVC, Prefect and MLflow."""

import os
import re
import shutil
import signal
import sqlite3
import zipfile
from contextlib import closing

import psutil
import pygit2
import pytest
from support import (
    BIN,
    CHECKOUT,
    COLOURS,
    STAGES,
    background,
    command,
    read_json,
    survivors,
    versions,
    wait_for,
    write_classes,
    write_image,
)

from sightmill.core import storage
from sightmill.core.workspace import Workspace

pytestmark = pytest.mark.slow


def stages_run(dvc_output):
    return re.findall(r"Running stage '(\w+)'", dvc_output)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel, built through an sdist from a copy of the checkout, and unpacked away from it."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("src", "flows", "tasks"):
        shutil.copytree(CHECKOUT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("*.egg-info"))
    for entry in pygit2.Repository(str(CHECKOUT)).index:
        if not entry.path.startswith(("src/", "flows/", "tasks/")):
            storage.write_bytes(folder / entry.path, (CHECKOUT / entry.path).read_bytes())
    command("uv", "build", "--quiet", "--python", BIN / "python", cwd=folder)
    with zipfile.ZipFile(next(folder.glob("dist/*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_wheel_holds_every_file_of_the_package(installed):
    def files(package):
        found = [path for top in ("", "flows", "tasks") for path in (package / top).rglob("*") if path.is_file()]
        return {path.relative_to(package) for path in found if "__pycache__" not in path.parts}

    assert files(installed / "sightmill") == files(CHECKOUT / "src/sightmill")


def test_sample_trains_once_whichever_route_runs_it(tmp_path, installed):
    env = {"PYTHONPATH": str(installed)}
    first = command("sightmill", "run", "-w", "ws", cwd=tmp_path, env=env)
    workspace = Workspace.open(tmp_path / "ws")
    assert read_json(workspace.reports / "metrics.json")["accuracy"] >= 0.95
    assert [line.split()[0] for line in first.stdout.splitlines()][:4] == ["Accuracy", "Version", "Verdict", "Next"]
    assert not re.search("WARNING|INFO|tensorflow", first.stderr)
    with closing(sqlite3.connect(workspace.root / ".sightmill/prefect/prefect.db")) as prefect:
        tasks = prefect.execute("select name, state_type from task_run order by start_time").fetchall()
    assert tasks == [(stage, "COMPLETED") for stage in STAGES]

    lock = (workspace.root / "dvc.lock").read_text()
    assert stages_run(command("dvc", "repro", cwd=workspace.root, env=env).stdout) == ["ingest", "register"]
    second = command("sightmill", "run", cwd=workspace.root, env=env)
    assert second.stderr.count("Up to date") == 5
    assert "nothing new to register" in second.stdout
    assert (workspace.root / "dvc.lock").read_text() == lock
    assert [(version["version"], version["champion"]) for version in versions(workspace.root)] == [(1, True)]

    cached = {storage.file_digest(path) for path in (workspace.root / ".dvc/cache").rglob("*") if path.is_file()}
    assert storage.file_digest(next(workspace.images.rglob("*.png"))) in cached
    assert not cached & set(map(storage.file_digest, workspace.records.glob("*.tfrecord")))


def test_dvc_reruns_what_a_change_affects_and_a_failure_leaves_the_champion(tmp_path):
    images, root = write_classes(tmp_path / "images"), tmp_path / "ws"
    (images / "red/broken.jpg").write_text("not a photo")
    command("sightmill", "init", root, "--data", images)
    workspace = Workspace.open(root)
    workspace.params.write_text(re.sub(r"epochs: \d+", "epochs: 8", workspace.params.read_text()))

    with background(BIN / "dvc", "repro", cwd=root) as run:
        wait_for(workspace.log("convert").exists, run)
        late = write_image(images / "blue/late.png", COLOURS["blue"])
        output, _ = run.communicate(timeout=600)
    assert run.returncode == 0, output
    assert "red/broken.jpg" in output
    assert read_json(workspace.reports / "data.json")["classes"] == {"blue": 30, "green": 30, "red": 30}

    assert stages_run(command("dvc", "repro", cwd=root).stdout) == list(STAGES)
    assert read_json(workspace.reports / "data.json")["classes"]["blue"] == 31

    workspace.params.write_text(workspace.params.read_text().replace("epochs: 8", "epochs: 9"))
    assert stages_run(command("dvc", "repro", cwd=root).stdout) == ["ingest", *STAGES[3:]]
    before = versions(root)
    assert [version["verdict"] for version in before] == ["promoted", "needs approval", "needs approval"]

    failed = command("sightmill", "run", "-S", "runtime.gpus=[63]", cwd=root, check=False)
    assert (failed.returncode, failed.stdout, failed.stderr.count("Error")) == (2, "", 1)
    assert "asks for GPU 63" in failed.stderr.splitlines()[-1]
    assert versions(root) == before
    assert command("sightmill", "predict", late, "--format", "csv", cwd=root).stdout.split(",")[-2] == "blue"

    # The first version's tag brings back the images that it was trained on.
    repository = pygit2.Repository(str(root))
    (root / "dvc.lock").write_bytes(repository.revparse_single("classifier/v1:dvc.lock").data)
    command("dvc", "checkout", "--force", cwd=root)
    assert len(list(workspace.images.glob("blue/*"))) == 30
    # A tag is made before its own verdict, so it must not bring back the one before.
    (root / "dvc.lock").write_bytes(repository.revparse_single("classifier/v2:dvc.lock").data)
    command("dvc", "checkout", "--force", cwd=root)
    assert read_json(workspace.verdict)["version"] == 3

    # With more images, a flow goes on from the last full training.
    write_image(images / "blue/later.png", COLOURS["blue"])
    short = command("sightmill", "run", "-S", "runtime.gpus=auto", cwd=root)
    assert "short retraining of version 3" in short.stderr
    assert [read_json(workspace.verdict)[key] for key in ("version", "base")] == [4, 3]


def test_ctrl_c_says_how_to_go_on_and_leaves_no_process(workspace):
    with background(BIN / "sightmill", "run", cwd=workspace.root) as run:
        wait_for(workspace.log("preprocess").exists, run)
        family = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        output, _ = run.communicate(timeout=120)
        assert survivors(family) == []
    assert (run.returncode, output.splitlines()[-1][:11]) == (130, "Interrupted"), output
