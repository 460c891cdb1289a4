"""Import the libraries once for a whole flow run, and not once for each stage.

A flow starts this module as a process, which imports them and then waits. `sightmill stage`, which DVC
starts as usual, hands it its streams, folder and environment, and a fork does the work. Importing
runs no TensorFlow operation and touches no GPU, so each fork starts as clean as a new process.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from sightmill.core import processes, progress, terminal
from sightmill.workspace.layout import STAGES, Workspace

VARIABLE = "SIGHTMILL_LAUNCHER"
# With nothing to do these need no TensorFlow, and are quicker alone than waiting for the imports.
_LIGHT_STAGES = ("ingest", "register")
_PRELOADED = (
    *(f"sightmill.stages.{name}" for name in (*STAGES, "runner")),
    "sightmill.workspace.writer",
    "sightmill.reports.data_report",
    "sightmill.reports.model_report",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
)


@contextmanager
def running(log: Path) -> Iterator[None]:
    """Stages that are started within this block are forks of one process."""
    if VARIABLE in processes.environment():
        yield
        return
    log.parent.mkdir(parents=True, exist_ok=True)
    # Only this user can enter the folder, and so reach the socket.
    with tempfile.TemporaryDirectory(prefix="sightmill-") as folder:
        with socket.socket(socket.AF_UNIX) as listener, _address(folder) as address, log.open("wb") as output:
            listener.bind(address)
            listener.listen()
            module = [__name__, str(listener.fileno()), folder]
            process = processes.start(module, None, {}, stdout=output, stderr=output, pass_fds=[listener.fileno()])
        try:
            with processes.passing_on({VARIABLE: folder}):
                yield
        finally:
            process.kill()
            process.wait()


def run_stage(name: str) -> None:
    """In a fork of the launcher, if there is one, and then exit as that does; or else in this process."""
    # Killing DVC alone would leave its stage running.
    processes.end_with_parent()
    folder = os.environ.get(VARIABLE)
    if folder and (name not in _LIGHT_STAGES or Path(folder, "ready").exists()):
        with suppress(OSError):
            _hand_over(name, folder)
        progress.note("This stage starts slowly, since the launcher has stopped. See .sightmill/logs/launcher.log")
    _run_here(name)


def _run_here(name: str) -> None:
    processes.interrupt_on_signals()
    from sightmill.stages import runner
    from sightmill.workspace.writer import writing

    workspace = Workspace.of_stage()
    if name in STAGES:
        terminal.divert_libraries(workspace.log(name))
    if name != "train":
        # Otherwise TensorFlow would reserve every card, including those that other trainings use.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with writing(workspace):
        runner.run_stage(name, workspace)


def _hand_over(name: str, folder: str) -> None:
    connection = socket.socket(socket.AF_UNIX)
    with _address(folder) as address:
        connection.connect(address)
    socket.send_fds(connection, [b"."], [0, 1, 2])
    connection.sendall(json.dumps([name, str(Path.cwd()), dict(os.environ)]).encode() + b"\n")
    if not connection.recv(1):
        return
    # The fork takes a closed connection as SIGTERM, and answers when it has cleaned up.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: connection.shutdown(socket.SHUT_WR))
    with suppress(OSError):
        if status := connection.recv(1):
            os._exit(status[0])
    signal.raise_signal(signal.SIGKILL)


@contextmanager
def _address(folder: str) -> Iterator[str]:
    """By way of a descriptor, since a socket's path may be only about 100 bytes long."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/socket"
    finally:
        os.close(descriptor)


def _launch(listener: socket.socket, folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Nothing that is imported becomes garbage, so looking for any only costs time.
    gc.disable()
    for module in _PRELOADED:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    (folder / "ready").touch()
    while True:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                listener.close()
                _become_stage(connection)


def _become_stage(connection: socket.socket) -> NoReturn:
    status = 1
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        atexit._clear()
        for number, descriptor in enumerate(socket.recv_fds(connection, 1, 3)[1]):
            os.dup2(descriptor, number)
            os.close(descriptor)
        name, folder, environment = json.loads(connection.makefile("rb").readline())
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        connection.sendall(b".")
        threading.Thread(target=_end_with_caller, args=[connection], daemon=True).start()
        status = processes.exit_status(lambda: _run_here(name))
        processes.finish()
    finally:
        # The caller exits as soon as it has the status, which interrupts this process.
        with suppress(OSError, KeyboardInterrupt):
            connection.sendall(bytes([status]))
        os._exit(status)


def _end_with_caller(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    _launch(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
