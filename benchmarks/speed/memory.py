"""Each stage's peak memory on 16,000 photos, against that on 1,600."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import Bench, timed
from figures import Figure, ratio
from PIL import Image

from sightmill.workspace.setup import prepare

STAGES = ("ingest", "convert", "preprocess", "train", "export", "evaluate", "register")
PHOTOS, COPIES = 1600, 10
# The process reads its own peak: the one that a parent is told starts from the parent's size.
_PROGRAM = """
import atexit, pathlib, sightmill.cli
atexit.register(lambda: pathlib.Path("status").write_text(pathlib.Path("/proc/self/status").read_text()))
sightmill.cli.main()
"""


def peaks(bench: Bench) -> Iterator[Figure]:
    small, large = (_peaks(_photos(bench, copies), bench.scratch / f"memory-{copies}") for copies in (1, COPIES))
    for name in small:
        yield ratio(f"Memory of `{name}` on 16,000 photos, against 1,600", large[name], small[name], "MB")


def _photos(bench: Bench, copies: int) -> Path:
    """Each copy is turned and cropped at random, so that none is a duplicate."""
    folder, generator = bench.scratch / f"photos-{copies}", random.Random(0)
    for file in generator.sample(sorted(bench.cartons.glob("*/*/*")), PHOTOS):
        (target := folder / file.parent.relative_to(bench.cartons)).mkdir(parents=True, exist_ok=True)
        with Image.open(file) as photo:
            for copy in range(copies):
                left, top = (generator.uniform(0, 0.25) * side for side in photo.size)
                box = (left, top, left + 0.75 * photo.width, top + 0.75 * photo.height)
                photo.rotate(generator.uniform(-20, 20)).crop(box).save(target / f"{file.stem}-{copy}.jpg")
    return folder


def _peaks(data: Path, folder: Path) -> dict[str, float]:
    def megabytes(*arguments: object) -> float:
        timed(sys.executable, "-P", "-c", _PROGRAM, *arguments, cwd=folder)
        return int((folder / "status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    prepare(folder, str(data), {})
    return {stage: megabytes("stage", stage) for stage in STAGES}
