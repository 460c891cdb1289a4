"""Run servers as child processes, Prefect's among them, and stop them together."""

import gc
import http.client
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress

import psutil
from starlette.types import ASGIApp, Receive, Scope, Send

from sightmill.core import Failure, locks, ports, processes, progress
from sightmill.core.errors import DamagedFile
from sightmill.core.guard import guarded
from sightmill.core.login import required
from sightmill.core.ports import LOOPBACK
from sightmill.services import addresses, env_file, logins, users_prefect
from sightmill.services.users_prefect import API_VARIABLE, KEY_VARIABLE, LOGIN_VARIABLE
from sightmill.workspace.layout import Workspace

ORIGINS_VARIABLE = "PREFECT_SERVER_CORS_ALLOWED_ORIGINS"
_REFUSAL = f"This server answers only its own pages, at {LOOPBACK} or localhost, and those in {ORIGINS_VARIABLE}."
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


@contextmanager
def prefect_server(workspace: Workspace) -> Iterator[None]:
    """The user's, that of `sightmill up`, or a temporary one, which starts while Prefect is being imported."""
    with Services(workspace) as services:
        settings, port = users_prefect.settings(workspace), None
        given, running = settings.get(API_VARIABLE), addresses.of_running(workspace)
        if running and (not given or users_prefect.is_same(given, running.prefect_api)):
            offered = logins.on_offer(workspace)
            settings |= addresses.prefect_settings(workspace) | offered if offered else {}
            settings.setdefault(API_VARIABLE, running.prefect_api)
        elif not given:
            own = logins.for_clients(f"http://{LOOPBACK}:{(port := ports.free())}/api", logins.login_from({}))
            _start_temporary(services, port, settings := addresses.prefect_settings(workspace) | own)
        # Left by an `up` that was killed.
        if not locks.is_held(workspace.services_lock):
            env_file.withdraw(workspace)
        from sightmill.services import deployments

        if port:
            services.wait_for("temporary-prefect", port, "/api/health")
        with using(settings):
            deployments.require_server()
            try:
                yield
            finally:
                deployments.flush()


@contextmanager
def using(settings: dict[str, str]) -> Iterator[None]:
    """Give these Prefect settings to this process's clients and to its children, for the length of the block."""
    import prefect.settings

    names = settings.keys() & {API_VARIABLE, LOGIN_VARIABLE, KEY_VARIABLE, "PREFECT_HOME"}
    own = {getattr(prefect.settings, name): settings[name] for name in names}
    with prefect.settings.temporary_settings(own), processes.passing_on(settings):
        yield


def prefect_command(port: int) -> list[str]:
    app = ["--factory", "sightmill.services.servers:create_app"]
    return ["uvicorn", *app, "--log-level", "warning", "--host", LOOPBACK, "--port", str(port)]


def _start_temporary(services: Services, port: int, settings: dict[str, str]) -> None:
    """As Prefect's client would itself, but so that it outlives a Ctrl-C and does not outlive a kill."""
    progress.heading("Starting a temporary Prefect server")
    settings = logins.for_prefect(settings) | {"PREFECT_UI_ENABLED": "0", "PREFECT__SERVER_EPHEMERAL": "1"}
    # A block registers its own type when it is saved, and `up` registers them all for its UI.
    settings["PREFECT_API_BLOCKS_REGISTER_ON_START"] = "false"
    services.start("temporary-prefect", prefect_command(port), settings)


def create_app() -> ASGIApp:
    # As in `processes.main`, which uvicorn does not go through. Every run waits for this server to start.
    gc.set_threshold(50_000)
    from prefect.server.api import server

    trusted = os.environ.get(ORIGINS_VARIABLE, "").replace(",", " ").split()
    app = server.create_app(final=True)
    # Prefect's own check leaves out the UI's routes, and has no link that logs a browser in.
    closed = required(app, logins.login_from(os.environ), ["/api/health"], stored_as="prefect-password")

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        # On a WebSocket, its clients give the login in their first message, which Prefect checks.
        await (app if scope["type"] == "websocket" else closed)(scope, receive, send)

    return guarded(answer, [origin.rstrip("/") for origin in trusted], _REFUSAL)
