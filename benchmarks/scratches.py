"""Can faint scratches be found on large textured photos with no setting? Usage: python benchmarks/scratches.py FOLDER

Each object is shot three times, a sixth of the objects are scratched, and the test objects are others.
Every object has harmless pits, which are darker than a scratch.
Run `sightmill run FOLDER -w DIR` on what this writes.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

SHOTS = 3


def surface(generator: np.random.Generator, side: int) -> np.ndarray:
    """Cast metal, with blotches and grain. Each object has its own."""
    waves = (gaussian_filter(generator.normal(size=(side // step, side // step)), 2) for step in (16, 4, 1))
    layers = [np.asarray(Image.fromarray(wave / wave.std()).resize((side, side), Image.BICUBIC)) for wave in waves]
    return generator.uniform(110, 160) + np.tensordot(generator.uniform([8, 5, 3], [16, 9, 5]), layers, 1)


def pits(generator: np.random.Generator, side: int) -> np.ndarray:
    dots = np.zeros((side, side))
    dots[*generator.integers(0, side, (2, generator.integers(side // 100, side // 25)))] = -500
    return gaussian_filter(dots, 1.5)


def scratch(generator: np.random.Generator, side: int) -> np.ndarray:
    """Two or three pixels wide, and a tenth to a fifth of the side long."""
    (x, y), angle = generator.uniform(0.25, 0.75, 2) * side, generator.uniform(0, np.pi)
    dx, dy = generator.uniform(0.05, 0.1) * side * np.array([np.cos(angle), np.sin(angle)])
    ImageDraw.Draw(mark := Image.new("F", (side, side))).line(
        [x - dx, y - dy, x + dx, y + dy],
        generator.choice([-1, 1]) * generator.uniform(12, 20),
        int(generator.integers(2, 4)),
    )
    return gaussian_filter(np.asarray(mark), 0.5)


def generate(folder: Path, objects: dict[str, int], side: int = 896, seed: int = 0) -> None:
    generator, margin = np.random.default_rng(seed), side // 8
    splits = [split for split, count in objects.items() for _ in range(count)]
    for number, split in enumerate(splits):
        pixels, label = surface(generator, side + margin), "good" if number % 6 else "scratched"
        pixels = pixels + pits(generator, side + margin)
        if label == "scratched":
            pixels = pixels + scratch(generator, side + margin)
        for shot in range(SHOTS):
            top, left = generator.integers(0, margin, 2)
            view = pixels[top : top + side, left : left + side] * generator.uniform(0.85, 1.15)
            (path := folder / split / label / f"part{number:03}_{shot}.jpg").parent.mkdir(parents=True, exist_ok=True)
            noisy = view + generator.normal(0, 2, view.shape)
            Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(path, quality=92)


if __name__ == "__main__":
    generate(Path(sys.argv[1]), {"train": 96, "test": 72})
