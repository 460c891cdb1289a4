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
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from sightmill.core import processes

_VARIABLE = "SIGHTMILL_LAUNCHER"
# With nothing to do these need no library, and are quicker alone than waiting for the imports.
_LIGHT_STAGES = ("ingest", "register")
_PRELOADED = (
    "sightmill.cli",
    "sightmill.stages.runner",
    "sightmill.stages.ingest",
    "sightmill.stages.convert",
    "sightmill.reports.data_report",
    "sightmill.stages.preprocess",
    "sightmill.stages.train",
    "sightmill.stages.export",
    "sightmill.stages.evaluate",
    "sightmill.stages.registration",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
)


@contextmanager
def running() -> Iterator[None]:
    """Stages that are started within this block are forks of one process."""
    if _VARIABLE in os.environ:
        yield
        return
    # Only this user can enter the folder, and so reach the socket.
    with tempfile.TemporaryDirectory(prefix="sightmill-") as folder:
        with socket.socket(socket.AF_UNIX) as listener, _address(folder) as address:
            listener.bind(address)
            listener.listen()
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno()), folder],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                preexec_fn=processes.end_with_parent,
            )
        os.environ[_VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[_VARIABLE]
            process.kill()
            process.wait()


def hand_over(stage: str) -> None:
    """Have a fork run this command, and exit as it does. Returns if there is no launcher to do so."""
    folder = os.environ.pop(_VARIABLE, None)
    if folder is None or (stage in _LIGHT_STAGES and not Path(folder, "ready").exists()):
        return
    connection = socket.socket(socket.AF_UNIX)
    try:
        with _address(folder) as address:
            connection.connect(address)
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(json.dumps([sys.argv, str(Path.cwd()), dict(os.environ)]).encode() + b"\n")
        if not connection.recv(1):
            return
    except OSError:
        return
    # The fork takes a closed connection as SIGTERM, and answers when it has cleaned up.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: connection.shutdown(socket.SHUT_WR))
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
        sys.argv, folder, environment = json.loads(connection.makefile("rb").readline())
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        connection.sendall(b".")
        threading.Thread(target=_end_with_caller, args=[connection], daemon=True).start()
        status = sys.modules["sightmill.cli"].execute()
        processes.finish()
    finally:
        with suppress(OSError):
            connection.sendall(bytes([status]))
        os._exit(status)


def _end_with_caller(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    _launch(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
