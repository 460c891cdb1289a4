"""Can a rare, small mark be found anywhere in a wide frame? Usage: python benchmarks/marks.py FOLDER

Generates 10,000 strips of 256x64 pixels, 2% of them with a mark of 5 to 7 pixels, and trains a small
network from scratch, with max pooling.
"""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

HEIGHT, WIDTH, IMAGES = 64, 256, 10_000
SETTINGS = ["model.name=cnn", "model.pooling=max", "image.height=32", "image.width=128", "train.batch_size=64"]


def surface(generator: np.random.Generator) -> np.ndarray:
    """Brushed metal under uneven light."""
    light = generator.uniform(120, 190) + np.linspace(-1, 1, WIDTH) * generator.uniform(-25, 25)
    return light + generator.normal(0, 6, (HEIGHT, 1)) + generator.normal(0, 8, (HEIGHT, WIDTH))


def generate(folder: Path) -> None:
    generator = np.random.default_rng(0)
    for number in range(IMAGES):
        pixels, name = surface(generator), f"good/{number}"
        if number % 50 == 0:
            size = generator.integers(5, 8)
            # The range overshoots and is clipped, so that many marks touch an edge.
            top, left = (
                np.clip(generator.integers(-side // 8, side + side // 8), 0, side - size) for side in pixels.shape
            )
            pixels[top : top + size, left : left + size] -= generator.uniform(45, 90)
            at_edge = top in (0, HEIGHT - size) or left in (0, WIDTH - size)
            name = f"marked/{number}{'-edge' * int(at_edge)}"
        path = folder / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


def main(folder: Path) -> None:
    generate(folder / "strips")
    program = Path(sys.executable).with_name("sightmill")
    options = [f"--set-param={setting}" for setting in SETTINGS]
    subprocess.run([program, "run", folder / "strips", "-w", folder / "ws", *options], check=True)
    with (folder / "ws/reports/predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    for title, part in (("Marks caught", "marked/"), ("Of those at an edge", "-edge"), ("False alarms", "good/")):
        answers = [row["predicted"] for row in rows if part in row["path"]]
        print(f"{title}: {answers.count('marked')} of {len(answers)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
