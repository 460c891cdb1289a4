"""A tiny dataset for each task. The contract suite fails until a new task has one here."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from several import EVERY_SET, write_stripes
from support import COLOURS, write_image

from sightmill.artifacts import Label, Task

# Names that a page or a spreadsheet could take for something else.
AWKWARD = {"red": COLOURS["red"], "<b>green": COLOURS["green"], "=blue": COLOURS["blue"]}


@dataclass(frozen=True)
class Sample:
    labels: list[Label]
    # Writes an image that has this label.
    draw: Callable
    # How many images have each label, by split.
    counts: dict[str, int]
    # For each image that is labelled wrongly, what it shows and what it is called.
    mislabelled: dict[str, tuple[Label, Label]]
    # Where an answer has the whole label.
    key: str
    settings: dict

    def write(self, folder):
        for split, count in self.counts.items():
            images = {
                f"{split}/{split}-{kind}-{number}.png": (label, label)
                for kind, label in enumerate(self.labels)
                for number in range(count)
            }
            images |= {path: labels for path, labels in self.mislabelled.items() if path.startswith(split)}
            rows = [
                {"file_name": self.draw(folder / path, shown).name, "label": called}
                for path, (shown, called) in images.items()
            ]
            (folder / split / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return folder

    def write_new(self, folder):
        """An image of each label, in their order."""
        return [self.draw(folder / f"{number}.png", label) for number, label in enumerate(self.labels)]

    def read(self, answers):
        return [found if isinstance(found := row[self.key], str) else tuple(found) for row in answers]


SAMPLES = {
    Task.ONE_LABEL: Sample(
        labels=list(AWKWARD),
        draw=lambda path, label: write_image(path, AWKWARD[label]),
        counts={"train": 30, "val": 4, "test": 20},
        mislabelled={
            "train/wrong.png": ("<b>green", "red"),
            "val/wrong too.png": ("=blue", "red"),
            "test/odd.png": ("red", "=blue"),
        },
        key="label",
        settings={"train.epochs": 3, "train.batch_size": 8},
    ),
    Task.SEVERAL_LABELS: Sample(
        labels=EVERY_SET,
        draw=write_stripes,
        counts={"train": 12, "test": 8},
        mislabelled={
            "train/extra.png": (("red",), ("blue", "red")),
            "train/forgotten.png": (("blue", "green"), ("blue",)),
            "test/textra.png": (("red",), ("blue", "red")),
            "test/tforgotten.png": (("blue", "green"), ("blue",)),
        },
        key="labels",
        settings={"train.epochs": 5},
    ),
}
