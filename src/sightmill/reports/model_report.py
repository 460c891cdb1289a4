"""A version's report: one HTML file that holds its own pictures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from pathlib import Path

from sightmill.artifacts import MISTAKES_PICTURED, Card, History, Results, Verdict, count_classes
from sightmill.core import storage
from sightmill.data.sources.listing import setting
from sightmill.evaluation import metrics
from sightmill.evaluation import task as scoring
from sightmill.reports import render, task
from sightmill.reports.explaining import Illustrator

_ROOM_FOR_EXPLAINING = 2_500_000


@dataclass(frozen=True)
class Evaluated:
    """A model, and what evaluating it found."""

    card: Card
    history: History
    results: Results
    metrics: Mapping[str, float]
    # What the images are, in a few words, and a line for each thing that is wrong with them.
    sizes: str
    faults: Sequence[str]
    # The snapshot's index and images, among which its training images are, if it is in a workspace.
    snapshot: tuple[Path, Path] | None = None
    # Those of data.rename_labels, which a setting for another merge must keep.
    renames: Mapping[str, str] = field(default_factory=dict)


def write(path: Path, title: str, verdict: Verdict | None, model: Evaluated, images: Path, plots: Path) -> str:
    """Returns the page without its links to the other reports, for a copy that is kept away from them.

    There is no verdict on images that are not the workspace's test split.
    """
    card, results, answers = model.card, model.results, model.results.answers
    mistakes, view, kind = results.mistakes(), task.of(card.task), scoring.of(card.task)

    intervals, pictured = metrics.bounds(answers, kind.metrics), {}
    if model.snapshot and results.explanations:
        illustrate = Illustrator(card, *model.snapshot, MISTAKES_PICTURED, _ROOM_FOR_EXPLAINING)
        pictured = {file: illustrate(images / file, why) for file, why in results.explanations.items()}

    @cache
    def address(file: str) -> str:
        return render.photo(images / file, card.image["bits"])

    def chart(title: str) -> str:
        return render.data_address("png", (plots / f"{title}.png").read_bytes())

    page = partial(
        render.fill,
        view.template,
        title=title,
        written=datetime.now().astimezone(),
        verdict=verdict,
        **vars(model),
        bounds=intervals[card.metric],
        intervals=intervals,
        classes=results.classes,
        matrix=results.matrix_classes,
        cells=Counter((answer.label, answer.predicted) for answer in answers),
        totals=count_classes(answer.label for answer in answers),
        kinds=view.by_kind(mistakes, results.order),
        distances=Counter(answer.distance(results.order) for answer in answers),
        merging=partial(_merging, model.renames),
        mistakes=mistakes,
        pictured=pictured,
        in_a_row=MISTAKES_PICTURED,
        by_path={answer.name: answer for answer in answers},
        coverage=metrics.coverage(answers),
        thresholds=kind.describe_thresholds(card.thresholds) + kind.describe_fitting(card),
        address=address,
        chart=chart,
    )
    storage.write_bytes(path, page(linked=verdict is not None).encode())
    return page(linked=False)


def _merging(renames: Mapping[str, str], old: str, new: str) -> str:
    """What to type so that one class joins another, along with all that has already joined it."""
    return setting("rename_labels", {name: new if to == old else to for name, to in renames.items()} | {old: new})
