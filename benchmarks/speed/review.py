"""How soon `review` has its first image to show, from the start of the process."""

import json
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE, Popen
from time import perf_counter
from urllib.request import ProxyHandler, build_opener

from bench import Bench
from figures import Figure, ratio

from sightmill.core import ports, processes, storage


def opening(bench: Bench) -> Iterator[Figure]:
    root, photos = bench.photos.root, sorted(bench.cartons.glob("test/*/*"))[:20]
    few, many = (waiting(bench.scratch / f"waiting-{count}", photos, count) for count in (100, 10_000))
    pairs = [(seconds(root, many), seconds(root, few)) for _ in range(5)]
    ours, theirs = map(median, zip(*pairs, strict=True))
    yield ratio("Opening `review` with 10,000 images waiting, against 100", ours, theirs, "s")


def waiting(folder: Path, photos: list[Path], count: int) -> Path:
    """Bytes after a JPEG's end give it another hash, and so no label."""
    for number, photo in zip(range(count), cycle(photos)):
        storage.write_bytes(folder / f"{number}.jpg", photo.read_bytes() + b"%d" % number, durable=False)
    return folder


def seconds(root: Path, folder: Path) -> float:
    port, ask, started = ports.free(), build_opener(ProxyHandler({})).open, perf_counter()
    command, url = ["sightmill", "review", str(folder), "--port", str(port)], f"http://{ports.LOOPBACK}:{port}"
    with Popen(command, cwd=root, env=processes.environment(), stdin=DEVNULL, stdout=PIPE) as server:
        try:
            server.stdout.readline()
            for path in ("", "page.css", "page.js", "start", "classes"):
                ask(f"{url}/{path}").read()
            item = json.load(ask(f"{url}/next", b'{"pile": "new", "passed": []}'))
            ask(f"{url}/pictures/{item['digest']}").read()
            return perf_counter() - started
        finally:
            server.kill()
