"""Plant altered copies of training images in a copy of the test split, and count what the audit finds.

python benchmarks/convert_leaks.py CARTONS_FOLDER [--seed 0]
"""

import argparse
import random
import shutil
import tempfile
from pathlib import Path

from PIL import Image

from sightmill.api.audit import check

PLANTED = 50


def plant(data: Path, seed: int) -> set[str]:
    """A third are resized, a third recompressed, and a third both."""
    choice, planted = random.Random(seed), set()
    for number, path in enumerate(choice.sample(sorted(data.glob("train/*/*")), PLANTED)):
        scale = choice.uniform(0.35, 1.5) if number % 3 != 0 else 1
        quality = choice.randint(20, 80) if number % 3 != 1 else 95
        name = f"test/{path.parent.name}/planted{number}.jpg"
        with Image.open(path) as image:
            size = (round(image.width * scale), round(image.height * scale))
            image.convert("RGB").resize(size, choice.choice(list(Image.Resampling))).save(data / name, quality=quality)
        planted.add(name)
    return planted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = shutil.copytree(arguments.data, Path(scratch, "data"))
        planted = plant(data, arguments.seed)
        findings = check(data, None, {})
    flagged = {leak.path for leak in findings.leaks if leak.split == "test"}
    others = sum(findings.splits["test"].values()) - PLANTED
    print(f"Found {len(flagged & planted)} of {PLANTED}, and flagged {len(flagged - planted)} of the other {others:,}")


if __name__ == "__main__":
    main()
