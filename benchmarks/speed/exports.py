"""Exported models, against the SavedModel that they were made from."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench import Bench, timed
from figures import Figure, difference, ratio

KINDS = {"savedmodel": ["--format", "savedmodel"], "onnx": [], "int8": ["--int8"]}


def onnx(bench: Bench) -> Iterator[Figure]:
    bench.cold("efficientnet", bench.cartons, "efficientnet_b0")
    for network, workspace in (("dinov2_small", bench.photos), ("efficientnet_b0", bench.workspace("efficientnet"))):
        folders = {kind: bench.scratch / f"{network}-{kind}" for kind in KINDS}
        for kind, options in KINDS.items():
            timed("sightmill", "export", folders[kind], *options, cwd=workspace.root)
        yield from quality(network, folders, bench.cartons / "test")
        yield from speed(network, folders, min(bench.cartons.glob("test/*/*")))


def quality(network: str, folders: dict[str, Path], tests: Path) -> Iterator[Figure]:
    kinds = (folders["int8"], folders["onnx"])
    sizes = [sum(path.stat().st_size for path in folder.iterdir()) / 1e6 for folder in kinds]
    yield ratio(f"Size of `{network}` with `--int8`, against ONNX without", sizes[0], sizes[1], "MB")
    scores = [json.loads(timed("sightmill", "evaluate", tests, "--model", folder, "--json")[1]) for folder in kinds]
    yield difference("Its accuracy", scores[0]["accuracy"], scores[1]["accuracy"])


def speed(network: str, folders: dict[str, Path], photo: Path) -> Iterator[Figure]:
    """The kinds take turns, so that a change in the machine's speed falls on all."""
    python = ["taskset", "--cpu-list", min(os.sched_getaffinity(0)), sys.executable]
    first: dict[str, list[float]] = {kind: [] for kind in folders}
    each: dict[str, list[float]] = {kind: [] for kind in folders}
    for _ in range(3):
        for kind, folder in folders.items():
            first[kind].append(timed(*python, folder / "predict.py", photo)[0])
            each[kind].append(float(timed(*python, Path(__file__).with_name("one_image.py"), folder, photo)[1]))
    for kind, name in (("onnx", f"`{network}` as ONNX"), ("int8", f"`{network}` with `--int8`")):
        yield ratio(f"Time to the first answer of {name}", median(first[kind]), median(first["savedmodel"]), "s")
        yield ratio("Its time for one image", median(each[kind]), median(each["savedmodel"]), "ms")
