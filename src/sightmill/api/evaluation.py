"""Score a model on any labelled images. It writes only to a scratch folder, and to the page that is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from sightmill.artifacts import Card, Example, Index, Results, Skipped, Training, classes_in, count_classes
from sightmill.core import InputError, progress
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data import snapshot
from sightmill.data.sources import readers
from sightmill.evaluation import intervals, metrics, task
from sightmill.exporting import loading
from sightmill.reports import model_report, plots
from sightmill.reports import task as views
from sightmill.workspace.layout import Workspace
from sightmill.workspace.source import refuse_workspace
from sightmill.workspace.versions import explanation
from sightmill.workspace.versions.models import Located
from sightmill.workspace.versions.scoring import answer_of


@dataclass(frozen=True)
class Evaluation:
    # Those that suit the model.
    wanted: Sequence[str]
    # Empty if no image could be scored.
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    results: Results
    # None of these is scored.
    trained_on: int
    of_unknown_classes: int
    unknown_classes: dict[str, int]
    skipped: list[Skipped]

    def left_out(self) -> list[str]:
        """A sentence for each kind of image that was not scored."""
        unknown = [f"{name} ({count:,})" for name, count in self.unknown_classes.items()]
        unread = [f"{file.path} ({file.reason})" for file in self.skipped]
        kinds = {
            "that the model was trained or validated on": self.trained_on,
            f"of classes that it does not know: {some(unknown, 8)}": self.of_unknown_classes,
            f"that cannot be read or that nothing labels: {some(unread)}": len(unread),
        }
        return [f"Not scored: {count:,} image{'s' * (count > 1)} {kind}." for kind, count in kinds.items() if count]

    def never_labelled(self) -> list[str]:
        """A table that lacks a class's column says that no image has it, which may not be meant."""
        answers = [answer for answer in self.results.answers if not isinstance(answer.label, str)]
        given, labelled = count_classes(a.predicted for a in answers), count_classes(a.label for a in answers)
        names = [f"{name} ({count:,})" for name, count in given.items() if name not in labelled]
        return [f"No image is labelled with these, so each answer of them is a mistake: {some(names, 8)}."] * bool(
            names
        )


def read(source: Path, data: DataParams, scratch: Path) -> Index:
    """Every split counts, and one class is enough."""
    refuse_workspace(source)
    listing = readers.read(source, data, to_train=False)
    progress.heading(listing.description())
    for warning in listing.warnings:
        progress.heading(f"Warning: {warning}")
    return snapshot.link_files(listing, scratch / "images")


def evaluate(index: Index, model: Located, scratch: Path) -> Evaluation:
    classifier, card = loading.load(model.folder, model.version), Card.read(model.folder)
    seen = set(chain(*card.seen.values()))
    if index.task != card.task:
        raise InputError(
            f"The images were read as having {index.task} an image, and version {model.version} gives {card.task}. "
            "Choose another --model, or say how to read them with -S data.multi_label=true or false."
        )
    images = index.images
    fresh = [entry for entry in images if entry.digest not in seen]
    unknown = {name: count for name, count in count_classes(e.label for e in fresh).items() if name not in card.seen}
    known = [
        Example(e.path, e.digest, e.label, "test") for e in fresh if unknown.keys().isdisjoint(classes_in(e.label))
    ]
    rows = classifier.answers(scratch / "images" / example.path for example in known)
    answers, skipped = [], [*index.skipped, *index.unlabelled]
    for row, example in zip(progress.track(rows, "Scoring", len(known)), known, strict=True):
        if isinstance(row, str):
            skipped.append(Skipped(example.path, row))
        else:
            answers.append(answer_of(example, row, card))
    if not answers and len(fresh) == len(images) and not unknown:
        raise InputError(f"None of the files can be read, such as {skipped[0].path} ({skipped[0].reason}).")
    kind, view = task.of(card.task), views.of(card.task)
    return Evaluation(
        kind.metrics,
        metrics.summarise(answers, kind.metrics) if answers else {},
        {metric: intervals.bounds(answers, metric) for metric in metrics.measurable(answers, kind.metrics)},
        Results(answers, metrics.by_class(answers), view.matrix_classes(answers)),
        len(images) - len(fresh),
        len(fresh) - len(known),
        unknown,
        skipped,
    )


def write_report(
    path: Path, evaluation: Evaluation, model: Located, source: Path, scratch: Path, workspace: Workspace | None
) -> None:
    card, history = Card.read(model.folder), Training.read(model.folder).history
    answers = evaluation.results.answers
    plots.write(scratch / "plots", history, answers, views.of(card.task).charts(answers))
    results, snapshot = evaluation.results, (workspace.index, workspace.images) if workspace else None
    results = explanation.of_mistakes(model.folder, results, scratch / "images") if workspace else results
    audit = f"from {source.resolve().name}", evaluation.left_out() + evaluation.never_labelled()
    scored = model_report.Evaluated(card, history, results, evaluation.metrics, *audit, snapshot)
    title = f"{model.name}, version {model.version}, on {source.resolve().name}"
    model_report.write(path, title, None, scored, scratch / "images", scratch / "plots")
