"""The splits, and an image's place in one."""

from dataclasses import dataclass

# From the most to the least exposed to training.
SPLITS = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Example:
    path: str
    digest: str
    label: str
    split: str
    # It has a copy, or another image of its group, in an earlier split. Only the user's own splits leak.
    leaked: bool = False
