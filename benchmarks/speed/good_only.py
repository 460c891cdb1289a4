"""Learning from good images alone: beside a bare script, from ten images, with defects planted, and at scale."""

import csv
import json
import random
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import memory
from bench import Bench, timed
from figures import Figure, difference, ratio

import sightmill
from sightmill.artifacts import Card
from sightmill.core import storage

GOOD, DRAWS, FEW = "healthy", 3, 10
# Small enough to be quick, and large enough for 1,600 images to fill the bank.
SMALL = {"image.height": 56, "image.width": 56}


def accuracy(bench: Bench) -> Iterator[Figure]:
    goods = sorted(bench.leaves.glob(f"train/{GOOD}/*"))
    bench.run("good", bench.leaves, f"-Sdata.good_label={GOOD}")
    # The ones that the script takes.
    random.Random(0).shuffle(goods)
    bench.warm("good-few", _with_training(bench, "good-few-images", goods[:FEW]), bench.workspace("good"))
    for name, count in (("good", len(goods)), ("good-few", FEW)):
        scores = storage.load(bench.workspace(name).metrics, dict[str, float])
        yield Figure(f"False alarms, from {count} good images", f"{scores['false_alarms']:.1%}")
        yield Figure("Recall", f"{scores['recall']:.1%}")
        if (script := bench.shared / "peers/nearest.py").is_file():
            size = "{width}x{height}".format(**Card.read(bench.workspace(name).export).image)
            peer = json.loads(timed(bench.peer_python, script, bench.leaves, GOOD, size, count)[1].splitlines()[-1])
            yield difference(f"AUROC, against `nearest.py` at {size}", scores["auroc"], peer["auroc"])
        else:
            yield Figure("AUROC", f"{scores['auroc']:.1%}")

    defects, places = sorted(set(bench.leaves.glob("train/*/*")) - set(goods)), []
    for draw in range(DRAWS):
        planted = random.Random(draw).sample(defects, round(0.02 * len(goods)))
        data = _with_training(bench, f"planted-{draw}-images", [*goods, *planted], tests=10)
        bench.warm(name := f"planted-{draw}", data, bench.workspace("good"))
        with (bench.workspace(name).reports / "suspects.csv").open() as table:
            places += [n for n, row in enumerate(csv.DictReader(table), 1) if not row["path"].endswith(f"{GOOD}.jpg")]
    yield Figure(f"The places of planted defects among the suspects, in {DRAWS} runs", ", ".join(map(str, places)))


def _with_training(bench: Bench, name: str, files: list[Path], tests: int = 1) -> Path:
    """All of them are labelled good. One in `tests` of the test photos is kept."""
    folder = bench.part(bench.leaves, name, lambda number: number % tests == 0, "test")
    shutil.rmtree(folder / "train")
    for file in files:
        storage.write_bytes(folder / f"train/{GOOD}/{file.stem}{file.parent.name}.jpg", file.read_bytes())
    return folder


def scale(bench: Bench) -> Iterator[Figure]:
    found = []
    for copies in (1, memory.COPIES):
        photos, folder = memory.photos(bench, copies, "good"), bench.scratch / f"good-{copies}"
        peaks = memory.stage_peaks(photos, folder, SMALL)
        model, files = sightmill.load(folder, 1), sorted(photos.rglob("*.jpg"))[:60]
        times = [(time.perf_counter(), model.predict(file), time.perf_counter()) for file in files]
        export = bench.workspace(folder.name).export
        found.append(
            {
                ("The export", "MB"): sum(file.stat().st_size for file in export.rglob("*") if file.is_file()) / 1e6,
                ("An answer", "ms"): 1000 * median(end - start for start, _, end in times),
                **{(f"Memory of `{stage}`", "MB"): peak for stage, peak in peaks.items()},
            }
        )
    for name, unit in found[0]:
        yield ratio(f"{name}, from 16,000 good photos against 1,600", found[1][name, unit], found[0][name, unit], unit)
