"""Does `export.max_error` keep its promise? Usage: python benchmarks/promises.py WORKSPACE...

A workspace's cross-validated answers stand for all images of their kind. Each trial draws as many from them at random,
whole sets of relatives and with replacement, and finds the threshold. Its true error is that over all the answers.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from scipy.special import softmax

from sightmill.artifacts import VALIDATION, Answer, Card
from sightmill.evaluation import selective

TRIALS = 200


def measure(workspace: Path, max_error: float) -> str:
    found = load_file(workspace / "outputs/training" / VALIDATION)
    confidences = softmax(found["logits"] / Card.read(workspace / "outputs/export").temperature, 1).max(1)
    right = found["logits"].argmax(1) == found["labels"]
    answers = [Answer("", "", "a", "a" * bool(ok), float(sure)) for sure, ok in zip(confidences, right, strict=True)]
    units, generator = (
        [np.flatnonzero(found["units"] == unit) for unit in np.unique(found["units"])],
        np.random.default_rng(0),
    )
    shares, over = [], 0
    for _ in range(TRIALS):
        drawn = enumerate(generator.integers(len(units), size=len(units)))
        sample = [replace(answers[row], unit=str(number)) for number, unit in drawn for row in units[unit]]
        passed = confidences >= selective.threshold(sample, max_error)
        shares.append(passed.mean())
        over += (~right[passed]).sum() > max_error * passed.sum()
    counts = np.arange(1, len(right) + 1)
    best = counts[np.cumsum(~right[np.argsort(-confidences)]) <= max_error * counts].max(initial=0) / len(right)
    return f"| `{workspace.name}` | {max_error} | {over / TRIALS:.1%} | {np.mean(shares):.1%} | {best:.1%} |"


if __name__ == "__main__":
    print("| Data | `max_error` | Trials over the limit | Passed, on average | The most that could pass |")
    for folder in sys.argv[1:]:
        for limit in (0.02, 0.05):
            print(measure(Path(folder), limit))
