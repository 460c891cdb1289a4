"""Long trials of unattended operation, against the real servers. `make soak` runs them."""

import os
import random
import shutil
import signal
import subprocess
from contextlib import suppress
from itertools import pairwise
from statistics import median

import psutil
import pygit2
import pytest
import reviewing
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from running import classify, schedule, serving, up
from support import (
    BIN,
    COLOURS,
    STAGES,
    background,
    command,
    git,
    kill,
    make_workspace,
    read_until,
    set_params,
    survivors,
    verdict,
    versions,
    wait_for,
    write_classes,
    write_image,
)

from sightmill.artifacts import Card
from sightmill.core import ports
from sightmill.core.storage import file_digest
from sightmill.services.servers import answers, using
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import open_store

pytestmark = pytest.mark.soak
PASSWORD, TOKEN = "pl4nted-w0rd", "pl4nted-t0ken"
SETTINGS = {"train.batch_size": 8, "retrain.quiet_seconds": 1}


@pytest.fixture
def images(tmp_path):
    """Enough for the gate to compare two versions."""
    return write_classes(tmp_path / "images", 90)


@pytest.fixture
def workspace(tmp_path, images):
    workspace = make_workspace(tmp_path / "ws", images, SETTINGS)
    schedule(workspace, None)
    return workspace


def run(workspace):
    return command("sightmill", "run", cwd=workspace.root)


def add_images(images, name):
    """Two of each, since one alone may go to the test split, which makes no version."""
    write_classes(images, 2, prefix=f"{name}-")


