import numpy as np
import pytest

from sightmill.evaluation import racing
from sightmill.evaluation.racing import Recipe, Trial

FIRST, SIZES = Recipe(224, 224, True), [(322, 322), (448, 448)]


def trial(recipe, score, seed=0, units=1):
    right = np.repeat(np.random.default_rng(seed).permutation(300 // units) < score * 300 / units, units)
    return Trial(recipe, right, np.where(right, 0.05, 2), np.arange(300) // units)


@pytest.mark.parametrize(
    ("photos", "expected"),
    [
        ((3000, 3000), SIZES),
        ((256, 512), [(224, 448), (252, 518)]),
        ((3000, 4000), [(280, 364), (392, 518)]),
        ((240, 240), []),
        ((64, 4000), [(42, 2506), (56, 3542)]),
    ],
)
def test_larger_sizes_have_the_photos_shape_and_no_more_pixels(photos, expected):
    assert racing.larger(FIRST, photos, 14) == expected


@pytest.mark.parametrize(
    ("scores", "winner"),
    [
        ([0.99], "224x224"),
        ([0.9, 0.91, 0.91], "224x224"),
        ([0.88, 0.88, 0.95, 0.96], "322x322"),
        ([0.7, 0.9, 0.99], "322x322 with no crops"),
        ([0.5, 0.5, 0.5, 0.95], "448x448 with no crops"),
        ([0.5, 0.52, 0.48, 0.51], "224x224"),
    ],
)
def test_dearer_recipe_must_be_clearly_better_and_no_more_are_tried_than_may_be(scores, winner):
    left = list(scores)
    _, best = racing.race(FIRST, SIZES, True, lambda recipe: trial(recipe, left.pop(0), len(left)))
    assert str(best.recipe) == winner
    assert left == []


def test_lead_on_a_few_objects_is_not_clear_however_often_they_were_shot():
    assert trial(FIRST, 0.9, 1).beats(trial(FIRST, 0.8))
    assert not trial(FIRST, 0.9, 1, units=30).beats(trial(FIRST, 0.8, units=30))
