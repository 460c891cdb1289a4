"""What a person decided about an image in `review`."""

import re
from dataclasses import dataclass

from sightmill.artifacts.labelling import Label
from sightmill.artifacts.stored import Stored


@dataclass(frozen=True)
class LabelDecision(Stored):
    digest: str
    # None leaves the image out.
    label: Label | None
    # The file's path at the time, for people to know it by, and for data.group_pattern.
    name: str
    # The labels that the source gave it at the time, by which a later change is noticed.
    source_labels: list[Label]
    # It had no label when it was first shown. It is trained on from a copy, and is never held out.
    picked: bool
    # It had a label when this was decided, so it is no longer a suspect.
    checked: bool
    # The source had no such class at the time.
    new_class: bool = False
    # Milliseconds since 1970. Of two decisions about one image, the later stands.
    at: int = 0
    # It takes back the decisions before it, and makes none.
    undone: bool = False

    @property
    def file_name(self) -> str:
        """Of a picked image's copy."""
        name = self.name.rpartition("/")[2][-80:]
        return re.sub(r"[^\w.-]", "_", f"{self.digest[:16]}-{name}", flags=re.ASCII)
