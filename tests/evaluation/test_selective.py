from dataclasses import replace

import numpy as np
import pytest

from sightmill.artifacts import Answer
from sightmill.evaluation import selective


def given(confidences, right):
    pairs = enumerate(zip(confidences, right, strict=True))
    return [Answer("", str(number), "a", "a" if is_right else "b", sure) for number, (sure, is_right) in pairs]


@pytest.mark.parametrize("images", [120, 800])
def test_true_error_of_what_passes_is_seldom_over_the_limit_and_most_of_what_could_pass_does(images):
    """An answer is wrong with a chance of 1.6 (1 - c)^3, so those from t up with 0.4 (1 - t)^3. The best t is 0.5."""
    generator, found = np.random.default_rng(0), []
    for _ in range(200):
        confidences = generator.random(images)
        found.append(
            selective.threshold(given(confidences, generator.random(images) > 1.6 * (1 - confidences) ** 3), 0.05)
        )
    assert np.mean(np.array(found) < 0.5) <= 0.05
    assert images < 800 or np.median(found) < 0.65


def test_too_few_images_promise_nothing_and_relatives_count_once():
    perfect = given(np.linspace(0.9, 1, 299), [True] * 299)
    assert selective.threshold(perfect, 0.01) == 0.9
    assert selective.threshold(perfect[1:], 0.01) == selective.NONE_PASS
    related = [replace(answer, unit=str(number // 2)) for number, answer in enumerate(perfect)]
    assert selective.threshold(related, 0.01) == selective.NONE_PASS
    assert "from 150 independent validation images. It takes 299" in selective.describe(
        related, 0.01, selective.NONE_PASS
    )


def test_one_wrong_label_among_the_surest_does_not_end_the_promise():
    assert selective.threshold(given(np.linspace(1, 0.5, 600), [False] + [True] * 599), 0.02) == 0.5


@pytest.mark.parametrize(("wrong", "is_refuted"), [(0, False), (6, False), (12, True)])
def test_test_images_refute_the_promise_only_beyond_chance(wrong, is_refuted):
    passed = [replace(answer, review=False) for answer in given([0.9] * 200, np.arange(200) >= wrong)]
    marked = [replace(answer, review=True) for answer in given([0.1] * 50, [False] * 50)]
    assert bool(selective.refutation(passed + marked, 0.02)) == is_refuted
    assert selective.scores(passed + marked) == {"passed_share": 0.8, "passed_error": wrong / 200}
