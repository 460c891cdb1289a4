"""The product as a user runs it: real commands, DVC, Prefect and MLflow."""

import compileall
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
    STAGES,
    background,
    command,
    read_json,
    run_stage,
    stages_run,
    survivors,
    versions,
    wait_for,
)

from sightmill.core import ports, processes, storage
from sightmill.services import launcher
from sightmill.workspace import dvc
from sightmill.workspace.layout import Workspace

pytestmark = pytest.mark.slow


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
    # As pip does.
    compileall.compile_dir(folder / "site", quiet=1)
    return folder / "site"


def test_wheel_holds_every_file_of_the_package(installed):
    def files(package):
        found = [path for top in ("", "flows", "tasks") for path in (package / top).rglob("*") if path.is_file()]
        return {path.relative_to(package) for path in found if "__pycache__" not in path.parts}

    assert files(installed / "sightmill") == files(CHECKOUT / "src/sightmill")


def test_sample_trains_once_whichever_route_runs_it(tmp_path, installed):
    # As on a service account behind a proxy. Nothing listens on that port.
    office = {"SHELL": "/usr/sbin/nologin", "http_proxy": f"http://127.0.0.1:{ports.free()}", "TF_CONFIG": "{}"}
    env = {"PYTHONPATH": str(installed)}
    first = command("sightmill", "run", "-w", "ws", cwd=tmp_path, env=env | office | {"no_proxy": "", "NO_PROXY": ""})
    workspace = Workspace.open(tmp_path / "ws")
    assert read_json(workspace.reports / "metrics.json")["accuracy"] >= 0.95
    assert [line.split()[0] for line in first.stdout.splitlines()][:4] == ["Accuracy", "Version", "Verdict", "Next"]
    assert not re.search("WARNING|INFO|tensorflow|launcher", first.stderr)
    with closing(sqlite3.connect(workspace.root / ".sightmill/prefect/prefect.db")) as prefect:
        tasks = prefect.execute("select name, state_type from task_run order by start_time").fetchall()
    assert tasks == [(stage, "COMPLETED") for stage in STAGES]

    made = dvc.current(workspace.dvc_lock)
    # From here on with the checkout's code, which is the same.
    assert stages_run(command("dvc", "repro", cwd=workspace.root).stdout) == ["ingest", "register"]
    # The verdict is no longer new.
    assert dict(made.items() - dvc.current(workspace.dvc_lock).items()).keys() == {"reports/verdict.json"}
    lock = (workspace.root / "dvc.lock").read_text()
    second = command("sightmill", "run", cwd=workspace.root)
    assert second.stderr.count("Up to date") == 5
    assert "nothing new to register" in second.stdout
    assert (workspace.root / "dvc.lock").read_text() == lock
    assert [(version["version"], version["champion"]) for version in versions(workspace.root)] == [(1, True)]

    cached = {storage.file_digest(path) for path in (workspace.root / ".dvc/cache").rglob("*") if path.is_file()}
    assert storage.file_digest(next(workspace.images.rglob("*.png"))) in cached
    assert not cached & set(map(storage.file_digest, workspace.records.glob("*.tfrecord")))


def test_stage_is_run_by_a_fork_of_the_launcher_or_says_that_it_is_not(workspace, tmp_path):
    run_stage("ingest", workspace)
    with launcher.running(tmp_path / "launcher.log"):
        env = processes.environment(PYTHONPROFILEIMPORTTIME="1")
        forked = command("sightmill", "stage", "convert", cwd=workspace.root, env=env)
    assert "63 train" in forked.stderr
    assert "tensorflow" not in forked.stderr + workspace.log("convert").read_text().replace("tensorflow/", "")
    assert "launcher has stopped" not in forked.stderr

    alone = command("sightmill", "stage", "convert", cwd=workspace.root, env={launcher.VARIABLE: str(tmp_path)})
    assert "63 train" in alone.stderr
    assert "launcher has stopped" in alone.stderr


def test_failed_stage_ends_a_flow_with_its_one_message_and_leaves_the_environment_alone(
    workspace, images, empty_prefect
):
    empty_prefect(workspace)
    for number in range(30):
        (images / f"red/cut{number}.jpg").write_text(f"cut short {number}")
    script = """
import os, sys, sightmill.cli
before = dict(os.environ)
status = sightmill.cli.processes.exit_status(sightmill.cli.app)
assert not [name for name in os.environ.keys() - before.keys() if name.startswith(("SIGHTMILL", "PREFECT"))]
os._exit(status)
"""
    failed = command("python", "-P", "-c", script, "run", cwd=workspace.root, check=False)
    assert failed.returncode == 2
    assert failed.stdout == ""
    assert failed.stderr.count("Error") == 1
    assert "raise data.max_skipped" in failed.stderr.splitlines()[-1]


@pytest.mark.cold
def test_ctrl_c_says_how_to_go_on_and_leaves_no_process(workspace, empty_prefect):
    empty_prefect(workspace)
    with background(BIN / "sightmill", "run", cwd=workspace.root) as run:
        wait_for(workspace.log("convert").exists, run)
        family = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        output, _ = run.communicate(timeout=120)
        assert survivors(family) == []
    assert run.returncode == 130, output
    assert output.splitlines()[-1].startswith("Interrupted"), output
