"""The splits, and an image's place in one."""

from dataclasses import dataclass

from sightmill.artifacts.stored import Stored

# From the most to the least exposed to training.
SPLITS = ("train", "val", "test")
# Content hashes, by class.
ByClass = dict[str, list[str]]


@dataclass(frozen=True, slots=True)
class Example:
    path: str
    digest: str
    label: str
    split: str
    # It has a copy, or another image of its group, in an earlier split. Only the user's own splits leak.
    leaked: bool = False


@dataclass(frozen=True)
class Examples(Stored):
    examples: list[Example]

    def by_class(self, *splits: str) -> ByClass:
        """The content hashes of the images in these splits."""
        classes: ByClass = {}
        for label, digest in sorted({(e.label, e.digest) for e in self.examples if e.split in splits}):
            classes.setdefault(label, []).append(digest)
        return classes
