"""The vectors of the labelled images and of those that wait, which are made while the user works."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING

import numpy as np

from sightmill.core.params.schema import ModelParams
from sightmill.decisions.journal import Outdated
from sightmill.inference import normalise
from sightmill.review.desk import Desk
from sightmill.review.head import Space
from sightmill.review.screens import MOST_LEARNED, Labelling
from sightmill.workspace import presets, weights

if TYPE_CHECKING:
    from sightmill.backbone.vectors import Vectors

# How many waiting images it stays ahead by, and how many images' features are left in the cache for a run.
AHEAD, _KEPT = 1500, 2500
_BATCH, _SIDE = 16, 224


class Pool:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.raw, self._vectors = dict[str, np.ndarray](), dict[str, np.ndarray]()
        self._space: Space | None = None
        self._fitted_on = 0
        # The waiting images that have been opened, in a random order.
        self._order = dict[str, None]()

    def __len__(self) -> int:
        return len(self._vectors)

    def grow(self, ahead: int = AHEAD) -> bool:
        """Add a batch. False if none was wanted."""
        pngs, found = dict[str, bytes](), dict[str, np.ndarray]()
        for digest in self._wanted(ahead):
            if (vector := self._source.recall(digest)) is not None:
                found[digest] = vector
            elif digest not in pngs and (png := self._normalised(digest)):
                pngs[digest] = png
            if len(pngs) == _BATCH or len(found) == ahead:
                break
        if found := found | (self._source.make(pngs, keep=len(self) < _KEPT) if pngs else {}):
            self._add(found)
        return bool(found)

    def labelling(self, passed: Callable[[str], bool] = lambda _: False) -> Labelling:
        state, vectors = self._desk.state(), self._vectors
        waiting = [d for d in list(self._order) if d in vectors and d not in state.settled and not passed(d)]
        waiting = [digest for digest in waiting if digest not in self._desk.waiting.given_up]
        to_draw = list(filter(self._desk.is_drawn, waiting))
        learned, drawn = (
            {d: label for d, label in side.items() if d in vectors} for side in (state.learned, state.drawn)
        )
        rest = [digest for digest in waiting if not self._desk.is_drawn(digest)]
        return Labelling(vectors, learned, drawn, rest, to_draw, self._desk.task)

    def _wanted(self, ahead: int) -> Iterator[str]:
        """The two kinds take turns."""
        state = self._desk.state()

        def waiting() -> Iterator[str]:
            # Few of the reserved images are ever drawn, and the rest must not crowd out the others.
            room = {False: ahead, True: ahead // 3}
            for digest in self._desk.unlabelled(shuffled=True):
                if room[is_drawn := self._desk.is_drawn(digest)]:
                    room[is_drawn] -= 1
                    self._order[digest] = None
                    yield digest
                if not room[False]:
                    return

        labelled = chain(*(islice(reversed(side), MOST_LEARNED) for side in (state.learned, state.drawn)))
        both = filter(None, chain.from_iterable(zip_longest(waiting(), labelled)))
        return (digest for digest in both if digest not in self.raw and digest not in self._desk.waiting.given_up)

    def _normalised(self, digest: str) -> bytes | None:
        with suppress(Outdated, normalise.UnreadableImage):
            return normalise.normalise(self._desk.content(digest), _SIDE, _SIDE, self._desk.bits)
        self._desk.waiting.give_up(digest)
        return None

    def _add(self, found: dict[str, np.ndarray]) -> None:
        """The space is fitted again whenever the images have grown by half. The mapping is replaced whole."""
        self.raw |= found
        vectors = self._vectors
        if self._space is None or 1.5 * self._fitted_on <= min(len(self.raw), AHEAD):
            self._space, self._fitted_on = Space(np.array(list(self.raw.values()), np.float32)), len(self.raw)
            vectors, found = {}, self.raw
        self._vectors = vectors | dict(zip(found, self._space(np.array(list(found.values()), np.float32)), strict=True))

    @cached_property
    def _source(self) -> "Vectors":
        # Imported late: TensorFlow takes seconds, and the page opens first.
        from sightmill.backbone.features import Frozen
        from sightmill.backbone.vectors import Vectors
        from sightmill.networks import catalogue
        from sightmill.networks.weight_files import read_start

        workspace, model = self._desk.workspace, ModelParams(name=presets.PHOTOS, trainable="head")
        start = read_start(catalogue.find(model.name), weights.locate(workspace, model), ())
        image = {"height": _SIDE, "width": _SIDE, "bits": self._desk.bits}
        return Vectors(Frozen(model, start, image, weights.IMAGENET.in_float32(), "float32"), workspace.caches)
