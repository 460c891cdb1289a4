"""Commands that do not train. Each time is of a whole process, with its imports."""

import sys
from collections.abc import Iterator
from itertools import cycle
from statistics import median

from bench import Bench, script, timed
from figures import Figure, ratio

from sightmill.artifacts import SAVED_MODEL, Card
from sightmill.core import storage
from sightmill.inference.normalise import normalise

PHOTOS, DAILY_PHOTOS = 500, 5000


def predict(bench: Bench) -> Iterator[Figure]:
    bench.cold("efficientnet", bench.cartons, "efficientnet_b0")
    workspace, decoded = bench.photos, bench.scratch / "decoded"
    files, image = sorted(bench.cartons.glob("*/*/*"))[:PHOTOS], Card.read(workspace.export).image
    for number, file in enumerate(files):
        storage.write_bytes(decoded / str(number), normalise(file, **image))
    small, ours = (
        PHOTOS / timed("sightmill", "predict", *files, cwd=each.root)[0]
        for each in (bench.workspace("efficientnet"), workspace)
    )
    bare = PHOTOS / script("bare_predict.py", workspace.export / SAVED_MODEL, decoded)[0]
    yield ratio("`predict` with `efficientnet_b0`, against `dinov2_small`", small, ours, "images/s")
    yield ratio("`predict`, against the bare SavedModel", ours, bare, "images/s")


def daily(bench: Bench) -> Iterator[Figure]:
    folder, files = bench.scratch / "daily", cycle(sorted(bench.cartons.glob("*/*/*")))
    for number in range(DAILY_PHOTOS):
        storage.write_bytes(folder / f"{number}.jpg", next(files).read_bytes(), durable=False)
    job = "sightmill", "predict", folder, "-w", bench.photos.root, "--append", bench.scratch / "daily.csv"
    first, second = timed(*job)[0], timed(*job)[0]
    yield ratio("A second `predict --append` on unchanged photos, against the first", second, first, "s")


def startup(bench: Bench) -> Iterator[Figure]:
    def seconds(*command: str) -> float:
        return median(timed(*command, cwd=root)[0] for _ in range(5))

    root = bench.photos.root
    importing = seconds(sys.executable, "-c", "import tensorflow")
    for command in ("sightmill --help", "sightmill models", "dvc repro"):
        yield ratio(f"`{command}`, against importing TensorFlow", seconds(*command.split()), importing, "s")
