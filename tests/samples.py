"""A tiny dataset for each task. The contract suite fails until a new task has one here."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from parts import SMALL, write_part
from several import EVERY_SET, write_stripes
from support import COLOURS, write_image

from sightmill.artifacts import ANOMALY, Label, Task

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
    # The keys of metrics.json, and words from an export's README.
    scores: tuple[str, ...]
    headline: str
    # The labels that only the test split has.
    unlearned: tuple[Label, ...] = ()

    def write(self, folder):
        for split, count in self.counts.items():
            images = {
                f"{split}/{split}-{kind}-{number}.png": (label, label)
                for kind, label in enumerate(self.labels)
                for number in range(count * (split == "test" or label not in self.unlearned))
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
        scores=("accuracy", "balanced_accuracy", "macro_f1", "calibration_error", "examples"),
        headline="Accuracy",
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
        scores=("mean_average_precision", "accuracy", "macro_f1", "calibration_error", "examples"),
        headline="Mean average precision",
    ),
    Task.GOOD_ONLY: Sample(
        labels=["red", ANOMALY],
        draw=write_part,
        counts={"train": 40, "test": 20},
        mislabelled={"train/wrong.png": (ANOMALY, "red"), "test/odd.png": ("red", ANOMALY)},
        key="label",
        # So few that the threshold is the wrong image's score.
        settings=SMALL | {"export.false_alarms": 0.03},
        scores=("accuracy", "balanced_accuracy", "macro_f1", "examples", "false_alarms", "recall", "auroc", "defects"),
        headline="False alarms 0.0% and recall 95.2%",
        unlearned=(ANOMALY,),
    ),
}
