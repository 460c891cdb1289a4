"""The choice of screens, on made-up vectors."""

import numpy as np
import pytest

from sightmill.artifacts import Task
from sightmill.review.screens import Labelling

NAMES = list("abcde")


def clusters(seed, noise, count=400):
    generator = np.random.default_rng(seed)
    kinds = generator.integers(len(NAMES), size=count)
    rows = np.eye(24)[kinds] + generator.normal(0, noise, (count, 24))
    rows = (rows - rows.mean(0)).astype(np.float32)
    vectors = {str(n): row / np.linalg.norm(row) for n, row in enumerate(rows)}
    return vectors, {str(n): NAMES[kind] for n, kind in enumerate(kinds)}


def session(vectors, truth, turns, task=Task.ONE_LABEL):
    """Yields each state and its screen. Every fourth image is reserved."""
    learned, drawn = {}, {}
    for turn in range(turns):
        left = [digest for digest in vectors if digest not in learned and digest not in drawn]
        sides = ([d for d in left if (int(d) % 4 == 0) == is_reserved] for is_reserved in (False, True))
        state = Labelling(vectors, dict(learned), dict(drawn), *sides, task)
        if not (screen := state.screen(turn, 24)):
            return
        yield state, screen
        (drawn if screen.kind == "random" else learned).update({digest: truth[digest] for digest in screen.digests})


def test_it_begins_with_a_pure_group_of_each_class_and_ends_with_every_image_shown_once():
    vectors, truth = clusters(0, 0.1)
    screens = [screen for _, screen in session(vectors, truth, 100)]
    groups = [{truth[digest] for digest in screen.digests} for screen in screens if screen.kind == "group"]
    assert screens[0].kind == "group"
    assert sorted(map(sorted, groups)) == [[name] for name in NAMES]
    assert {screen.kind for screen in screens} == {"group", "alike", "unsure", "random"}
    assert sorted(digest for screen in screens for digest in screen.digests) == sorted(vectors)
    for screen in screens:
        assert {int(digest) % 4 == 0 for digest in screen.digests} == {screen.kind == "random"}
        assert bool(screen.guesses) == (screen.kind in ("alike", "unsure"))
    assert [guess.label for guess in screens[-4].guesses] == [truth[d] for d in screens[-4].digests][
        : len(screens[-4].guesses)
    ]


def test_the_interval_holds_the_true_accuracy():
    covered = []
    for seed in range(20):
        vectors, truth = clusters(seed, 0.45, 4000)
        *_, (state, _) = session(vectors, truth, 12)
        whole = Labelling(vectors, state.learned, {d: truth[d] for d in state.to_draw}, [], []).estimate()
        assert 0.3 < whole.accuracy < 0.9
        covered.append(state.estimate().low <= whole.accuracy <= state.estimate().high)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(("noise", "is_settled"), [(0.1, True), (0.5, False)])
def test_it_says_whether_labels_still_help(noise, is_settled):
    *earlier, (state, _) = session(*clusters(0, noise), 12)
    assert not any(before.is_settled() for before, _ in earlier[:5])
    assert state.is_settled() is is_settled


def test_with_several_labels_the_runner_up_differs_in_one_class():
    vectors, truth = clusters(0, 0.1)
    sets = {digest: {"a": (), "b": ("x",), "c": ("y",)}.get(name, ("x", "y")) for digest, name in truth.items()}
    screen = [screen for _, screen in session(vectors, sets, 14, Task.SEVERAL_LABELS) if screen.guesses][-1]
    assert [guess.label for guess in screen.guesses] == [sets[digest] for digest in screen.digests]
    assert {len(set(guess.label) ^ set(guess.other)) for guess in screen.guesses} == {1}
