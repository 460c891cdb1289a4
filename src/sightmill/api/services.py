"""`sightmill up`."""

import os
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from sightmill.core import InputError, locks, ports, private, processes, progress, secrets, storage, terminal
from sightmill.registry.location import server_uri
from sightmill.services import addresses, logins, users_prefect
from sightmill.services.servers import Services, answers, prefect_command, using
from sightmill.services.users_prefect import API_VARIABLE, LOGIN_VARIABLE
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
    users = users_prefect.settings(workspace)
    own_api, given = f"http://{ports.LOOPBACK}:{prefect_port}/api", users.get(API_VARIABLE)
    login = logins.login_from(users)
    # Its own address may still be set in the shell from the last time, or be in a profile.
    own_prefect = not given or (users_prefect.is_same(given, own_api) and not answers(prefect_port, "/api/health"))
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
    client = logins.for_clients(api, login) if own_prefect else {}
    is_in_env_file = stack.enter_context(logins.offered(workspace, client))
    settings = addresses.prefect_settings(workspace) | client if own_prefect else users
    if own_prefect:
        services.start("prefect", prefect_command(prefect_port), logins.for_prefect(settings))
    # Imported late, so that the server starts meanwhile.
    from sightmill.services import deployments

    stack.enter_context(using(settings))
    pools, store = deployments.pools(workspace), open_store(workspace)
    experiment = store.experiment_id()
    if mlflow_port:
        server = ["mlflow", "--env-file", str(workspace.server_settings), "server", "--port", str(mlflow_port)]
        services.start("mlflow", server, logins.for_mlflow(workspace, login))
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
    storage.save(workspace.addresses, addresses.Addresses(api, mlflow))
    prefect, route = api.removesuffix("/api"), addresses.mlflow_route(experiment)
    progress.result(
        f"Prefect      {prefect}\n"
        f"MLflow       {addresses.mlflow_page(mlflow, experiment)}\n"
        f"Deployments  {', '.join(names)}\n"
    )
    steps = [*_set_up(workspace, own_prefect, is_in_env_file), f"prefect deployment run {first.split(' (')[0]} --watch"]
    rest = "To train now, paste into another terminal that has Sightmill's environment:\n\n"
    rest += "".join(f"  {step}\n" for step in steps) + "\nCtrl-C stops all of it."
    links = [f"Log in to Prefect  {login.link(prefect)}"] * own_prefect
    links += [f"Log in to MLflow   {login.link(mlflow, route)}"] * bool(mlflow_port)
    if links:
        private.tell(workspace.logins / logins.LINKS, "\n".join(links), rest)
    else:
        progress.result(rest)


def _set_up(workspace: Workspace, own_prefect: bool, is_in_env_file: bool) -> Iterator[str]:
    """What another terminal needs before Prefect's commands work in it. None of it is secret."""
    yield f"cd {shlex.quote(str(workspace.root))}"
    if ports.proxy_bypass(os.environ):
        yield f"export no_proxy={shlex.quote(os.environ['no_proxy'])}"
    if not own_prefect:
        if LOGIN_VARIABLE in os.environ:
            yield f"export {LOGIN_VARIABLE}=USER:PASSWORD"
        if os.environ.get(API_VARIABLE):
            yield f"export {API_VARIABLE}={shlex.quote(os.environ[API_VARIABLE])}"
    # The environment's own values would come before those of .env.
    elif not is_in_env_file or LOGIN_VARIABLE in os.environ:
        yield f". {(workspace.logins / logins.SETTINGS).relative_to(workspace.root)}"
