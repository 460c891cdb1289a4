"""How good the presets' models are, and whether wrong labels are found."""

import csv
import random
import shutil
from collections.abc import Iterator
from statistics import fmean

from bench import Bench
from figures import Figure


def defaults(bench: Bench) -> Iterator[Figure]:
    """Features do not depend on the seed, so later seeds use the first one's workspace."""
    for name, data in (("cartons", bench.cartons), ("vegetables", bench.vegetables), ("leaves", bench.leaves)):
        runs = [bench.cold(name, data), *(bench.run(name, f"-Strain.seed={seed}") for seed in range(1, bench.seeds))]
        yield Figure(f"Accuracy on `{name}`, mean of {len(runs)} seeds", f"{fmean(run.accuracy for run in runs):.1%}")
        yield Figure("Its calibration error", f"{fmean(run.calibration_error for run in runs):.3f}")


def efficientnet(bench: Bench) -> Iterator[Figure]:
    run = bench.cold("efficientnet", bench.cartons, "efficientnet_b0")
    yield Figure("Accuracy of `efficientnet_b0` on `cartons`", f"{run.accuracy:.1%}")


def suspects(bench: Bench) -> Iterator[Figure]:
    """5% of the training images are moved to another class at random."""
    copy = shutil.copytree(bench.cartons, bench.scratch / "swapped")
    files, classes = sorted(copy.glob("train/*/*")), sorted(copy.glob("train/*"))
    generator, swapped = random.Random(0), set()
    for number, file in enumerate(generator.sample(files, round(0.05 * len(files)))):
        target = generator.choice([other for other in classes if other != file.parent])
        swapped.add(str(file.rename(target / f"{number}-{file.name}").relative_to(copy)))
    bench.warm("suspects", copy)
    with (bench.workspace("suspects").reports / "suspects.csv").open() as table:
        found = sum(row["path"] in swapped for row in list(csv.DictReader(table))[: len(swapped)])
    yield Figure(f"Of {len(swapped)} swapped labels, those among as many top suspects", str(found))
