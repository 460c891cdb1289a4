"""How many photos got each answer."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sightmill.artifacts import Label, filed_under


@dataclass
class Totals:
    by_class: Counter[str] = field(default_factory=Counter)
    photos: int = 0
    to_review: int = 0
    unreadable: int = 0

    def add(self, label: Label, row: Mapping[str, Any]) -> None:
        self.photos += 1
        if row.get("error"):
            self.unreadable += 1
        else:
            self.by_class.update(filed_under(label))
            self.to_review += needs_review(row)


def needs_review(row: Mapping[str, Any]) -> bool:
    """For an answer, or its cells in a sheet. An unfamiliar photo does, even if the model marks nothing."""
    return str(row.get("review")).lower() == "true" or str(row.get("familiar")).lower() == "false"
