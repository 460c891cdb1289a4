"""The Prefect server for a flow that is run from the command line: the user's, or one that Sightmill starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.types import ASGIApp

from sightmill.core import ports, processes, progress
from sightmill.core.guard import guarded
from sightmill.core.ports import LOOPBACK
from sightmill.services import addresses
from sightmill.services.servers import Services
from sightmill.workspace.layout import Workspace

API_VARIABLE = "PREFECT_API_URL"
ORIGINS_VARIABLE = "PREFECT_SERVER_CORS_ALLOWED_ORIGINS"
_REFUSAL = f"This server answers only its own pages, at {LOOPBACK} or localhost, and those in {ORIGINS_VARIABLE}."


@contextmanager
def prefect_server(workspace: Workspace) -> Iterator[None]:
    """The user's, that of `sightmill up`, or a temporary one, which starts while Prefect is being imported."""
    with Services(workspace) as services:
        settings, port = {}, None
        if not os.environ.get(API_VARIABLE):
            running = addresses.of_running(workspace)
            port = None if running else _start(services, addresses.prefect_settings(workspace))
            api = running.prefect_api if running else f"http://{LOOPBACK}:{port}/api"
            settings = addresses.prefect_settings(workspace) | {API_VARIABLE: api}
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

    own = {getattr(prefect.settings, name): settings[name] for name in settings.keys() & {API_VARIABLE, "PREFECT_HOME"}}
    with prefect.settings.temporary_settings(own), processes.passing_on(settings):
        yield


def server_command(port: int) -> list[str]:
    app = ["--factory", "sightmill.services.prefect_server:create_app"]
    return ["uvicorn", *app, "--log-level", "warning", "--host", LOOPBACK, "--port", str(port)]


def _start(services: Services, settings: dict[str, str]) -> int:
    """As Prefect's client would itself, but so that it outlives a Ctrl-C and does not outlive a kill."""
    progress.heading("Starting a temporary Prefect server")
    port = ports.free()
    settings |= {"PREFECT_UI_ENABLED": "0", "PREFECT__SERVER_EPHEMERAL": "1"}
    # A block registers its own type when it is saved, and `up` registers them all for its UI.
    settings["PREFECT_API_BLOCKS_REGISTER_ON_START"] = "false"
    services.start("temporary-prefect", server_command(port), settings)
    return port


def create_app() -> ASGIApp:
    from prefect.server.api import server

    trusted = os.environ.get(ORIGINS_VARIABLE, "").replace(",", " ").split()
    return guarded(server.create_app(final=True), [origin.rstrip("/") for origin in trusted], _REFUSAL)
