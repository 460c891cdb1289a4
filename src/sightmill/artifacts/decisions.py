"""What a person decided about an image in `review`, and the images that `pick` chose for them to decide."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from sightmill.artifacts.labels import Label, classes_in
from sightmill.artifacts.stored import Stored

# The reason for a pick that will measure the model.
RANDOM = "random"


def is_reserved(digest: str) -> bool:
    """Where every label is from review, these are held out. They are a quarter of all images, and chosen by chance."""
    return int(digest[:8], 16) % 4 == 0


@dataclass(frozen=True)
class Decision(Stored):
    digest: str
    # None leaves the image out.
    label: Label | None
    # The file's path at the time, for people to know it by, and for data.group_pattern.
    name: str
    # The labels that the source gave it at the time, by which a later change is noticed.
    source_labels: list[Label]
    # It had no label when it was first shown. It is used from a copy, and is never held out unless it has a `split`.
    picked: bool
    # It had a label when this was decided, so it is no longer a suspect.
    checked: bool
    # The source had no such class at the time.
    new_class: bool = False
    # Milliseconds since 1970. Of two decisions about one image, the later stands.
    at: int = 0
    # It takes back the decisions before it, and makes none.
    undone: bool = False
    # Of an image that was drawn at random: val or test.
    split: str | None = None
    # Names the page that made it, which may repeat or change it without having heard that it was saved.
    page: str = ""
    # Who made it: the user's account, or the name that a colleague gave. Earlier releases did not record it.
    by: str = ""

    @property
    def outcome(self) -> str:
        if self.label is None:
            return "left out"
        agrees = list(map(classes_in, self.source_labels)) == [classes_in(self.label)]
        return "added" if self.picked else "confirmed" if agrees else "relabelled"

    @property
    def file_name(self) -> str:
        """Of a picked image's copy."""
        name = self.name.rpartition("/")[2][-80:]
        return re.sub(r"[^\w.-]", "_", f"{self.digest[:16]}-{name}", flags=re.ASCII)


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
    # The digests of those that were chosen before.
    earlier: list[str] = field(default_factory=list)

    @property
    def ever(self) -> set[str]:
        """Those that may never be held out."""
        return {*self.earlier, *(pick.digest for pick in self.picks if pick.reason != RANDOM)}
