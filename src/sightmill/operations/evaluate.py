"""Score a model on any labelled images. It writes only to a scratch folder, and to the page that is asked for."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from sightmill.artifacts import Card, Example, Index, Results, Skipped, Training
from sightmill.core import InputError, progress
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.core.workspace import Workspace
from sightmill.data import snapshot
from sightmill.data.sources import readers
from sightmill.evaluation import explanation, intervals, metrics
from sightmill.evaluation.scoring import answer_of
from sightmill.exporting import loading
from sightmill.operations.models import Located
from sightmill.reports import model_report, plots
from sightmill.stages.source import refuse_workspace


@dataclass(frozen=True)
class Evaluation:
    # Empty if no image could be scored.
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    results: Results
    # None of these is scored.
    trained_on: int
    unknown_classes: dict[str, int]
    skipped: list[Skipped]

    def left_out(self) -> list[str]:
        """A sentence for each kind of image that was not scored."""
        unknown = [f"{name} ({count:,})" for name, count in self.unknown_classes.items()]
        unread = [f"{file.path} ({file.reason})" for file in self.skipped]
        kinds = {
            "that the model was trained or validated on": self.trained_on,
            f"of classes that it does not know: {some(unknown, 8)}": sum(self.unknown_classes.values()),
            f"that cannot be read or that nothing labels: {some(unread)}": len(unread),
        }
        return [f"Not scored: {count:,} image{'s' * (count > 1)} {kind}." for kind, count in kinds.items() if count]


def read(source: Path, data: DataParams, scratch: Path) -> Index:
    """Every split counts, and one class is enough."""
    refuse_workspace(source)
    listing = readers.read(source, data, to_train=False)
    progress.heading(f"{len(listing.files):,} files from {listing.layout}")
    for warning in listing.warnings:
        progress.heading(f"Warning: {warning}")
    return snapshot.link_files(listing, scratch / "images")


def evaluate(index: Index, model: Located, scratch: Path) -> Evaluation:
    classifier, card = loading.load(model.folder, model.version), Card.read(model.folder)
    seen = set(chain(*card.seen.values()))
    fresh = [entry for entry in index.files if entry.digest not in seen]
    unknown = Counter(entry.label for entry in fresh if entry.label not in card.seen)
    known = [Example(entry.path, entry.digest, entry.label, "test") for entry in fresh if entry.label in card.seen]
    rows = classifier.answers(scratch / "images" / example.path for example in known)
    answers, skipped = [], [*index.skipped, *index.unlabelled]
    for row, example in zip(progress.track(rows, "Scoring", len(known)), known, strict=True):
        if isinstance(row, str):
            skipped.append(Skipped(example.path, row))
        else:
            answers.append(answer_of(example, row, card))
    if not answers and len(fresh) == len(index.files) and not unknown:
        raise InputError(f"None of the files can be read, such as {skipped[0].path} ({skipped[0].reason}).")
    return Evaluation(
        metrics.summarise(answers) if answers else {},
        {metric: intervals.bounds(answers, metric) for metric in ("accuracy", "balanced_accuracy") if answers},
        Results(answers, metrics.by_class(answers) if answers else [], plots.most_mistaken(answers)),
        len(index.files) - len(fresh),
        dict(sorted(unknown.items())),
        skipped,
    )


def write_report(
    path: Path, evaluation: Evaluation, model: Located, source: Path, scratch: Path, workspace: Workspace | None
) -> None:
    card, history = Card.read(model.folder), Training.read(model.folder).history
    plots.write(scratch / "plots", history, evaluation.results.answers)
    results, snapshot = evaluation.results, (workspace.index, workspace.images) if workspace else None
    results = explanation.of_mistakes(model.folder, results, scratch / "images") if workspace else results
    audit = f"from {source.resolve().name}", evaluation.left_out()
    scored = model_report.Evaluated(card, history, results, evaluation.metrics, *audit, snapshot)
    title = f"{model.name}, version {model.version}, on {source.resolve().name}"
    model_report.write(path, title, None, scored, scratch / "images", scratch / "plots")
