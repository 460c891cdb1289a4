"""Which recipes to try, in what order, and when a dearer one has won."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

# Times the preset's number of pixels.
_AREAS = (2, 4)
# A challenger must cut the loss by this share, and by so many standard errors.
_LEAST_GAIN, _ERRORS = 0.08, 1.5
# Above the first score nothing more is tried. Below the second, a larger size is tried even after one has lost.
_GOOD, _POOR = 0.98, 0.85


@dataclass(frozen=True)
class Recipe:
    height: int
    width: int
    crop: bool

    def __str__(self) -> str:
        return f"{self.width}x{self.height}" + " with no crops" * (not self.crop)


@dataclass(frozen=True)
class Trial:
    """A recipe's cross-validated answers. Every trial of a race has the same images, in the same order."""

    recipe: Recipe
    # Both are weighted so that every class counts alike.
    right: np.ndarray
    losses: np.ndarray
    # Relatives have the same number.
    units: np.ndarray

    @property
    def score(self) -> float:
        return float(self.right.mean())

    def beats(self, other: "Trial") -> bool:
        """By its loss, which tells recipes apart on fewer images than a count of right answers does."""
        gains = other.losses - self.losses
        error = math.sqrt(np.square(np.bincount(self.units, gains - gains.mean())).sum()) / len(gains)
        is_clear = gains.mean() > max(_ERRORS * error, _LEAST_GAIN * other.losses.mean())
        return bool(is_clear) and self.score >= other.score


def larger(first: Recipe, photos: tuple[int, int], patch: int) -> list[tuple[int, int]]:
    """Heights and widths in the shape of the photos, and never with more pixels than those have."""
    sizes: list[tuple[int, int]] = []
    for area in _AREAS:
        scale = min(1, math.sqrt(area * first.height * first.width / math.prod(photos)))
        height, width = (max(2, round(side * scale / patch)) * patch for side in photos)
        if height * width > 1.3 * math.prod(sizes[-1] if sizes else (first.height, first.width)):
            sizes.append((height, width))
    return sizes


def race(
    first: Recipe, sizes: Collection[tuple[int, int]], tries_no_crops: bool, attempt: Callable[[Recipe], Trial]
) -> tuple[Trial, Trial]:
    """The first recipe's trial and the winner's. They are tried from the cheapest, which keeps its place in a tie."""
    best = start = attempt(first)

    def challenge(recipe: Recipe) -> bool:
        nonlocal best
        if has_won := best.score < _GOOD and (trial := attempt(recipe)).beats(best):
            best = trial
        return bool(has_won)

    if tries_no_crops:
        challenge(replace(first, crop=False))
    for height, width in sizes:
        # While nothing works, what decides the class may be too small to survive a crop.
        is_poor = best.score < _POOR
        if not challenge(Recipe(height, width, best.recipe.crop and not (is_poor and tries_no_crops))) and not is_poor:
            break
    return start, best
