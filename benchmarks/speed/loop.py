"""What follows a first model: whether it knows what it has not seen, finds drift, and picks its own mistakes."""

import json
import random
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import fmean

from bench import Bench, timed
from figures import Figure, ratio
from PIL import Image, ImageFilter

from sightmill.artifacts import Said
from sightmill.monitoring import drift

WINDOW, DRAWS, PICKS, PARTS = 200, 500, 50, 5
# The blur's radius, as a share of the photo's width.
BLUR = 0.025


@cache
def answers(workspace: Path, folder: Path) -> dict[Path, Said]:
    rows = json.loads(timed("sightmill", "predict", folder, "--format", "json", cwd=workspace)[1])
    return {Path(row["path"]): Said(row["label"], row["confidence"], None, row["familiar"]) for row in rows}


def pairs(bench: Bench) -> Iterator[tuple[str, Path, Path, Path]]:
    """Each dataset's name and workspace, its test photos, and the other's."""
    for name, own, other in (
        ("cartons", bench.cartons, bench.vegetables),
        ("vegetables", bench.vegetables, bench.cartons),
    ):
        bench.cold(name, own)
        yield name, bench.workspace(name).root, own / "test", other / "test"


def familiar(bench: Bench) -> Iterator[Figure]:
    def share(said: list[Said]) -> float:
        return drift.unfamiliar(said) / len(said)

    for name, workspace, own, other in pairs(bench):
        found = [share(list(answers(workspace, folder).values())) for folder in (other, own)]
        yield Figure(f"Trained on `{name}`, the other dataset's test photos that are unfamiliar", f"{found[0]:.1%}")
        yield Figure("Its own test photos that are unfamiliar", f"{found[1]:.1%}")
        caught, mistaken = [], []
        for part in range(PARTS):
            data = shutil.copytree(own.parent, bench.scratch / f"{name}-without-{part}")
            for folder in sorted(data.glob("*/*")):
                if folder.name in withheld(own, part):
                    shutil.rmtree(folder)
            bench.warm(fewer := f"{name}-withheld-{part}", data, bench.workspace(name))
            for path, said in answers(bench.workspace(fewer).root, own).items():
                (caught if path.parent.name in withheld(own, part) else mistaken).append(said)
        yield Figure("With each fifth of its classes withheld in turn, their test photos", f"{share(caught):.1%}")
        yield Figure("The other classes' test photos then", f"{share(mistaken):.1%}")


def withheld(test: Path, part: int) -> list[str]:
    names = sorted(path.name for path in test.iterdir())
    return random.Random(0).sample(names, len(names))[part::PARTS]


def monitor(bench: Bench) -> Iterator[Figure]:
    generator = random.Random(0)
    for name, workspace, own, other in pairs(bench):
        (blurred := bench.scratch / f"{name}-blurred").mkdir()
        for number, path in enumerate(generator.sample(sorted(own.glob("*/*")), 3 * WINDOW // 2)):
            with Image.open(path) as image:
                image.filter(ImageFilter.GaussianBlur(BLUR * image.width)).save(blurred / f"{number}.jpg")
        tested, strange, soft = (list(answers(workspace, folder).values()) for folder in (own, other, blurred))
        rates = []
        for _ in range(DRAWS):
            # The window's photos are taken out of those that it is compared with, as new photos would be.
            generator.shuffle(tested)
            same, rest = tested[:WINDOW], tested[WINDOW:]
            windows = same, same[WINDOW // 5 :] + generator.sample(strange, WINDOW // 5), generator.sample(soft, WINDOW)
            rates.append([bool(drift.reasons(rest, window)) for window in windows])
        steady, mixed, unsharp = map(fmean, zip(*rates, strict=True))
        yield Figure(f"Windows of {WINDOW} `{name}` test photos in which `monitor` finds drift", f"{steady:.1%}")
        yield Figure("With a fifth from the other dataset", f"{mixed:.1%}")
        yield Figure("With all blurred", f"{unsharp:.1%}")


def pick(bench: Bench) -> Iterator[Figure]:
    for name, workspace, own, _ in pairs(bench):
        copy = shutil.copytree(own, bench.scratch / f"{name}-pool")
        rows = json.loads(timed("sightmill", "pick", copy, "-n", PICKS, "--format", "json", cwd=workspace)[1])
        found = sum(Path(row["path"]).parent.name != row["label"] for row in rows)
        by_chance = PICKS * fmean(path.parent.name != said.label for path, said in answers(workspace, own).items())
        yield ratio(f"Mistakes among {PICKS} `{name}` picks, against as many at random", found, by_chance, "")
