"""A simulated user labels a folder from nothing, answering from the true labels. Each click or key is an action."""

import os
import random
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
from bench import Bench
from figures import Figure, difference, ratio

from sightmill.api.labelling import workspace_for
from sightmill.artifacts import Task
from sightmill.review.desk import Desk
from sightmill.review.head import Head, Space
from sightmill.review.pool import Pool
from sightmill.review.screens import Labelling, Screen

SEEDS, SCREENFUL, WITHIN, COUNTS = 5, 24, 0.02, (50, 100, 200, 400)


@dataclass(frozen=True)
class Photos:
    # By content hash.
    vectors: dict[str, np.ndarray]
    labels: dict[str, str]
    pool: list[str]
    tests: list[str]

    @cached_property
    def goal(self) -> float:
        return self.accuracy(self.pool, self.tests) - WITHIN

    def tested_on_its_own(self, seed: int) -> "Photos":
        """A third of the pool takes the place of the test photos."""
        order, count = random.Random(seed).sample(self.pool, len(self.pool)), len(self.pool) // 3
        return replace(self, pool=order[count:], tests=order[:count])

    def accuracy(self, learned: Sequence[str], on: Sequence[str]) -> float:
        if len({self.labels[digest] for digest in learned}) < 2:
            return 0
        head = Head(np.array([self.vectors[d] for d in learned]), [self.labels[d] for d in learned], Task.ONE_LABEL)
        guesses = head.guess(np.array([self.vectors[digest] for digest in on]))
        return fmean(guess.label == self.labels[digest] for guess, digest in zip(guesses, on, strict=True))


@dataclass(frozen=True)
class Point:
    # Without those for the random images, which only measure.
    actions: int
    measuring: int
    learned: list[str]
    accuracy: float
    # Whether the page's interval holds the true accuracy, once it shows one.
    is_covered: bool | None = None


def actions(bench: Bench) -> Iterator[Figure]:
    for name, data in (("vegetables", bench.vegetables), ("leaves", bench.leaves)):
        photos = _photos(bench, name, data)
        grids, singles = ([list(way(photos, seed)) for seed in range(SEEDS)] for way in (by_screen, one_by_one))
        (ours, theirs), goal = ([_first_good(photos, run) for run in runs] for runs in (grids, singles)), photos.goal
        work = f"Actions to reach {goal:.1%} on `{name}`, against one at a time"
        yield ratio(work, fmean(p.actions for p in ours), fmean(p.actions for p in theirs), "")
        yield Figure("Trials that reached it", f"{sum(p.accuracy >= goal for p in ours)} of {SEEDS}")
        yield Figure("More actions, for the random images", f"{fmean(p.measuring for p in ours):.0f}")
        picks = [by_picking(photos, seed) for seed in range(SEEDS)]
        orders = picks, *([run[-1].learned for run in runs] for runs in (grids, singles))
        for count in COUNTS:
            picked, shown, by_chance = (
                fmean(photos.accuracy(o[:count], photos.tests) for o in each) for each in orders
            )
            yield difference(f"Accuracy from {count} picked labels, against as many at random", picked, by_chance)
            yield difference("From the grid's", shown, by_chance)
        # The test photos of `vegetables` are from other occasions than the pool.
        trials = [photos if name == "leaves" else photos.tested_on_its_own(seed) for seed in range(SEEDS)]
        grids = [list(by_screen(trial, seed)) for seed, trial in enumerate(trials)]
        held = sum(bool(_first_good(trial, run).is_covered) for trial, run in zip(trials, grids, strict=True))
        yield Figure("Trials whose interval then holds the true accuracy", f"{held} of {SEEDS}")
        covered = [point.is_covered for run in grids for point in run if point.is_covered is not None]
        yield Figure(f"Of all {len(covered)} intervals that are shown", f"{fmean(covered):.1%}")


def _first_good(photos: Photos, run: Sequence[Point]) -> Point:
    return next((point for point in run if point.accuracy >= photos.goal), run[-1])


def by_screen(photos: Photos, seed: int) -> Iterator[Point]:
    order = random.Random(seed).sample(photos.pool, len(photos.pool))
    reserved, rest, learned, drawn, costs = (
        order[::4],
        [d for n, d in enumerate(order) if n % 4],
        {},
        {},
        Counter[bool](),
    )
    for turn in range(10**6):
        waiting, to_draw = ([d for d in side if d not in learned and d not in drawn] for side in (rest, reserved))
        state = Labelling(photos.vectors, learned, drawn, waiting, to_draw)
        found, accuracy = state.estimate(), photos.accuracy(list(learned), photos.tests)
        yield Point(costs[False], costs[True], list(learned), accuracy, found and found.low <= accuracy <= found.high)
        if not waiting or not (screen := state.screen(turn, SCREENFUL)):
            return
        given, cost = _answer(screen, photos.labels)
        costs[screen.kind == "random"] += cost
        (drawn if screen.kind == "random" else learned).update(given)


def _answer(screen: Screen, truth: dict[str, str]) -> tuple[dict[str, str], int]:
    """The labels that are saved, and the actions, of which the last is Save."""
    labels = {digest: truth[digest] for digest in screen.digests}
    if screen.kind == "random":
        return labels, len(labels) + 1
    if screen.kind == "group":
        [(name, count)] = Counter(labels.values()).most_common(1)
        return {digest: name for digest, label in labels.items() if label == name}, len(labels) - count + 2
    # One click takes the runner-up. Any other class takes two.
    pairs = zip(screen.guesses, labels.values(), strict=True)
    return labels, 1 + sum(0 if label == guess.label else 1 if label == guess.other else 2 for guess, label in pairs)


def by_picking(photos: Photos, seed: int) -> list[str]:
    """In rounds of `pick`, from the three quarters that are not reserved."""
    waiting, learned = random.Random(seed).sample(photos.pool, len(photos.pool) * 3 // 4), dict[str, str]()
    while len(learned) < max(COUNTS):
        state = Labelling(photos.vectors, dict(learned), {}, [d for d in waiting if d not in learned], [])
        learned |= {digest: photos.labels[digest] for digest, _ in islice(state.most_useful(), min(COUNTS))}
    return list(learned)


def one_by_one(photos: Photos, seed: int) -> Iterator[Point]:
    """Each costs one action, whatever its class, and none is held out."""
    order = random.Random(seed).sample(photos.pool, len(photos.pool))
    for count in (*range(SCREENFUL, len(order), SCREENFUL), len(order)):
        yield Point(count, 0, order[:count], photos.accuracy(order[:count], photos.tests))


def _photos(bench: Bench, name: str, data: Path) -> Photos:
    workspace_for((workspace := bench.workspace(f"{name}-unlabelled")).root, [data], {"data.unlabelled": True})
    if (features := bench.workspace(name).cache("features")).is_dir() and not workspace.cache("features").exists():
        shutil.copytree(features, workspace.cache("features"), copy_function=os.link)
    pool = Pool(desk := Desk(workspace, []))
    while pool.grow(len(desk.waiting)):
        pass
    files = desk.waiting.found
    train, tests = (sorted(d for d in pool.raw if files[d].parts[-3] == split) for split in ("train", "test"))
    space = Space(np.array([pool.raw[digest] for digest in train], np.float32))
    vectors = dict(zip(pool.raw, space(np.array(list(pool.raw.values()), np.float32)), strict=True))
    return Photos(vectors, {digest: files[digest].parent.name for digest in vectors}, train, tests)
