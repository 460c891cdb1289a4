"""Start and watch the worker processes of a multi_worker training."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from sightmill.artifacts import StepMetrics
from sightmill.core import errors, ports, progress, storage
from sightmill.training import devices, heartbeats, tf_config
from sightmill.training.devices import Placement
from sightmill.training.plan import Plan

METRICS_PREFIX = "sightmill-metrics "
# The folder, among the trainings' checkpoints, in which the hosts of TF_CONFIG find the plan and each other.
_MEETING_PLACE = "cluster"
# A new network's loopback starts down, and `ip` is not on every machine. This sets its flags (SIOCSIFFLAGS) to
# IFF_UP, says so, and keeps the network in being until its standard input closes.
_HOLD_NETWORK = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
print("ready", flush=True)
sys.stdin.read()
"""
_Process = subprocess.Popen[str]
# A worker's number, with a line that it printed or, last, its exit status.
_Messages = SimpleQueue[tuple[int, str | int]]


def run_workers(plan: Plan, placement: Placement, report: Callable[[StepMetrics], None]) -> None:
    """Run this machine's workers to the end. If any worker fails, the others are stopped."""
    if member := tf_config.member():
        hearts = heartbeats.Heartbeats(plan.folder.parent / _MEETING_PLACE, member)
        storage.save(hearts.folder / "plan.json", plan)
        progress.note(f"Training with the {member.size - 1} other host(s) of TF_CONFIG, once they have joined")
        _run_host(placement, hearts, report)
        return
    storage.save(plan.folder / "plan.json", plan)
    with ExitStack() as stack:
        enter, workers = private_network(stack), []
        for number, config in enumerate(_local_configs(placement.replicas)):
            variables = {"TF_CONFIG": config, **_showing(placement.gpus[number : number + 1])}
            workers.append(_start(stack, enter, plan.folder / "plan.json", variables))
        _watch(workers, report, lambda: None)


def private_network(stack: ExitStack) -> list[str]:
    """What to put before a command to run it in a network that has only loopback, and lasts as long as `stack`.

    TensorFlow's cluster server listens on every interface, with no authentication, and cannot be told otherwise.
    """
    # Without privileges, a process must first have a user namespace of its own.
    for making, entering in (([], []), (["--map-root-user"], ["--user", "--preserve-credentials"])):
        command = ["unshare", "--net", *making, sys.executable, "-I", "-c", _HOLD_NETWORK]
        holder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        if holder.stdout and holder.stdout.readline():
            return ["nsenter", f"--target={holder.pid}", "--net", *entering]
    progress.note(
        "This system allows no private network namespace, so other machines can reach the workers' "
        "ports while they train. On an untrusted network, use runtime.strategy=mirrored."
    )
    return []


def join(checkpoints: Path, member: tf_config.Member) -> None:
    """Be one of the other hosts: wait for the chief's plan, and train on it."""
    hearts = heartbeats.Heartbeats(checkpoints / _MEETING_PLACE, member)
    progress.heading(f"Worker {member.rank}: waiting for the chief to start training. Ctrl-C if it has nothing to do.")
    hearts.wait_for_chief()
    plan = storage.load(hearts.folder / "plan.json", Plan)
    progress.heading(f"Worker {member.rank}: training")
    _run_host(devices.place(plan.runtime, len(devices.usable_gpus())), hearts, lambda point: None)
    progress.result(f"Worker {member.rank} has finished. The chief evaluates and registers the model.")


def _run_host(placement: Placement, hearts: heartbeats.Heartbeats, report: Callable[[StepMetrics], None]) -> None:
    def keep_in_touch() -> None:
        hearts.beat()
        hearts.check()

    state = heartbeats.FAILED
    try:
        with ExitStack() as stack:
            worker = _start(stack, [], hearts.folder / "plan.json", _showing(placement.gpus))
            _watch([worker], report, keep_in_touch)
        state = heartbeats.DONE
    finally:
        hearts.beat(state)


def _start(stack: ExitStack, prefix: list[str], plan_file: Path, variables: dict[str, str]) -> _Process:
    # A worker ends when its standard input closes, so none outlives this process.
    worker = subprocess.Popen(
        [*prefix, sys.executable, "-P", "-m", "sightmill.training.worker", plan_file],
        # Workers talk only to each other, and gRPC would send even that to a proxy.
        env=ports.without_proxies(os.environ) | variables | {progress.RELAY_VARIABLE: "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    stack.callback(worker.wait)
    stack.callback(worker.kill)
    return worker


def _watch(workers: Sequence[_Process], report: Callable[[StepMetrics], None], meanwhile: Callable[[], None]) -> None:
    messages: _Messages = SimpleQueue()
    for number, worker in enumerate(workers, start=tf_config.rank()):
        Thread(target=_listen, args=(number, worker, messages), daemon=True).start()
    running = len(workers)
    while running:
        meanwhile()
        try:
            number, message = messages.get(timeout=1)
        except Empty:
            continue
        if message == 0:
            running -= 1
        elif isinstance(message, int):
            raise errors.Failure(
                f"Worker {number} died (exit status {message}), so training was stopped. Run again to resume "
                "from the last checkpoint. If it ran out of memory, lower train.batch_size or runtime.replicas."
            )
        elif message.startswith(METRICS_PREFIX):
            report(StepMetrics(**json.loads(message.removeprefix(METRICS_PREFIX))))
        elif (event := progress.Event.parse(message)) and event.kind == "failure":
            raise errors.with_exit_code(event.exit_code, event.text)
        elif event and (event.kind == "note" or number == tf_config.rank()):
            progress.emit(event)


def _listen(number: int, worker: _Process, messages: _Messages) -> None:
    for line in worker.stdout or ():
        messages.put((number, line))
    messages.put((number, worker.wait()))


def _local_configs(count: int) -> list[str]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        cluster = {"worker": [f"127.0.0.1:{listener.getsockname()[1]}" for listener in sockets]}
    return [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": number}}) for number in range(count)]


def _showing(gpus: tuple[int, ...]) -> dict[str, str]:
    """Card numbers count within what this process was itself shown."""
    shown = os.environ.get("CUDA_VISIBLE_DEVICES")
    return {"CUDA_VISIBLE_DEVICES": ",".join(shown.split(",")[gpu] if shown else str(gpu) for gpu in gpus)}
