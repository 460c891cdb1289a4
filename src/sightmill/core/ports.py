"""Take a port, or say why it cannot be had."""

import errno
import os
import socket

from sightmill.core import InputError

LOOPBACK = "127.0.0.1"


def listen(host: str, port: int, option: str) -> socket.socket:
    """`option` is how the user chooses another."""
    try:
        return socket.create_server((host, port), backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"Port {port} is taken. Stop what uses it, or choose another with {option}.") from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise InputError(f"Cannot listen on {host}:{port} ({cause}). Choose another address.") from None


def free() -> int:
    with socket.create_server((LOOPBACK, 0)) as taken:
        return taken.getsockname()[1]
