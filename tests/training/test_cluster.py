import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack

import psutil
import pytest
from support import BIN, background, read_json, run_stages, set_params, wait_for

from sightmill.artifacts import Training
from sightmill.core import Failure
from sightmill.registry import listing
from sightmill.training import cluster, heartbeats
from sightmill.training.tf_config import Member
from sightmill.workspace.versions.models import open_store

MULTI_WORKER = {"runtime.strategy": "multi_worker", "runtime.replicas": 2, "train.batch_size": 8, "train.epochs": 2}


@pytest.mark.slow
def test_mirrored_training_learns(prepared):
    set_params(prepared, MULTI_WORKER | {"runtime.strategy": "mirrored"})
    run_stages(prepared, "train", "evaluate")
    assert read_json(prepared.reports / "metrics.json")["accuracy"] == 1


@pytest.mark.slow
@pytest.mark.soak
def test_dead_worker_fails_the_stage_and_the_next_run_resumes(prepared, capsys, proxy, monkeypatch):
    set_params(prepared, MULTI_WORKER | {"train.epochs": 6, "runtime.checkpoint_seconds": 1})
    run_stages(prepared, last="ingest")
    with background(BIN / "sightmill", "stage", "train", cwd=prepared.root) as stage:
        wait_for(lambda: list(prepared.cache("checkpoints").glob("*/model.ckpt-[1-9]*.index")), stage)
        wait_for(
            lambda: "ckpt-0" not in next(prepared.cache("checkpoints").glob("*/checkpoint")).read_text()[:45], stage
        )
        workers = [
            child for child in psutil.Process(stage.pid).children() if "sightmill.training.worker" in child.cmdline()
        ]
        networks = {os.readlink(f"/proc/{process.pid}/ns/net") for process in workers}  # noqa: PTH115
        exposed = os.readlink("/proc/self/ns/net") in networks  # noqa: PTH115
        workers[1].kill()
        output, _ = stage.communicate(timeout=60)
    assert stage.returncode == 1
    assert len(workers) == 2
    assert len(networks) == 1
    assert "Worker 1 died" in output
    assert not any(worker.is_running() for worker in workers)
    assert exposed == ("other machines can reach" in output)

    for name, value in proxy.items():
        monkeypatch.setenv(name, value)
    run_stages(prepared, "train")
    assert "Resuming" in capsys.readouterr().err
    assert [epoch.epoch for epoch in Training.read(prepared.training).history.epochs] == list(range(1, 7))
    assert [version.accuracy for version in listing.versions(open_store(prepared))] == [1]


def test_programs_share_a_private_network_with_a_working_loopback():
    script = "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"
    with ExitStack() as stack:
        if not (enter := cluster.private_network(stack)):
            pytest.skip("this system allows no network namespaces")
        networks = [
            subprocess.check_output([*prefix, "readlink", "/proc/self/ns/net"]) for prefix in (enter, enter, [])
        ]
        subprocess.run([*enter, sys.executable, "-c", script], check=True)
    assert networks[0] == networks[1]
    assert networks[0] != networks[2]


def test_host_that_falls_silent_fails_the_others_and_one_that_finished_does_not(tmp_path, monkeypatch):
    chief, worker = (heartbeats.Heartbeats(tmp_path, Member(rank, 2)) for rank in range(2))
    worker.beat()
    chief.check()
    monkeypatch.setattr(heartbeats, "SILENCE_SECONDS", 0)
    with pytest.raises(Failure, match="Worker 1 stopped"):
        chief.check()
    worker.beat(heartbeats.DONE)
    chief.check()
    chief.check()


@pytest.fixture
def hosts():
    """Two network namespaces joined by a virtual cable, as command prefixes."""
    names = [f"sightmill-{uuid.uuid4().hex[:8]}" for _ in range(2)]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("making network namespaces needs iproute2 and root")
    try:
        steps = [f"netns add {names[1]}", f"link add eth0 netns {names[0]} type veth peer name eth0 netns {names[1]}"]
        for number, name in enumerate(names, start=1):
            steps += [
                f"-n {name} {step}"
                for step in (f"address add 10.9.0.{number}/24 dev eth0", "link set eth0 up", "link set lo up")
            ]
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


@pytest.mark.soak
def test_two_hosts_train_one_model_with_the_documented_command(prepared, hosts, proxy):
    set_params(prepared, MULTI_WORKER)

    def start(index):
        config = {"cluster": {"worker": ["10.9.0.1:2222", "10.9.0.2:2222"]}, "task": {"type": "worker", "index": index}}
        return background(
            *hosts[index], BIN / "sightmill", "run", cwd=prepared.root, env=proxy | {"TF_CONFIG": json.dumps(config)}
        )

    with start(1) as worker, start(0) as chief:
        said = [process.communicate(timeout=600)[0] for process in (chief, worker)]
    assert chief.returncode == 0, said
    assert worker.returncode == 0, said
    assert "Worker 1 has finished" in said[1]
    [folder] = (path.parent for path in prepared.cache("checkpoints").glob("*/history.json"))
    visits = [
        sum(tally["visits"] for tally in read_json(folder / f"margins-{name}.json").values()) for name in (0, 1, "val")
    ]
    # Each host took half of every batch, and each validation image was scored once an epoch.
    assert visits == [16 * 4, 16 * 4, 9 * 2]
    assert [(version.accuracy, version.champion) for version in listing.versions(open_store(prepared))] == [(1, True)]
