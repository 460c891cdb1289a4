"""Take a port, or say why it cannot be had, and reach it without a proxy."""

import errno
import os
import socket
from collections.abc import Mapping

from sightmill.core import InputError

LOOPBACK = "127.0.0.1"
_EVERYWHERE = ("0.0.0.0", "")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy")


def listen(host: str, port: int, option: str) -> socket.socket:
    """`option` is how the user chooses another."""
    try:
        return socket.create_server((host, port), backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"Port {port} is taken. Stop what uses it, or choose another with {option}.") from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise InputError(f"Cannot listen on {host}:{port} ({cause}). Choose another address.") from None


def address_of(host: str, port: int) -> str:
    """For a link to a server that listens there."""
    return f"http://{socket.gethostname().lower() if host in _EVERYWHERE else host.lower()}:{port}"


def free() -> int:
    with socket.create_server((LOOPBACK, 0)) as taken:
        return taken.getsockname()[1]


def proxy_bypass(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep loopback traffic from a proxy, if one is set. Libraries read one case or the other."""
    if without_proxies(variables) == dict(variables):
        return {}
    hosts = _with_loopback(",".join(variables.get(name, "") for name in ("no_proxy", "NO_PROXY")))
    # If this is set, gRPC reads it in place of the others.
    grpc = {"no_grpc_proxy": _with_loopback(variables["no_grpc_proxy"])} if "no_grpc_proxy" in variables else {}
    return {"no_proxy": hosts, "NO_PROXY": hosts} | grpc


def websocket_proxies(variables: Mapping[str, str]) -> dict[str, str]:
    """Prefect's WebSockets overlook ALL_PROXY, and its server would get no task runs or cancellations."""
    given = {name.lower(): value for name, value in sorted(variables.items()) if value}
    if "all_proxy" not in given or given.keys() & {"socks_proxy", "https_proxy"}:
        return {}
    wanted = ["wss_proxy"] if "http_proxy" in given else ["wss_proxy", "ws_proxy"]
    return {name: given.get(name, given["all_proxy"]) for name in wanted}


def without_proxies(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name.lower() not in _PROXIES}


def _with_loopback(hosts: str) -> str:
    given = hosts.replace(" ", "").split(",")
    return "*" if "*" in given else ",".join(dict.fromkeys([*filter(None, given), LOOPBACK, "localhost"]))
