"""The page's grid: its next screen, and what it says of the progress. Vectors are made in a thread behind it."""

import logging
import os
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from sightmill.artifacts import Label
from sightmill.core.errors import explain
from sightmill.review.desk import Desk, Item
from sightmill.review.pool import Pool
from sightmill.review.screens import Kind, Labelling

# The first screen waits for so many vectors, or on a slow machine for so many seconds.
_ENOUGH, _PATIENCE = 128, 18
_IDLE_SECONDS = 0.5
_TO_RUN = 30


@dataclass(frozen=True)
class Tile:
    item: Item
    # The suggestion, and the next likeliest.
    label: Label | None = None
    other: Label | None = None


@dataclass(frozen=True)
class Shown:
    kind: Kind | None
    tiles: Sequence[Tile] = ()
    # How it is going, or why there are no tiles.
    lines: Sequence[str] = ()
    # The page should ask again.
    is_coming: bool = False


class Grid:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._pool, self._lock = desk, Pool(desk), threading.Lock()
        self._dealing = threading.Lock()
        self._thread: threading.Thread | None = None
        self._stop, self._started, self._has_caught_up, self._fault = threading.Event(), 0.0, False, ""

    def start(self) -> None:
        """Also after a failure, such as a download's."""
        with self._lock:
            if not (self._thread and self._thread.is_alive()):
                self._started, self._thread = time.monotonic(), threading.Thread(target=self._work, daemon=True)
                self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join(5)

    def screen(self, turn: int, count: int, passed: Collection[str], person: str = "") -> Shown:
        # One at a time, or two people would be dealt the same screen.
        with self._dealing:
            return self._screen(turn, count, passed, person)

    def _screen(self, turn: int, count: int, passed: Collection[str], person: str) -> Shown:
        fault, self._fault = self._fault, ""
        if fault:
            return Shown(None, lines=[f"The images cannot be compared. {fault} You can still label them one by one."])
        self.start()
        taken = {*passed, *self._desk.leases.of_others(person)}
        labelling, left = self._pool.labelling(taken.__contains__), self._desk.status(taken).left
        is_ready = self._has_caught_up or len(self._pool) >= _ENOUGH or time.monotonic() > self._started + _PATIENCE
        # Random images come last only if there really are no others.
        is_behind = not labelling.waiting and not self._has_caught_up
        if is_ready and not is_behind and (screen := labelling.screen(turn, count)):
            items = list(map(self._desk.item, screen.digests))
            suggested = [
                Tile(item, guess.label, guess.other) for item, guess in zip(items, screen.guesses, strict=False)
            ]
            own = self._desk.leases.take(person, "grid", screen.digests)
            if tiles := [tile for tile in suggested or map(Tile, items) if tile.item.digest in own]:
                return Shown(screen.kind, tiles, list(self._progress(labelling)))
        self._desk.leases.take(person, "grid", [])
        if left or self._desk.waiting.look_again():
            return Shown(None, lines=[f"Looking at the images: {len(self._pool):,} so far…"], is_coming=True)
        return Shown(None, lines=[*self._desk.ending("new", passed, person), *self._progress(labelling, is_over=True)])

    def _progress(self, labelling: Labelling, is_over: bool = False) -> Iterator[str]:
        if found := labelling.estimate():
            yield (
                f"A quick model is right on {found.accuracy:.0%} of {found.images:,} random images "
                f"(95% interval {found.low:.0%} to {found.high:.0%})."
            )
        if is_over:
            return
        if (is_settled := labelling.is_settled()) is not None:
            yield "More labels have nearly stopped helping." if is_settled else "More labels are still helping."
        if self._desk.is_unlabelled and (drawn := len(self._desk.state().drawn)) < _TO_RUN:
            yield f"Go on until {_TO_RUN} random images are labelled ({drawn} so far), and then: {self._desk.command}"
        else:
            yield f"To train: {self._desk.command}"

    def _work(self) -> None:
        # On Linux it is this thread's own, and that of the threads that it starts. The page's requests go first.
        os.nice(10)
        try:
            while not self._stop.is_set():
                self._has_caught_up = not self._pool.grow()
                self._stop.wait(_IDLE_SECONDS * self._has_caught_up)
        except Exception as error:
            logging.exception("Could not make vectors")
            self._fault = str(explain(error))
