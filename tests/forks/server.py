"""Imports the libraries once, for the hundreds of commands that the tests and the flows start.

Each command is a fork, with the arguments, open files, folder and environment of the process that sitecustomize.py
stopped. It is not that process's child, so a test of processes themselves, or of what they import, is marked `cold`.
"""

import atexit
import fcntl
import gc
import importlib
import json
import logging
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

from sightmill.core import processes
from sightmill.workspace.layout import STAGES

_PRELOADED = (
    *("sightmill.cli", "dvc.cli.parser", "dvc.repo.reproduce", "dvc.repo.index", "dvc.parsing", "dvc.stage.cache"),
    *("scmrepo.git.backend.dulwich", "dulwich.porcelain", "networkx", "tf2onnx", "onnxruntime", "uvicorn"),
    *("mlflow.store.tracking.sqlalchemy_store", "mlflow.store.model_registry.sqlalchemy_store", "mlflow.pyfunc"),
    *("prefect.flows", "prefect.tasks", "prefect.flow_engine", "prefect.task_engine", "prefect.server.api.server"),
)


@contextmanager
def running():
    """Within this block, the commands that this process and its descendants start are forks."""
    from forks.sitecustomize import VARIABLE, read_at_start

    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        module, settings = ["server", str(listener.fileno())], {"PREFECT_HOME": folder}
        process = processes.start(module, None, settings, pass_fds=[listener.fileno()], **quiet)
        # So that a command fails, and does not wait, if the server has died.
        listener.close()
        os.environ[VARIABLE] = json.dumps([address, read_at_start()])
        try:
            yield
        finally:
            process.kill()
            process.wait()


def _serve(listener):
    # Many runs of pytest start no command at all.
    select.select([listener], [], [])
    gc.disable()
    for module in (*_PRELOADED, *(f"sightmill.stages.{name}" for name in STAGES)):
        importlib.import_module(module)
    # Prefect and tf2onnx each add a handler, which would print every program's log a second time.
    logging.root.handlers.clear()
    logging.root.setLevel(logging.WARNING)
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                listener.close()
                _supervise(connection)


def _supervise(connection):
    def end_with_caller():
        with suppress(OSError):
            connection.recv(1)
        with suppress(ProcessLookupError):
            os.killpg(fork, signal.SIGKILL)

    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        received = socket.recv_fds(connection, 1, 256)[1]
        with connection.makefile() as requests:
            request = json.loads(requests.readline())
        if (fork := os.fork()) == 0:
            connection.close()
            _become(received, *request)
        for descriptor in received:
            os.close(descriptor)
        connection.sendall(b"%d\n" % fork)
        threading.Thread(target=end_with_caller, daemon=True).start()
        connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]))
    finally:
        os._exit(0)


def _become(received, arguments, numbers, folder, environment):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # By way of higher numbers, since the two sets overlap.
    moved = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, 256) for descriptor in received]
    for descriptor in received:
        os.close(descriptor)
    for descriptor, number in zip(moved, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    # These two are worked out from the environment only once.
    tempfile.tempdir = None
    sys.modules["prefect.context"].refresh_global_settings_context()
    atexit._clear()
    status = 0
    try:
        if arguments[0] == "-m":
            sys.argv = arguments[1:]
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = arguments
            runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as ending:
        status = ending.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    processes.finish()
    os._exit(status)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
