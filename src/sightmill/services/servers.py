"""Run servers as child processes, and stop them together."""

import http.client
import os
import re
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, suppress

import psutil

from sightmill.core import Failure, processes
from sightmill.core.errors import DamagedFile
from sightmill.core.ports import LOOPBACK
from sightmill.workspace.layout import Workspace

_SECONDS_TO_START = 300
_SECONDS_TO_STOP = 20


class Services(AbstractContextManager["Services"]):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._running: dict[str, subprocess.Popen[str]] = {}

    def __exit__(self, *_: object) -> None:
        # The last started is the first stopped, so that a worker can still tell its server.
        for process in reversed(self._running.values()):
            _stop(process)

    def start(self, name: str, module: Sequence[str], settings: dict[str, str]) -> None:
        log = self._workspace.log(name)
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("wb") as output:
            # In a session of its own, away from the terminal's Ctrl-C, which would stop them all at once, in no order.
            options = {"stdout": output, "stderr": output, "start_new_session": True}
            self._running[name] = processes.start(module, self._workspace.root, settings, **options)

    def wait_for(self, name: str, port: int, path: str) -> None:
        deadline = time.monotonic() + _SECONDS_TO_START
        while not answers(port, path):
            self.require_alive()
            if time.monotonic() > deadline:
                raise Failure(f"{name} did not answer in {_SECONDS_TO_START} s. See {self._workspace.log(name)}.")
            time.sleep(0.1)

    def require_alive(self) -> None:
        for name, process in self._running.items():
            if process.poll() is not None:
                said = self._workspace.log(name).read_text(errors="replace")
                if "prefect" in name and re.search("disk image is malformed|file is not a database", said):
                    raise DamagedFile(
                        f"{self._workspace.prefect / 'prefect.db'} is damaged. Restore it from a backup, or delete "
                        "its folder, which loses Prefect's blocks and its list of runs, but no model."
                    )
                raise Failure(f"{name} stopped, with status {process.returncode}. See {self._workspace.log(name)}.")


def answers(port: int, path: str) -> bool:
    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=10)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status == http.HTTPStatus.OK
        except (OSError, http.client.HTTPException):
            return False


def _stop(process: subprocess.Popen[str]) -> None:
    """With all that it started, some of which is in sessions of its own."""
    family: list[psutil.Process] = []
    with suppress(psutil.NoSuchProcess):
        family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_STOP)
    for ending in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, ending)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(ending)
        _, family = psutil.wait_procs(family, timeout=5)
    process.wait()
