"""How often does the gate, with its default params, promote, hold or reject? It is given simulated answers.

The champion is 94% right, over ten classes of equal size. The two models disagree on 6% of the images.
"""

from collections import Counter

import numpy as np

from sightmill.artifacts import Answer, ClassChanges
from sightmill.core.params.schema import Params
from sightmill.evaluation import gate

ACCURACY, DISAGREEMENT, CLASSES = 0.94, 0.06, "0123456789"
OUTCOMES = ("promoted", "needs approval", "rejected")


def outcomes(images: int, fall: float, trials: int) -> dict[str, float]:
    """The share of each, for a candidate whose true accuracy is lower by `fall`."""
    generator, counts, rules = np.random.default_rng(0), Counter[str](), Params().gate
    labels = [CLASSES[number % len(CLASSES)] for number in range(images)]
    choices = [[Answer("", "", label, answer, 1) for answer in ("", label)] for label in labels]
    unchanged, broken = ClassChanges({name: name for name in CLASSES}, [], [], {}), (DISAGREEMENT + fall) / 2
    for _ in range(trials):
        draws = generator.random(images)
        old, new = (
            [pair[right] for pair, right in zip(choices, rights.tolist(), strict=True)]
            for rights in (draws < ACCURACY, (broken < draws) & (draws < ACCURACY + DISAGREEMENT - broken))
        )
        counts[gate.decide(new, gate.Rival(1, unchanged, old, new, ACCURACY), None, "accuracy", rules).outcome] += 1
    return {outcome: counts[outcome] / trials for outcome in OUTCOMES}


if __name__ == "__main__":
    for fall, name in ((0, "As good"), (0.05, "Five points worse")):
        for images in (60, 160, 1000):
            shares = " | ".join(f"{share:.1%}" for share in outcomes(images, fall, 2000).values())
            print(f"| {name} | {images:,} | {shares} |")
