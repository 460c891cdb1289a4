"""`sightmill up`."""

import os
import shlex
import time
from contextlib import ExitStack, suppress

from sightmill.core import InputError, locks, ports, processes, progress, secrets, storage, terminal
from sightmill.registry.location import server_uri
from sightmill.services import addresses
from sightmill.services.servers import API_VARIABLE, Services, answers, prefect_command, using
from sightmill.workspace import setup
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import open_store


def up(workspace: Workspace, prefect_port: int, mlflow_port: int | None) -> None:
    """Until Ctrl-C."""

    def refuse() -> None:
        raise InputError(f"`sightmill up` is already running for {workspace.root}.")

    with locks.hold(workspace.services_lock, refuse):
        workspace.addresses.unlink(missing_ok=True)
        terminal.divert_libraries(workspace.log("up"))
        processes.interrupt_on_signals()
        with suppress(KeyboardInterrupt), ExitStack() as stack, Services(workspace) as services:
            _start(workspace, stack, services, prefect_port, mlflow_port)
            while True:
                services.require_alive()
                time.sleep(0.5)
    progress.heading("Stopped.")


def _start(
    workspace: Workspace, stack: ExitStack, services: Services, prefect_port: int, mlflow_port: int | None
) -> None:
    setup.bring_up_to_date(workspace)
    own_api, given = f"http://{ports.LOOPBACK}:{prefect_port}/api", os.environ.get(API_VARIABLE)
    # The line that this prints may still be set in the shell from the last time.
    own_prefect = not given or (given.rstrip("/") == own_api and not answers(prefect_port, "/api/health"))
    mlflow_port = None if server_uri() else mlflow_port or addresses.mlflow_port(workspace)
    if own_prefect:
        if locks.is_held(workspace.lock):
            progress.heading("A run is under way in this workspace; scheduled runs will wait for it")
        ports.listen(ports.LOOPBACK, prefect_port, "--prefect-port").close()
    if mlflow_port:
        ports.listen(ports.LOOPBACK, mlflow_port, "--mlflow-port").close()
    if own_prefect and mlflow_port == prefect_port:
        raise InputError(f"Prefect and MLflow cannot both have port {prefect_port}. Choose another for one of them.")

    progress.heading("Starting; this takes up to a minute")
    api = own_api if own_prefect else str(given)
    settings = addresses.prefect_settings(workspace) | {API_VARIABLE: api} if own_prefect else {}
    if own_prefect:
        services.start("prefect", prefect_command(prefect_port), settings)
    # Imported late, so that the server starts meanwhile.
    from sightmill.services import deployments

    stack.enter_context(using(settings))
    pools, store = deployments.pools(workspace), open_store(workspace)
    experiment = store.experiment_id()
    if mlflow_port:
        server = ["mlflow", "--env-file", str(workspace.server_settings), "server", "--port", str(mlflow_port)]
        services.start("mlflow", server, {})
    if own_prefect:
        services.wait_for("prefect", prefect_port, "/api/health")
        if not locks.is_held(workspace.lock):
            deployments.close_abandoned_runs()
    deployments.require_server()
    names = deployments.deploy(workspace, own_prefect)
    for pool in pools:
        services.start(f"worker-{pool}", ["prefect", "--no-prompt", "worker", "start", "--pool", pool], {})
    if mlflow_port:
        services.wait_for("mlflow", mlflow_port, "/health")

    first = next((name for name in names if name.startswith("train/")), names[0])
    mlflow = f"http://{ports.LOOPBACK}:{mlflow_port}" if mlflow_port else secrets.without_passwords(str(server_uri()))
    found = addresses.Addresses(api, mlflow)
    bypass = f"  export no_proxy={shlex.quote(os.environ['no_proxy'])}\n" if ports.proxy_bypass(os.environ) else ""
    login = f"  export {deployments.LOGIN_VARIABLE}=USER:PASSWORD\n" if deployments.LOGIN_VARIABLE in os.environ else ""
    storage.save(workspace.addresses, found)
    progress.result(
        f"Prefect      {api.removesuffix('/api')}\n"
        f"MLflow       {addresses.mlflow_page(found.mlflow, experiment)}\n"
        f"Deployments  {', '.join(names)}\n\n"
        "To train now, paste into another terminal that has Sightmill's environment:\n\n"
        f"{bypass}{login}  export {API_VARIABLE}={shlex.quote(api)}\n"
        f"  prefect deployment run {first.partition(' (')[0]} --watch\n\n"
        "Ctrl-C stops all of it."
    )
