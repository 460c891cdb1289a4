"""Tiny images with several labels: each colour that is named fills a stripe of its own."""

import itertools
import zlib

import numpy as np
from PIL import Image
from support import COLOURS

from sightmill.artifacts import Answer
from sightmill.core import tables

NAMES = sorted(COLOURS)
EVERY_SET = [names for count in range(4) for names in itertools.combinations(NAMES, count)]


def write_stripes(path, names):
    pixels = np.random.default_rng(zlib.crc32(path.name.encode())).normal(110, 25, (16, 16, 3))
    for name in names:
        pixels[:, 5 * NAMES.index(name) :][:, :5] += np.subtract(COLOURS[name], 110)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    return path


def write_sets(folder, count, prefix="", sets=EVERY_SET):
    """Returns the label of each file."""
    labels = {f"{prefix}{'-'.join(names)}{number}.png": names for names in sets for number in range(count)}
    for name, names in labels.items():
        write_stripes(folder / name, names)
    write_labels(folder, labels)
    return labels


def write_labels(folder, labels):
    tables.write_csv(folder / "labels.csv", ["path", "label"], labels.items())


def noisy_answers(images, skill, seed, classes="abcde", share=0.3):
    """The labels are the same for every seed. `skill` is how far a class raises its score, in standard deviations."""
    truth = np.random.default_rng(images).random([images, len(classes)]) < share
    scores = 1 / (1 + np.exp(-2 * np.random.default_rng(seed).normal(skill * (truth - 0.5))))
    return [
        Answer(f"{n}.png", str(n), _named(classes, has), _named(classes, row > 0.5), 0.9, None, dict(zip(classes, row)))  # noqa: B905
        for n, (has, row) in enumerate(zip(truth, scores, strict=True))
    ]


def _named(classes, mask):
    return tuple(itertools.compress(classes, mask))
