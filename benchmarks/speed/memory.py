"""Each stage's peak memory on 16,000 photos, against that on 1,600."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import Bench, timed
from figures import Figure, ratio
from PIL import Image

from sightmill.core.params.file import Settings
from sightmill.workspace.setup import prepare

STAGES = ("ingest", "convert", "preprocess", "train", "export", "evaluate", "register")
PHOTOS, COPIES = 1600, 10
# Both are cross-validated, though a preset would spare the larger that. The size keeps the frozen layers quick.
SETTINGS = {"image.height": 112, "image.width": 112, "train.folds": 5, "race.choose": []}
# The process reads its own peak: the one that a parent is told starts from the parent's size.
_PROGRAM = """
import atexit, pathlib, sightmill.cli
atexit.register(lambda: pathlib.Path("status").write_text(pathlib.Path("/proc/self/status").read_text()))
sightmill.cli.main()
"""


def peaks(bench: Bench) -> Iterator[Figure]:
    small, large = (stage_peaks(photos(bench, n), bench.scratch / f"memory-{n}", SETTINGS) for n in (1, COPIES))
    for name in small:
        yield ratio(f"Memory of `{name}` on 16,000 photos, against 1,600", large[name], small[name], "MB")


def photos(bench: Bench, copies: int, label: str = "") -> Path:
    """Each copy is turned and cropped at random, so that none is a duplicate. With `label`, they all have that."""
    folder, generator = bench.scratch / f"photos-{label}{copies}", random.Random(0)
    for number, file in enumerate(generator.sample(sorted(bench.cartons.glob("*/*/*")), PHOTOS)):
        (target := folder / (label or file.parent.relative_to(bench.cartons))).mkdir(parents=True, exist_ok=True)
        with Image.open(file) as photo:
            for copy in range(copies):
                left, top = (generator.uniform(0, 0.25) * side for side in photo.size)
                box = (left, top, left + 0.75 * photo.width, top + 0.75 * photo.height)
                photo.rotate(generator.uniform(-20, 20)).crop(box).save(target / f"{number * copies + copy}.jpg")
    return folder


def stage_peaks(data: Path, folder: Path, settings: Settings) -> dict[str, float]:
    def megabytes(*arguments: object) -> float:
        timed(sys.executable, "-P", "-c", _PROGRAM, *arguments, cwd=folder)
        return int((folder / "status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    prepare(folder, str(data), settings)
    return {stage: megabytes("stage", stage) for stage in STAGES}
