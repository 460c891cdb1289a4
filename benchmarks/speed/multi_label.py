"""Several labels an image, on pictures that are one or two `vegetables` photos side by side."""

import csv
import json
import random
from collections.abc import Iterator
from pathlib import Path

from bench import Bench, timed
from figures import Figure
from PIL import Image

from sightmill.core import storage, tables

# Each picture's path and split, and its classes.
Rows = list[tuple[str, str, set[str]]]


def side_by_side(photos: Path, folder: Path) -> Rows:
    """Every photo makes one picture, and half of them get a second photo of the same split."""
    generator, rows = random.Random(0), []
    for split in ("train", "test"):
        (folder / split).mkdir(parents=True)
        for number, first in enumerate(files := sorted(photos.glob(f"{split}/*/*"))):
            parts = generator.sample([first, generator.choice(files)], 2) if generator.random() < 0.5 else [first]
            picture = Image.new("RGB", (348 * len(parts), 348))
            for place, part in enumerate(parts):
                picture.paste(Image.open(part).resize((348, 348)), (348 * place, 0))
            picture.save(folder / (path := f"{split}/{number}.jpg"), quality=95)
            rows.append((path, split, {part.parent.name for part in parts}))
    return rows


def write_table(folder: Path, rows: Rows) -> None:
    classes = sorted({name for _, _, names in rows for name in names})
    cells = [[path, split, *(int(name in names) for name in classes)] for path, split, names in rows]
    tables.write_csv(folder / "labels.csv", ["path", "split", *classes], cells)


def several(bench: Bench) -> Iterator[Figure]:
    write_table(data := bench.scratch / "pairs", rows := side_by_side(bench.vegetables, bench.scratch / "pairs"))
    run, workspace = bench.cold("several", data), bench.workspace("several")
    scores = storage.load(workspace.metrics, dict[str, float])
    yield Figure("Mean average precision on photos side by side", f"{scores['mean_average_precision']:.1%}")
    others = f"F1 {scores['macro_f1']:.3f}, all right {run.accuracy:.1%}, calibration {run.calibration_error:.3f}"
    yield Figure("Its other scores, and its time", others, result=f"{run.seconds:.0f} s")

    timed("sightmill", "export", onnx := bench.scratch / "several-onnx", cwd=workspace.root)
    own, exported = (
        json.loads(timed("sightmill", "predict", data / "test", "--format", "json", *model, cwd=workspace.root)[1])
        for model in ([], ["--model", onnx])
    )
    same = sum(a["labels"] == b["labels"] for a, b in zip(own, exported, strict=True))
    yield Figure("Test pictures to which ONNX gives the same labels", f"{same} of {len(own)}")

    generator, training = random.Random(0), [row for row in rows if row[1] == "train"]
    tests, classes = rows[len(training) :], sorted({name for _, _, names in rows for name in names})
    shuffled = generator.sample([names for _, _, names in training], len(training))
    write_table(
        data, [(path, split, names) for (path, split, _), names in zip(training, shuffled, strict=True)] + tests
    )
    bench.run("several")
    verdict = json.loads(workspace.verdict.read_bytes())
    yield Figure("With shuffled labels", verdict["reason"], result=verdict["outcome"])

    # Half of the planted mistakes are a class too few, and half a class too many.
    spoilt = {
        path: names ^ {generator.choice(sorted(names) if number % 2 else sorted(set(classes) - names))}
        for number, (path, _, names) in enumerate(generator.sample(training, round(0.05 * len(training))))
    }
    write_table(data, [(path, split, spoilt.get(path, names)) for path, split, names in rows])
    bench.run("several")
    with (workspace.reports / "suspects.csv").open() as table:
        found = sum(row["path"] in spoilt for row in list(csv.DictReader(table))[: len(spoilt)])
    yield Figure(f"Of {len(spoilt)} planted mistakes, those among as many top suspects", str(found))
