"""Count the look-alikes in a folder of classes. Then shoot some photos again, and count those that join their original.

python benchmarks/look_alikes.py FOLDER [--size 224] [--seed 0]
"""

import argparse
import random
import shutil
import tempfile
from pathlib import Path

from PIL import Image

from sightmill.api.audit import check

EACH = 50
# The most that each kind changes: exposure and shift as shares, and turn in degrees.
KINDS = {"exposure": (0.3, 0, 0), "shift": (0, 0.06, 0), "retake": (0.2, 0.04, 3), "loose retake": (0.3, 0.1, 8)}


def shoot(photo: Image.Image, kind: str, choice: random.Random) -> Image.Image:
    """Each change is between half of its limit and all of it."""
    exposure, shift, turn = KINDS[kind]

    def up_to(most: float) -> float:
        return choice.choice([-1, 1]) * choice.uniform(most / 2, most)

    gain, (width, height) = 1 + up_to(exposure), photo.size
    left, top = width * (0.12 + up_to(shift)), height * (0.12 + up_to(shift))
    turned = photo.rotate(up_to(turn), Image.Resampling.BICUBIC)
    framed = turned.resize(photo.size, box=(left, top, left + 0.76 * width, top + 0.76 * height))
    return framed.point(lambda level: level * gain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    settings, choice = dict.fromkeys(["image.height", "image.width"], arguments.size), random.Random(arguments.seed)
    sizes = list(map(len, (findings := check(arguments.data, None, settings)).look_alikes))
    total = sum(findings.images.values())
    print(f"{sum(sizes):,} of {total:,} images are in {len(sizes):,} groups, of at most {max(sizes, default=0)}")

    with tempfile.TemporaryDirectory() as scratch:
        data, planted = shutil.copytree(arguments.data, Path(scratch, "data")), []
        for path, kind in zip(choice.sample(sorted(data.glob("*/*")), EACH * len(KINDS)), [*KINDS] * EACH, strict=True):
            photo, (width, height) = (image := Image.open(path).convert("RGB")), image.size
            # The original is cropped too, so that the second shot has something to shift into.
            photo.resize(photo.size, box=(0.12 * width, 0.12 * height, 0.88 * width, 0.88 * height)).save(path)
            shoot(photo, kind, choice).save(again := path.with_name(f"{path.stem}again.jpg"), quality=90)
            planted.append((kind, {str(file.relative_to(data)) for file in (path, again)}))
        findings = check(data, None, settings)
    together = [*findings.look_alikes, *(copies.paths for copies in findings.duplicates)]
    for name in KINDS:
        found = sum(any(pair.issubset(paths) for paths in together) for kind, pair in planted if kind == name)
        print(f"{name}: {found} of {EACH}")


if __name__ == "__main__":
    main()
