"""The likeliest wrong labels, as a table and as a page of pictures."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sightmill.artifacts.examples import Example
from sightmill.artifacts.training import Doubt
from sightmill.core import tables
from sightmill.data import records
from sightmill.reports import render

_PICTURED = 60


def write(reports: Path, doubts: Sequence[Doubt], examples: Sequence[Example], shards: Path) -> None:
    files = defaultdict(list)
    for example in examples:
        if example.split != "test":
            files[example.digest].append(example)
    suspects = [(example, doubt) for doubt in doubts for example in files[doubt.digest]]
    rows = [(example.path, example.label, doubt.alternative, round(doubt.margin, 4)) for example, doubt in suspects]
    tables.write_csv(reports / "suspects.csv", ["path", "label", "alternative", "margin"], rows)

    pictured = suspects[:_PICTURED]
    pngs = records.fetch(shards, {example.digest for example, _ in pictured})
    cases = [(example, doubt, render.thumbnail(pngs[example.digest])) for example, doubt in pictured]
    render.write(reports / "suspects.html", "suspects.html", cases=cases)
