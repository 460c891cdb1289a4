"""Exported models, against the SavedModel that they were made from.

python benchmarks/speed/exports.py PHOTOS FOLDER

That trains every network briefly on a few of PHOTOS/{train,test}/CLASS/IMAGE, and exports it in every format.
Its times are those that `sightmill export` prints, so the machine need not be idle. FOLDER keeps the workspaces.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import get_args

from bench import Bench, timed
from figures import Figure, difference, ratio

from sightmill.artifacts import ModelFormat
from sightmill.core import Failure, InputError, processes
from sightmill.networks import catalogue
from sightmill.workspace.layout import Workspace

KINDS = {"savedmodel": ["--format", "savedmodel"], "onnx": [], "int8": ["--int8"]}
# Of each class.
FEW = {"train": 30, "test": 12}
# For a network that has no size of its own: that of CIFAR-10.
TINY_SIDE = 32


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


def trained(network: str, photos: Path, folder: Path) -> Workspace:
    if not (few := folder / "images").exists():
        for split, count in FEW.items():
            for label in (photos / split).iterdir():
                (few / split / label.name).mkdir(parents=True)
                for path in sorted(label.iterdir())[:count]:
                    shutil.copy(path, few / split / label.name)
    if not (workspace := Workspace.at(folder / network)).metrics.exists():
        side = catalogue.find(network).side or TINY_SIDE
        settings = [f"image.height={side}", f"image.width={side}", "race.choose=[]", "train.crop=false"]
        settings += ["train.folds=1", f"train.epochs={5 if side > TINY_SIDE else 30}"]
        timed("sightmill", "run", few, "-w", workspace.root, "--network", network, *(f"-S{each}" for each in settings))
    return workspace


def cell(workspace: Workspace, model_format: ModelFormat, int8: bool) -> str:
    # Imported late, after the libraries' settings.
    from sightmill.api.exports import export

    with tempfile.TemporaryDirectory() as target:
        try:
            result = export(workspace, "1", Path(target), model_format, int8)
        except Failure as error:
            print(error, file=sys.stderr)
            return "refused" if isinstance(error, InputError) else "FAILED"
    print(workspace.root.name, model_format, int8, result.agreement, result.scores, file=sys.stderr)
    return f"{result.bytes / 1e6:,.1f} MB, {1000 * result.speed.seconds:,.{1 + (result.speed.seconds < 0.001)}f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=catalogue.networks(), default=list(catalogue.networks()))
    arguments = parser.parse_args()
    processes.set_defaults()
    kinds = [(model_format, int8) for model_format in get_args(ModelFormat) for int8 in (False, True)]
    print("| Network |", " | ".join(f"`{name}{' --int8' * int8}`" for name, int8 in kinds), "|")
    print("|---" * (1 + len(kinds)) + "|")
    for network in arguments.only:
        workspace = trained(network, arguments.photos, arguments.folder.resolve())
        print(f"| `{network}` |", " | ".join(cell(workspace, *kind) for kind in kinds), "|", flush=True)


if __name__ == "__main__":
    main()
