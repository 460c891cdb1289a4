"""What recording its answers costs `serve`. The smaller the network, the larger the share."""

import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import httpx
from bench import Bench
from figures import Figure, ratio

from sightmill.core import ports, processes
from sightmill.core.params import file as params_file
from sightmill.workspace.layout import Workspace

CLIENTS, TURNS = 4, 9


def cost(bench: Bench) -> Iterator[Figure]:
    bench.run("digits")
    digits = bench.workspace("digits")
    for name, workspace, count in (("`dinov2_small`", bench.photos, 40), ("`cnn` on 16x16 digits", digits, 1200)):
        files = [path.read_bytes() for path in islice(cycle(sorted(workspace.images.rglob("*.*g"))), count)]
        speeds: dict[bool, list[float]] = {True: [], False: []}
        with ExitStack() as stack:
            urls = {record: stack.enter_context(_serving(workspace, record)) for record in speeds}
            for _ in range(TURNS):
                for record, url in urls.items():
                    speeds[record].append(_speed(url, files))
        rates = median(speeds[True][1:]), median(speeds[False][1:])
        yield ratio(f"`serve` with {name}, recording against not", *rates, "images/s")


@contextmanager
def _serving(workspace: Workspace, record: bool) -> Iterator[str]:
    port, before = ports.free(), Path(shutil.copy(workspace.params, workspace.root / "params.before"))
    params_file.write(workspace.params, {"monitor.record": record, "monitor.keep_images": record})
    command = ["sightmill", "serve", "--port", str(port)]
    with subprocess.Popen(command, cwd=workspace.root, env=processes.environment(), stdout=subprocess.PIPE) as server:
        try:
            next(line for line in server.stdout or () if b"Ctrl-C" in line)
            before.replace(workspace.params)
            yield f"http://{ports.LOOPBACK}:{port}/predict"
        finally:
            server.send_signal(signal.SIGINT)


def _speed(url: str, files: list[bytes]) -> float:
    """One image a request."""
    with httpx.Client(trust_env=False, timeout=120) as client, ThreadPoolExecutor(CLIENTS) as pool:
        started = time.perf_counter()
        list(pool.map(lambda file: client.post(url, content=file).raise_for_status(), files))
        return len(files) / (time.perf_counter() - started)
