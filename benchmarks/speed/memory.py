"""Peak memory on the 60,000 images of CIFAR-10, against that on a tenth of them."""

import sys
from collections.abc import Iterator
from pathlib import Path

from bench import Bench, timed
from figures import Figure, at_most

from sightmill.operations.setup import prepare

STAGES = ("ingest", "convert", "preprocess", "train", "export", "evaluate", "register")
SETTINGS = {"model.name": "resnet20", "train.epochs": 1, "train.batch_size": 128}
# The process reads its own peak: the one that a parent is told starts from the parent's size.
_PROGRAM = """
import atexit, pathlib, sightmill.cli
atexit.register(lambda: pathlib.Path("status").write_text(pathlib.Path("/proc/self/status").read_text()))
sightmill.cli.main()
"""


def peaks(bench: Bench) -> Iterator[Figure]:
    small, large = (_peaks(data, bench.scratch / f"memory-{data.name}") for data in (bench.cifar_tenth, bench.cifar))
    for name in small:
        yield at_most(f"Memory of `{name}` on 60,000 images, against 6,000", large[name], small[name], "MB", 2)


def _peaks(data: Path, folder: Path) -> dict[str, float]:
    def megabytes(*arguments: object) -> float:
        timed(sys.executable, "-P", "-c", _PROGRAM, *arguments, cwd=folder)
        return int((folder / "status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    prepare(folder, str(data), SETTINGS)
    return {stage: megabytes("stage", stage) for stage in STAGES} | {"predict": megabytes("predict", data, "--model=1")}
