"""The images that `pick` chose, for `review` to show."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from sightmill.artifacts.stored import Stored


@dataclass(frozen=True)
class Pick:
    # The file's `Path.as_uri()`, since JSON cannot hold every file's name.
    uri: str
    digest: str
    reason: str
    # Classes and their probabilities: the answer, and then the likeliest others.
    top: list[tuple[str, float]]
    # The keys of a prediction that give the answer. Earlier formats have only `top`.
    answer: dict[str, Any] = field(default_factory=dict)

    @property
    def file(self) -> Path:
        return Path(os.fsdecode(unquote_to_bytes(self.uri.removeprefix("file://"))))


@dataclass(frozen=True)
class Picks(Stored):
    # The one that chose them.
    version: int
    # The most useful first.
    picks: list[Pick]
