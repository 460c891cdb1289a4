"""The data report: the findings with their pictures, and a contact sheet for each class."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sightmill.artifacts import Copies, Example, Label, filed_under
from sightmill.data.audit import text
from sightmill.data.examples import Table
from sightmill.data.pixels import for_each
from sightmill.reports import render

_PICTURES, _MOST_IN_A_SHEET = 1200, 16
_MOST_CASES, _MOST_COPIES = 60, 4


def write(path: Path, table: Table, linked: bool = False) -> None:
    findings, sample, pixels = table.findings, _sample(table.examples), table.pixels
    copies = [*findings.conflicts[:_MOST_CASES], *findings.duplicates[:_MOST_CASES]]
    faulty = [file for case in copies for file, _ in _shown(case)]
    faulty += [file for leak in findings.leaks[:_MOST_CASES] for file in (leak.path, leak.other)]
    places = {example.name: example.path for example in (*table.examples, *table.unused)}
    found = render.photos([places[file] for file in faulty], table.images, pixels.image.bits, render.PAGE_ROOM // 2)
    photos = {file: found[places[file]] for file in faulty}

    room = render.share(len(sample), render.PAGE_ROOM - sum(len(photos[file]) for file in faulty))
    sheets = defaultdict(list)
    pictures = for_each(
        lambda digest: render.thumbnail(pixels.path(digest).read_bytes(), room),
        [e.digest for _, e in sample],
        "Making thumbnails",
    )
    for picture, (name, example) in zip(pictures, sample, strict=True):
        sheets[name].append((example, picture))
    render.write(
        path,
        "data.html",
        findings=findings,
        layout=table.index.layout,
        sizes=text.sizes(findings),
        image=pixels.image,
        sheets=sheets,
        photos=photos,
        most_cases=_MOST_CASES,
        shown=_shown,
        linked=linked,
    )


def _shown(case: Copies) -> list[tuple[str, Label]]:
    """Paths with their labels: one of every label, and then others while there is room."""
    files = list(zip(case.paths, case.labels, strict=True))
    firsts = [files[case.labels.index(label)] for label in dict.fromkeys(case.labels)]
    return list(dict.fromkeys([*firsts, *files]))[: max(_MOST_COPIES, len(firsts))]


def _sample(examples: Sequence[Example]) -> list[tuple[str, Example]]:
    """Of each class, in hash order, which is a fair sample, and stays much the same as images are added."""
    classes = defaultdict(list)
    for example in sorted(examples, key=lambda example: example.digest):
        for name in filed_under(example.label):
            classes[name].append(example)
    each = max(1, min(_MOST_IN_A_SHEET, _PICTURES // max(1, len(classes))))
    return [(name, example) for name in sorted(classes) for example in classes[name][:each]]
