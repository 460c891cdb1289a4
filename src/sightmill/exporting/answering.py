"""A model's answers for many files, here or on a cluster."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any

from sightmill.artifacts import Card, Exported
from sightmill.data import mapping, pixels
from sightmill.data.visiting import Folder
from sightmill.inference.classifier import Classifier, Scores

# A CPU is quickest on a batch that stays in its cache.
_BATCH_PIXELS = 4 * 224 * 224


def answers(
    export: Path, files: Iterable[Path], cluster: str | None, loaded: Classifier | None = None
) -> Iterator[Scores | str]:
    """For each file in turn, its scores, or the reason that it cannot be read."""
    image = Card.read(export).image
    size = max(1, min(64, _BATCH_PIXELS // (image["height"] * image["width"])))
    batches = mapping.batched(pixels.sources(files, cluster), size)
    # The user may keep other things in an exported folder.
    own = Exported.read(export).files if cluster and (export / Exported.FILE).is_file() else ()
    return chain.from_iterable(mapping.apply(_Answering(Folder(export, own), loaded), batches, cluster))


class _Answering:
    def __init__(self, export: Folder, loaded: Classifier | None = None) -> None:
        self._export, self._model, self._loading = export, loaded, Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Answering, (self._export,)

    def __call__(self, sources: list[pixels.Source]) -> list[Scores | str]:
        with self._loading:
            model = self._model = self._model or Classifier(self._export.path)
        pngs = [source if isinstance(source, str) else model.normalise(source) for source in sources]
        rows = iter(model.score([png for png in pngs if isinstance(png, bytes)]))
        return [next(rows) if isinstance(png, bytes) else png for png in pngs]
