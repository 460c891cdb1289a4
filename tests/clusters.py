"""A real `dask scheduler` and its `dask worker`s, on loopback alone."""

from contextlib import ExitStack, contextmanager

import psutil
from support import BIN, background, read_until

from sightmill.core import ports

_PRIVATE = ("--host", ports.LOOPBACK, "--no-dashboard", "--dashboard-address", f"{ports.LOOPBACK}:0")
PATIENCE = "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"


class Dask:
    def __init__(self, folder, stack, protocol, env):
        self._folder, self._stack, self._env, port = folder, stack, {"TMPDIR": str(folder)} | env, ports.free()
        self.address = f"{protocol}://{ports.LOOPBACK}:{port}"
        self.scheduler = self._start("scheduler", "--protocol", protocol, "--port", port)
        read_until(self.scheduler, "Scheduler at")

    def add_workers(self, count, env=None):
        """They run in another folder than the tests, so a relative path would mean nothing to them."""
        options = "--nthreads", 1, "--no-nanny", "--memory-limit", 0
        workers = [self._start("worker", self.address, *options, env=env) for _ in range(count)]
        for worker in workers:
            read_until(worker, "Registered to")
        return workers

    def _start(self, *arguments, env=None):
        started = background(BIN / "dask", *arguments, *_PRIVATE, cwd=self._folder, env=self._env | (env or {}))
        return self._stack.enter_context(started)


@contextmanager
def running(folder, protocol="tcp", env=None):
    folder.mkdir()
    with ExitStack() as stack:
        yield Dask(folder, stack, protocol, env or {})


def listening(processes):
    """The addresses of all their ports."""
    sockets = (each for process in processes for each in psutil.Process(process.pid).net_connections())
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
