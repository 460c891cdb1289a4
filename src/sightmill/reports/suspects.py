"""The likeliest wrong labels, as a table and as a page of pictures."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sightmill.artifacts import ANOMALY, Example, SuspectLabel, classes_in
from sightmill.core import tables
from sightmill.reports import render

_PICTURED = 60


def write(
    reports: Path,
    suspects: Sequence[SuspectLabel],
    examples: Sequence[Example],
    images: Path,
    bits: int,
    margins: str = "epochs",
) -> None:
    files = defaultdict(list)
    for example in examples:
        if example.split != "test":
            files[example.digest].append(example)
    found = [(example, suspect) for suspect in suspects for example in files[suspect.digest]]
    rows = [(example.name, example.label, suspect.alternative, round(suspect.margin, 4)) for example, suspect in found]
    tables.write_csv(reports / "suspects.csv", ["path", "label", "alternative", "margin"], rows)

    trusted = _most_trusted(suspects, examples)

    def beside(example: Example, label: str) -> Example | None:
        return next((other for other in trusted[label] if other.digest != example.digest), None)

    cases = [
        (e, s, {name: beside(e, name) for name in _disputed(e, s) if name != ANOMALY or trusted[name]})
        for e, s in found[:_PICTURED]
    ]
    paths = [shown.path for example, _, others in cases for shown in (example, *others.values()) if shown]
    pictures = render.photos(paths, images, bits)
    render.write(
        reports / "suspects.html",
        "suspects.html",
        cases=cases,
        listed=len(found),
        pictures=pictures,
        margins=margins,
        linked=True,
    )


def _disputed(example: Example, suspect: SuspectLabel) -> list[str]:
    """The classes that only the label has, and then those that only the alternative has."""
    label, alternative = set(classes_in(example.label)), set(classes_in(suspect.alternative))
    return [*sorted(label - alternative), *sorted(alternative - label)]


def _most_trusted(suspects: Sequence[SuspectLabel], examples: Sequence[Example]) -> dict[str, list[Example]]:
    """Each class's training images: first those with the fewest other classes, and of them the least suspect."""
    margins, classes = {suspect.digest: suspect.margin for suspect in suspects}, defaultdict(list)
    for example in sorted(examples, key=lambda e: (len(classes_in(e.label)), -margins.get(e.digest, 1), e.digest)):
        for name in classes_in(example.label) if example.split == "train" else ():
            classes[name].append(example)
    return classes
