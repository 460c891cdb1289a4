"""The likeliest wrong labels, as a table and as a page of pictures."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sightmill.artifacts import Example, SuspectLabel
from sightmill.core import tables
from sightmill.data import records
from sightmill.reports import render

_PICTURED = 60


def write(reports: Path, suspects: Sequence[SuspectLabel], examples: Sequence[Example], shards: Path) -> None:
    files = defaultdict(list)
    for example in examples:
        if example.split != "test":
            files[example.digest].append(example)
    found = [(example, suspect) for suspect in suspects for example in files[suspect.digest]]
    rows = [(example.path, example.label, suspect.alternative, round(suspect.margin, 4)) for example, suspect in found]
    tables.write_csv(reports / "suspects.csv", ["path", "label", "alternative", "margin"], rows)

    pictured = found[:_PICTURED]
    pngs = records.fetch({example.digest for example, _ in pictured}, shards)
    cases = [(example, suspect, render.thumbnail(pngs[example.digest])) for example, suspect in pictured]
    render.write(reports / "suspects.html", "suspects.html", cases=cases)
