"""How Sightmill's processes start and end. `kill -9` of a command leaves nothing running."""

import atexit
import ctypes
import os
import signal
import sys
import sysconfig
from contextlib import suppress

from sightmill.core import terminal

_SET_PARENT_DEATH_SIGNAL = 1
_libc = ctypes.CDLL(None)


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


def finish() -> None:
    """All that must come before os._exit, which spares a process the seconds of taking TensorFlow apart."""
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr, terminal.stdout(), terminal.stderr()):
        with suppress(OSError):
            stream.flush()


def environment(**extra: str) -> dict[str, str]:
    """For a child that calls this environment's programs. A service or a worker does not have them on its PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    return os.environ | {"PATH": path} | extra
