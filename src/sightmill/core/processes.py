"""How Sightmill's processes start and end. `kill -9` of a command leaves nothing running."""

import atexit
import ctypes
import gc
import os
import signal
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from sightmill.core import ports, progress, secrets, terminal
from sightmill.core.errors import Failure, explain, with_exit_code

# The folder in which the user typed the command, so that the commands which a stage suggests work there.
CALLER_VARIABLE = "SIGHTMILL_CALLER"
# How a flow tells its stages which flow run they are part of.
FLOW_RUN_VARIABLE = "SIGHTMILL_FLOW_RUN"
_SET_PARENT_DEATH_SIGNAL = 1
_libc = ctypes.CDLL(None)
_passed_on = ContextVar[dict[str, str]]("passed_on")
DEFAULTS = {
    "DO_NOT_TRACK": "true",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # Half a minute for a server that is down. MLflow's own seven take four minutes for each request.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "4",
    # MLflow imports GitPython, which complains where there is no git program.
    "GIT_PYTHON_REFRESH": "quiet",
    # Off by default on some processors, where it trains up to 1.7 times faster.
    "TF_ENABLE_ONEDNN_OPTS": "1",
}


def end_with_parent() -> None:
    """Get SIGTERM when the thread that started this process ends."""
    _libc.prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGTERM))


def interrupt_on_signals() -> None:
    """Take SIGTERM as Ctrl-C. Only the first of either interrupts, so that cleaning up can finish."""

    def interrupt(*_: object) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)


def exit_status(work: Callable[[], object]) -> int:
    """Do a process's work, and turn a failure into one message."""
    try:
        work()
    except SystemExit as ending:
        return int(ending.code or 0)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if not isinstance(error, Failure):
            # The log may be on the disk that is full.
            with suppress(OSError):
                print(secrets.without_passwords(traceback.format_exc()), end="", file=sys.stderr)
        progress.failure(failure := explain(error, terminal.log_file()))
        return failure.exit_code
    return 0


def finish() -> None:
    """All that must come before os._exit, which spares a process the seconds of taking TensorFlow apart."""
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr, terminal.stdout(), terminal.stderr()):
        with suppress(OSError):
            stream.flush()


@contextmanager
def passing_on(variables: dict[str, str]) -> Iterator[None]:
    """Within this block, `environment` includes these. This process's own environment is left alone."""
    token = _passed_on.set(_passed_on.get({}) | variables)
    try:
        yield
    finally:
        _passed_on.reset(token)


def environment(**extra: str) -> dict[str, str]:
    """For a child that calls this environment's programs. A service or a worker does not have them on its PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    # DVC runs each stage with $SHELL, and a service account's refuses to run anything.
    shell = {"SHELL": "/bin/sh"} if Path(os.environ.get("SHELL", "")).name in ("nologin", "false") else {}
    return DEFAULTS | os.environ | {"PATH": path} | shell | _passed_on.get({}) | extra


def start(module: Sequence[str], cwd: Path | None, variables: dict[str, str], **options: Any) -> Popen[str]:
    """Run a module of this environment, with its arguments. It ends when this thread does."""
    options = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, "encoding": "utf-8", "errors": "replace", **options}
    command = [sys.executable, "-P", "-m", *module]
    return Popen(command, cwd=cwd, env=environment(**variables), preexec_fn=end_with_parent, **options)


def relay(
    child: Popen[str], hear: Callable[[progress.Event], None] = lambda _: None
) -> tuple[Failure | None, list[str]]:
    """Show a child's events until it ends. Returns its failure, and the other lines since its last result."""
    failure, said = None, []
    try:
        for line in child.stdout or ():
            if (event := progress.Event.parse(line)) is None:
                said.append(line.strip())
            elif event.kind == "failure":
                failure = with_exit_code(event.exit_code, event.text)
            else:
                hear(event)
                progress.emit(event)
                if event.kind == "result":
                    said.clear()
    # A notebook's stop button interrupts only this process.
    except BaseException:
        child.terminate()
        raise
    return failure, said


def set_defaults() -> None:
    """In Sightmill's own processes, and before the libraries are imported, since that is when they read them."""
    os.environ.update(DEFAULTS | os.environ)


def main(work: Callable[[], object]) -> None:
    """Be one of Sightmill's own processes: do the work, and exit with its status."""

    def run() -> None:
        set_defaults()
        os.environ.update(ports.proxy_bypass(os.environ) | ports.websocket_proxies(os.environ))
        os.environ.update(secrets.logins_moved(os.environ))
        work()

    # Imports make many objects and no garbage. At the usual threshold, looking for any takes a tenth of their time.
    gc.set_threshold(50_000)
    status = exit_status(run)
    finish()
    os._exit(status)
