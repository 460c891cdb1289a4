"""For running a flow from the command line, on whichever Prefect server there is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from sightmill.core import ports, progress
from sightmill.core.workspace import Workspace
from sightmill.operations import addresses
from sightmill.operations.services import Services

API_VARIABLE = "PREFECT_API_URL"


@contextmanager
def prefect_server(workspace: Workspace) -> Iterator[None]:
    """The user's, that of `sightmill up`, or a temporary one. Enter it before Prefect is imported."""
    with Services(workspace) as services:
        port = None
        if not os.environ.get(API_VARIABLE):
            os.environ.update(addresses.prefect_settings(workspace))
            if running := addresses.of_running(workspace):
                os.environ[API_VARIABLE] = running.prefect_api
            else:
                port = _start(services)
        from sightmill.flows import deployments

        if port:
            services.wait_for("temporary-prefect", port, "/api/health")
        deployments.require_server()
        try:
            yield
        finally:
            deployments.flush()


def _start(services: Services) -> int:
    """As Prefect's client would itself, but so that it outlives a Ctrl-C and does not outlive a kill."""
    progress.heading("Starting a temporary Prefect server")
    port = ports.free()
    server = ["uvicorn", "--factory", "prefect.server.api.server:create_app", "--log-level", "error"]
    settings = {"PREFECT_UI_ENABLED": "0", "PREFECT__SERVER_EPHEMERAL": "1", "PREFECT__SERVER_FINAL": "1"}
    # A block registers its own type when it is saved, and `up` registers them all for its UI.
    settings["PREFECT_API_BLOCKS_REGISTER_ON_START"] = "false"
    services.start("temporary-prefect", [*server, "--host", ports.LOOPBACK, "--port", str(port)], settings)
    os.environ[API_VARIABLE] = f"http://{ports.LOOPBACK}:{port}/api"
    return port