def size(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def statuses(workspace):
    store = open_store(workspace)
    return sorted(run.info.status for run in store.client.search_runs([store.experiment_id()]))


def test_schedule_fires_by_itself_and_outlives_a_kill_of_everything(workspace, images):
    run(workspace)
    schedule(workspace, "* * * * *")
    add_images(images, "new")
    workspace.log("train").unlink()
    with up(workspace) as services:
        wait_for(workspace.log("train").exists, services.process)
        kill(services.process)
    with up(workspace) as services:

        def messages():
            return [run["state"]["message"] for run in services.ended_runs() if run["state_name"] == "Completed"]

        wait_for(lambda: "Nothing changed" in str(messages()), services.process, 2)
        assert messages()[-2:] == ["Version 2: promoted", "Nothing changed since version 2, so nothing was trained"]
        assert "CRASHED" in [run["state_type"] for run in services.ended_runs()]
        assert all(run["auto_scheduled"] for run in services.ended_runs() if run["deployment_id"])
    assert [version["champion"] for version in versions(workspace.root)] == [False, True]


def test_nightly_runs_use_the_decisions_and_a_relabel_trains_in_full(workspace, images, tmp_path):
    run(workspace)
    picked = reviewing.new_image(tmp_path, "picked.png")
    known = next(
        path for path in sorted(images.glob("red/*")) if reviewing.used(workspace)[file_digest(path)][1] == "train"
    )
    with up(workspace) as services:
        for number, (file, name, base) in enumerate(((picked, "red", 1), (known, "blue", None)), start=2):
            reviewing.label(workspace, file, name)
            assert services.run("retrain/nightly")["message"].startswith(f"Version {number}: ")
            assert file_digest(file) in Card.read(open_store(workspace).export_of(number)).seen[name]
            assert reviewing.used(workspace)[file_digest(file)] == (name, "train")
            assert verdict(workspace)["base"] == base


def shuffle_labels(images, paths):
    labels = [path.parent.name for path in paths]
    random.Random(0).shuffle(labels)
    for path, label in zip(paths, labels, strict=True):
        path.rename(images / label / f"{path.parent.name}-{path.name}")


def test_shuffled_labels_are_rejected_and_a_well_learned_class_is_promoted(workspace, images, tmp_path):
    run(workspace)
    clean, probe = shutil.copytree(images, tmp_path / "clean"), write_image(tmp_path / "probe.png", COLOURS["red"])
    tests = {line.split(",")[0] for line in (workspace.reports / "predictions.csv").read_text().splitlines()}

    def reset():
        shutil.rmtree(images)
        shutil.copytree(clean, images)

    with up(workspace) as services, serving(workspace) as url:
        for number, spared in ((2, tests), (3, set())):
            shuffle_labels(images, [p for p in sorted(images.glob("*/*")) if str(p.relative_to(images)) not in spared])
            state = services.run("retrain/nightly")
            assert state["type"] == "COMPLETED"
            assert state["message"] == f"Version {number}: rejected"
            assert classify(url, probe)["label"] == "red"
            assert classify(url, probe)["version"] == 1
            reset()
        write_classes(images, 60, {"yellow": (200, 200, 40)})
        assert services.run("retrain/nightly")["message"] == "Version 4: promoted"
        wait_for(lambda: classify(url, images / "yellow/0.png")["label"] == "yellow", services.process, 1)


def test_two_runs_by_any_two_routes_make_one_version(workspace, images):
    routes = {"run": [BIN / "sightmill", "run"], "repro": [BIN / "dvc", "repro"]}
    routes["deployment"] = [BIN / "prefect", "deployment", "run", "train/default", "--watch"]
    pairs = [(first, second) for first in routes for second in routes if first <= second]
    with up(workspace) as services:
        # As a user of an earlier release still has it.
        env = {"PREFECT_API_URL": services.api}
        for number, (first, second) in enumerate(pairs, start=1):
            add_images(images, number)
            with (
                background(*routes[first], cwd=workspace.root, env=env) as one,
                background(*routes[second], cwd=workspace.root, env=env) as other,
            ):
                results = [(process.communicate(timeout=900)[0], process.returncode) for process in (one, other)]
            assert 0 in [status for _, status in results], results
            for said, status in results:
                assert status == 0 or any(why in said for why in ("Another run", "busy", "acquire lock")), said
            assert len(versions(workspace.root)) == number
    assert "nothing new to register" in run(workspace).stdout
    assert statuses(workspace) == ["FINISHED"] * len(pairs)


def test_cancelling_stops_the_stage_and_takes_back_the_params(workspace):
    before = workspace.params.read_bytes()
    with up(workspace) as services:
        idle = set(psutil.Process(services.process.pid).children(recursive=True))
        run_id = services.start("train/default", params={"train.epochs": 5000})
        wait_for(lambda: list(workspace.cache("checkpoints").glob("*/history.json")), services.process)
        family = set(psutil.Process(services.process.pid).children(recursive=True)) - idle
        services.ask(f"flow_runs/{run_id}/set_state", {"state": {"type": "CANCELLING"}})
        assert services.finish(run_id)["type"] == "CANCELLED"
        assert [process.cmdline() for process in survivors(family)] == []
    assert workspace.params.read_bytes() == before
    assert versions(workspace.root) == []
    assert statuses(workspace) == ["KILLED"]


def test_kill_in_each_stage_leaves_the_champion_serving_and_one_new_version(workspace, images):
    # Each is there once its stage is well under way.
    signs = {
        "ingest": lambda: (workspace.images / "blue/ingest-0.png").exists(),
        "convert": lambda: list(workspace.records.glob("train-*")),
        "preprocess": lambda: list(workspace.root.glob("outputs/tmp*")),
        "train": lambda: len(list(workspace.cache("checkpoints").glob("*/history.json"))) > number,
        "export": lambda: list(workspace.export.glob("tmp*/*")),
        "evaluate": lambda: (workspace.reports / "predictions.csv").exists(),
        "register": lambda: len(list(workspace.store.glob("artifacts/models/*"))) > number,
    }
    run(workspace)
    with serving(workspace) as url:
        for number, stage in enumerate(STAGES, start=1):
            add_images(images, stage)
            workspace.log(stage).unlink()
            with background(BIN / "sightmill", "run", cwd=workspace.root) as process:
                wait_for(lambda stage=stage: workspace.log(stage).exists() and signs[stage](), process, 0.005)
                family = psutil.Process(process.pid).children(recursive=True)
                # Every other time the command alone, whose processes must not outlive it.
                kill(process) if number % 2 else process.kill()
                assert survivors(family) == []
            assert classify(url, images / "blue/0.png")["label"] == "blue"
            assert f"Version   {number + 1}" in run(workspace).stdout
            assert len(versions(workspace.root)) == number + 1
    assert statuses(workspace) == ["FINISHED"] * 8


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_full_disk_leaves_the_champion_serving_and_the_next_run_makes_one_version(small_disk, images):
    workspace, ballast = make_workspace(small_disk / "ws", images, SETTINGS), small_disk / "ballast"

    def fill():
        with suppress(OSError), ballast.open("ab", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass

    run(workspace)
    with serving(workspace) as url:
        for number, stage in enumerate([None, "convert", "train", "export", "register"], start=2):
            add_images(images, number)
            workspace.log(stage).unlink() if stage else fill()
            with background(BIN / "sightmill", "run", cwd=workspace.root) as process:
                if stage:
                    wait_for(workspace.log(stage).exists, process, 0.005)
                while process.poll() is None:
                    fill()
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.02)
                said = process.stdout.read()
            assert process.returncode != 0, said
            assert "Traceback" not in said, said
            assert "disk" in said.splitlines()[-1], said
            assert classify(url, images / "blue/0.png")["label"] == "blue"
            ballast.unlink()
            assert f"Version   {number}" in run(workspace).stdout
            assert len(versions(workspace.root)) == number


def test_twenty_retrains_level_off_and_can_still_be_rolled_back_and_restored(workspace, images, tmp_path):
    command("dvc", "remote", "add", "--default", "store", tmp_path / "remote", cwd=workspace.root)
    run(workspace)
    sizes = []
    with up(workspace) as services:
        for number in range(2, 22):
            add_images(images, number)
            assert services.run("retrain/nightly")["message"] == f"Version {number}: promoted"
            # Prefect's database has a write-ahead log that comes and goes, and forgets runs by their age.
            sizes.append(size(workspace.root) - size(workspace.prefect))
    model = size(open_store(workspace).export_of(21))
    # The median, since one model more or fewer is kept as the base of the short retrainings moves on.
    growth = median(after - before for before, after in pairwise(sizes[-11:]))
    print(f"Sizes {sizes}; {growth:,.0f} bytes a run against {sizes[1] - sizes[0]:,} before pruning; a model {model:,}")
    assert growth < model / 2
    assert sizes[-1] - sizes[-11] < sizes[1] - sizes[0] + model
    bases = {int(open_store(workspace).find(number).tags.get("base", number)) for number in (19, 20, 21)}
    assert {version["version"] for version in versions(workspace.root) if not version["pruned"]} == {19, 20, 21, *bases}

    command("sightmill", "promote", 20, cwd=workspace.root)
    assert "blue " in command("sightmill", "predict", images / "blue/0.png", cwd=workspace.root).stdout
    assert "removed by `prune`" in command("sightmill", "promote", 3, cwd=workspace.root, check=False).stderr

    shutil.rmtree(images)
    git("clone", workspace.root, clone := tmp_path / "clone", cwd=tmp_path)
    command("dvc", "remote", "add", "--default", "store", tmp_path / "remote", cwd=clone)
    for folder, number in ((workspace.root, 3), (clone, 1), (clone, 3)):
        git("checkout", f"classifier/v{number}", "--", "params.yaml", "dvc.lock", cwd=folder)
        fetch = "pull" if folder == clone else "checkout"
        command("dvc", fetch, "--force", "snapshot/images", "snapshot/index.json", "snapshot/ledger.csv", cwd=folder)
        assert len(list(folder.glob("snapshot/images/blue/*"))) == 88 + 2 * number

    git("checkout", "--force", "classifier/v21", cwd=clone)
    shutil.copytree(workspace.store, clone / "mlflow", dirs_exist_ok=True)
    command("dvc", "pull", "--force", cwd=clone)
    said = command("dvc", "repro", cwd=clone, env={"PATH": f"{BIN}:{os.environ['PATH']}"}).stdout
    assert "Version   21, from an earlier run" in said
    assert "Running stage 'train'" not in said
    assert open_store(Workspace.open(clone)).export_of("champion").is_relative_to(clone)


def test_teams_own_servers_and_remote_are_used_and_their_password_is_written_nowhere(tmp_path, images, mock_server):
    (team := tmp_path / "team").mkdir()
    prefect, mlflow = ports.free(), ports.free()
    login, sent = f"http://ana:{PASSWORD}@127.0.0.1", []
    env = {"PREFECT_API_URL": f"{login}:{prefect}/api", "MLFLOW_TRACKING_URI": f"{login}:{mlflow}"}
    # It fails, so that the failure is logged.
    webhook = mock_server(lambda request: sent.append(request.body.decode()) or (500, {}, b""))
    quiet = {"PREFECT_HOME": str(team), "PREFECT_UI_ENABLED": "0", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    workspace = make_workspace(tmp_path / "ws", images, SETTINGS)
    schedule(workspace, None)
    command("dvc", "remote", "add", "photos", images.parent, cwd=workspace.root)
    command("dvc", "import-url", "remote://photos/images", "photos", cwd=workspace.root)
    set_params(workspace, {"data.path": "photos", "notify.block": "custom-webhook/alerts"})
    with (config := workspace.root / ".dvc/config").open("a") as file:
        file.write(f"['remote \"nas\"']\n    url = {login}:{ports.free()}\n    password = {PASSWORD}\n")
    with (
        background(BIN / "prefect", "server", "start", "--port", prefect, cwd=team, env=quiet) as first,
        background(BIN / "mlflow", "server", "--port", mlflow, "--workers", 1, cwd=team, env=quiet) as second,
    ):
        # Nobody reads their logs, which would fill the pipes.
        drains = [subprocess.Popen(["cat"], stdin=p.stdout, stdout=subprocess.DEVNULL) for p in (first, second)]
        wait_for(lambda: answers(prefect, "/api/health") and answers(mlflow, "/health"), first, 1)
        with using({"PREFECT_API_URL": f"http://127.0.0.1:{prefect}/api"}):
            address = f"{webhook}/{TOKEN}"
            CustomWebhookNotificationBlock(name="test", url=address, json_data={"text": "{{body}}"}).save("alerts")
        said = str(vars(command("sightmill", "run", cwd=workspace.root, env=env)))
        with up(workspace, env) as services, serving(workspace, env) as url:
            assert classify(url, images / "blue/0.png")["version"] == 1
            add_images(images, "new")
            assert services.run("retrain/nightly")["message"] == "Version 2: promoted"
            assert len(services.ended_runs()) == 2
            wait_for(lambda: classify(url, images / "blue/0.png")["version"] == 2, services.process, 1)
            os.kill(services.process.pid, signal.SIGINT)
            said += services.said + read_until(services.process, "Stopped")
        assert answers(prefect, "/api/health")
    assert [drain.wait() for drain in drains] == [0, 0]
    assert sum(verdict(workspace)["drift"]["new_mix"].values()) == 6
    assert not [*workspace.store.glob("*.db"), *workspace.root.glob(".sightmill/prefect/*.db")]

    assert len(sent) == 2
    assert "Could not notify" in said
    assert "pl4nted" not in said + str(sent)
    repository = pygit2.Repository(str(workspace.root))
    assert not [name for name in repository.odb if PASSWORD.encode() in repository[name].read_raw()]
    files = [path for folder in (workspace.root, team) for path in folder.rglob("*") if path.is_file()]
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == [config]
    # Prefect itself records a block's address when the block is saved.
    assert all(path.parent == team for path in files if TOKEN.encode() in path.read_bytes())
