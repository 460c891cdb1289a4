"""Commands that do not train. Each time is of a whole process, with its imports."""

import sys
from collections.abc import Iterator
from statistics import median

from bench import Bench, script, timed
from figures import Figure, at_least, at_most

from sightmill.artifacts import SAVED_MODEL, Card
from sightmill.core import storage
from sightmill.inference.normalise import normalise

PHOTOS = 500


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
    yield at_least("`predict` with `efficientnet_b0`, against `dinov2_small`", small, ours, "images/s", 3)
    yield at_least("`predict`, against the bare SavedModel", ours, bare, "images/s", 0.85)


def startup(bench: Bench) -> Iterator[Figure]:
    def seconds(*command: str) -> float:
        return median(timed(*command, cwd=root)[0] for _ in range(5))

    root = bench.photos.root
    importing = seconds(sys.executable, "-c", "import tensorflow")
    for command, ratio in (("sightmill --help", 0.15), ("sightmill models", 0.7), ("dvc repro", 1)):
        yield at_most(f"`{command}`, against importing TensorFlow", seconds(*command.split()), importing, "s", ratio)
