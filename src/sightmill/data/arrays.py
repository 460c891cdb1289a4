"""A cache that holds an array for each image, by content hash."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from sightmill.core import storage


def cached(
    path: Path,
    digests: Sequence[str],
    make: Callable[[list[str]], Iterable[np.ndarray]],
    lasts: Callable[[np.ndarray], object] = lambda _: True,
) -> list[np.ndarray]:
    """`make` is asked for those that do not last, and those that the file lacks, which is all if it is damaged."""
    known: dict[str, np.ndarray] = {}
    if path.is_file():
        # `prune` keeps those that were used last.
        path.touch()
        with suppress(BadZipFile, EOFError, ValueError), path.open("rb") as source, np.load(source) as stored:
            digests_held, arrays = stored.values()
            known = dict(zip(digests_held.astype(str).tolist(), arrays, strict=True))
    if missing := [digest for digest in dict.fromkeys(digests) if digest not in known or not lasts(known[digest])]:
        known |= {digest: array for array, digest in zip(make(missing), missing, strict=True)}
        with storage.replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, np.array(list(known), "S"), list(known.values()))
    return [known[digest] for digest in digests]
