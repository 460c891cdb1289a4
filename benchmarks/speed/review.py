"""How soon `review` has its first screen, from the start of the process, and how long a step takes."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE, Popen
from time import perf_counter, sleep
from typing import Any
from urllib.request import ProxyHandler, build_opener

from bench import Bench
from figures import Figure

from sightmill.artifacts import Decision
from sightmill.core import ports, processes, storage
from sightmill.decisions.journal import Change
from sightmill.workspace.source import journal_of

PHOTOS, DECISIONS, STEPS = 10_000, 20_000, 9
Ask = Callable[..., Any]


def opening(bench: Bench) -> Iterator[Figure]:
    folder, workspace = _waiting(bench), bench.workspace("from-nothing")
    started = perf_counter()
    with _serving(workspace.root, folder) as ask:
        for tile in _screen(ask)["tiles"]:
            ask(f"pictures/{tile['item']['digest']}?small")
        yield Figure(f"The first screen of {PHOTOS:,} unlabelled photos", f"{perf_counter() - started:.1f} s")

    made_up = (Decision(f"{n:064x}", f"class {n % 30}", f"/{n}.jpg", [], True, False, True) for n in range(DECISIONS))
    journal_of(workspace).save([Change(decision, 0, bytes) for decision in made_up], [])
    with _serving(workspace.root, folder) as ask:
        _screen(ask)
        singles = [_timed(_one_step, ask) for _ in range(STEPS)]
        yield Figure(
            f"Saving one image and getting the next, with {DECISIONS:,} decisions", f"{median(singles):.0f} ms"
        )
        tiles, times = _screen(ask)["tiles"], []
        for turn in range(STEPS):
            started = perf_counter()
            ask("decide", {"choices": [{"item": tile["item"], "label": f"class {turn}"} for tile in tiles]})
            tiles = _screen(ask, turn)["tiles"]
            times.append(1000 * (perf_counter() - started))
        yield Figure("The same for a screenful", f"{median(times):.0f} ms")


def _timed(work: Callable[[Ask], None], ask: Ask) -> float:
    started = perf_counter()
    work(ask)
    return 1000 * (perf_counter() - started)


def _one_step(ask: Ask) -> None:
    item = ask("next", {"pile": "new", "passed": []})
    ask("decide", {"choices": [{"item": item, "label": "class 0"}]})
    ask("classes")
    ask("status", {"pile": "new", "passed": []})


def _screen(ask: Ask, turn: int = 0) -> Any:
    while (screen := ask("screen", {"turn": turn, "count": 24, "passed": []}))["is_coming"]:
        sleep(0.7)
    return screen


def _waiting(bench: Bench) -> Path:
    """Bytes after a JPEG's end give it another hash."""
    folder = bench.scratch / "waiting"
    for number, photo in zip(range(PHOTOS), cycle(sorted(bench.cartons.glob("*/*/*")))):
        storage.write_bytes(folder / f"{number}.jpg", photo.read_bytes() + b"%d" % number, durable=False)
    return folder


@contextmanager
def _serving(root: Path, folder: Path) -> Iterator[Ask]:
    port, opener = ports.free(), build_opener(ProxyHandler({}))
    fetch = opener.open

    def ask(path: str, body: object = None) -> Any:
        content = fetch(f"http://{ports.LOOPBACK}:{port}/{path}", json.dumps(body).encode() if body else None).read()
        return content if path.startswith("pictures") else json.loads(content)

    command = ["sightmill", "review", str(folder), "-w", str(root), "--port", str(port)]
    with Popen(command, env=processes.environment(), stdin=DEVNULL, stdout=PIPE) as server:
        try:
            server.stdout.readline()
            opener.addheaders = [("Authorization", f"Bearer {(root / '.sightmill/logins/review').read_text().strip()}")]
            yield ask
        finally:
            server.kill()
