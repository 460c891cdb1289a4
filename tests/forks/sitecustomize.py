"""Python imports this as it starts. For Sightmill and its tools, a fork of server.py then runs the program.

This process stands in for the fork: it passes on signals, and ends as the fork does.
"""

import os
import sys

VARIABLE = "SIGHTMILL_TEST_FORKS"
_PROGRAMS = ("sightmill", "dvc", "prefect")
_MODULES = ("dvc", "mlflow", "prefect", "uvicorn", "sightmill.api", "sightmill.exporting", "sightmill.services")
# Python or a library reads these as it starts, so a fork would ignore a test's own values.
# Not PYTHONPATH, to which Prefect's worker adds. A test that sets its own leaves this file off the path.
_READ_AT_START = ("PYTHONPROFILEIMPORTTIME", "HF_ENDPOINT", "HF_HOME")


def read_at_start():
    return [os.environ.get(name) for name in _READ_AT_START]


def _is_a_service(arguments):
    """`sightmill up`, and what it keeps running, are tested as a tree of processes."""
    if "uvicorn" in arguments:
        return "PREFECT__SERVER_EPHEMERAL" not in os.environ
    return "up" in arguments or "worker" in arguments or {"mlflow", "server"} <= set(arguments)


def _hand_over(arguments):
    import json
    import signal
    import socket
    from contextlib import suppress
    from pathlib import Path

    address, settled = json.loads(os.environ[VARIABLE])
    if settled != read_at_start() or _is_a_service(arguments):
        return
    inherited = [number for number in range(256) if Path(f"/proc/self/fd/{number}").is_symlink()]
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as replies:
        connection.connect(address)
        socket.send_fds(connection, [b"."], inherited)
        connection.sendall(json.dumps([arguments, inherited, str(Path.cwd()), dict(os.environ)]).encode() + b"\n")
        fork = int(replies.readline())

        def pass_on(number, _):
            with suppress(ProcessLookupError):
                os.kill(fork, number)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, pass_on)
        status = int(replies.readline())
    if status < 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)


if __name__ == "sitecustomize" and os.environ.get(VARIABLE):
    match [word for word in sys.orig_argv[1:2] if word != "-P"] + sys.orig_argv[2:]:
        case ["-m", module, *_] as words if module.startswith(_MODULES):
            _hand_over(words)
        case [script, *_] as words if script.rpartition("/")[2] in _PROGRAMS:
            _hand_over(words)
