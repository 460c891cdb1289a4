"""`sightmill evaluate`: score a model on any labelled images, as the table of examples has them."""

import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from sightmill.api import outputs
from sightmill.artifacts import (
    Card,
    Examples,
    Index,
    Results,
    Skipped,
    Task,
    Training,
    classes_in,
    count_classes,
    distinct,
)
from sightmill.core import InputError, addresses, progress
from sightmill.core.errors import some
from sightmill.core.params import file as params_file
from sightmill.core.params.file import Settings
from sightmill.core.params.schema import ImageParams
from sightmill.data.audit import checks, learned
from sightmill.data.examples import Table
from sightmill.data.pixels import PixelCache
from sightmill.data.sources import readers
from sightmill.data.sources.listing import setting
from sightmill.evaluation import grades, metrics, renaming, slices, task
from sightmill.exporting import loading
from sightmill.reports import model_report, plots
from sightmill.reports import task as views
from sightmill.workspace import dataset, source
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import explanation, models
from sightmill.workspace.versions.models import Located
from sightmill.workspace.versions.scoring import answer_of

# From a workspace to other images than its source. A manifest's columns are likely to be named as its own are.
_CARRIED_OVER = {f"data.{k}" for k in ("path_column", "label_column", "exclude_labels", "rename_labels", "label_order")}
# A few images may not show that they are for this task.
_READING = {Task.SEVERAL_LABELS: {"data.multi_label": True}}


@dataclass(frozen=True)
class Evaluation:
    version: int
    # The model's, under today's names.
    classes: list[str]
    # Those that suit the model.
    wanted: Sequence[str]
    # Empty if no image could be scored.
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    results: Results
    # None of these is scored.
    trained_on: int
    of_unknown_classes: int
    copies: int
    unknown_classes: dict[str, int]
    skipped: list[Skipped]
    left_out: list[Skipped]
    # As in `Findings`.
    unlisted: list[str]

    def plain(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        return {
            "version": self.version,
            **dict.fromkeys([*self.wanted, "macro_f1", "calibration_error"]),
            **(self.metrics or {"examples": 0}),
            "intervals": self.intervals,
            "trained_on": self.trained_on,
            "unknown_classes": list(self.unknown_classes),
            "skipped": list(map(asdict, self.skipped)),
            "left_out": list(map(asdict, self.left_out)),
            "unlisted": self.unlisted,
            "classes": list(map(asdict, self.results.classes)),
            "slices": list(map(asdict, self.results.slices)),
            "copies": self.copies,
            "mistakes": [
                {
                    "path": answer.name,
                    "label": answer.label,
                    "predicted": answer.predicted,
                    "confidence": answer.confidence,
                }
                for answer in self.results.mistakes()
            ],
        }

    def not_scored(self) -> list[str]:
        """A sentence for each kind of image that was not scored."""
        unknown = [f"{name} ({count:,})" for name, count in self.unknown_classes.items()]
        unread = [f"{file.path} ({file.reason})" for file in self.skipped]
        unused = [f"{file.path} ({file.reason})" for file in self.left_out]
        kinds = {
            "that the model was trained or validated on, or their copies and relatives": self.trained_on,
            "that another file with the same bytes stands for": self.copies,
            f"of classes that it does not know: {some(unknown, 8)}": self.of_unknown_classes,
            f"that cannot be read or that nothing labels: {some(unread)}": len(unread),
            f"that a run would leave out: {some(unused)}": len(unused),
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


def evaluate(
    data: str | Path, workspace: Workspace | None, which: str, overrides: Settings, report: Path | None = None
) -> Evaluation:
    """Every split counts, and one class is enough. There is no report if no image has any of the classes."""
    with addresses.scratch() as downloads:
        return _evaluate(addresses.locate(data, downloads), workspace, which, overrides, report, downloads)


def _evaluate(
    data: Path, workspace: Workspace | None, which: str, overrides: Settings, report: Path | None, downloads: Path
) -> Evaluation:
    if report:
        outputs.require_page(report, "--report", [data])
    params_file.check(overrides)
    model = models.locate(workspace, which)
    with _examples(data, workspace, card := Card.read(model.folder), overrides, downloads) as table:
        # Other images need not have every class that the workspace renames.
        if "data.rename_labels" in overrides or (workspace and source.is_source(data, workspace)):
            for old in sorted(table.unmatched.keys() - {*card.classes, *card.seen}):
                raise InputError(table.unmatched[old])
        evaluation = _score(table, model, _known(table, card, data, workspace))
        if report and evaluation.results.classes:
            _write_report(report, evaluation, model, data.resolve().name, table, workspace)
    return evaluation


def _examples(
    data: Path, workspace: Workspace | None, card: Card, overrides: Settings, downloads: Path
) -> AbstractContextManager[Table]:
    own = params_file.read(workspace.params) if workspace else {}
    if workspace and source.is_source(data, workspace):
        return dataset.today(workspace, params_file.check(own | overrides))
    source.refuse_workspace(data)
    settings = {f"image.{name}": value for name, value in card.image.items()} | _READING.get(card.task, {})
    params = params_file.check(settings | {key: own[key] for key in own.keys() & _CARRIED_OVER} | overrides)
    try:
        listing = readers.read(data, source.located(params.data, downloads), to_train=False)
    except readers.NoLabels as error:
        good = f" If they are all good, {setting('good_label', card.good_label)}." * bool(card.good_label)
        raise InputError(f"{error}{good}") from None
    progress.heading(listing.description())
    return dataset.elsewhere(listing, params, workspace)


def _known(table: Table, card: Card, data: Path, workspace: Workspace | None) -> set[str]:
    """The digests that the model learned from, with their copies, and in its own source all their relatives."""
    seen = card.exposed_to
    if workspace and source.is_source(data, workspace):
        return Examples(table.examples, relatives=table.relatives).given_away_by(seen)
    if not workspace or not (index := Index.recall(workspace.index)):
        return seen
    own = [entry for entry in (*index.files, *index.reviewed.files) if entry.digest in seen]
    labels = {example.digest: example.label for example in table.examples}
    return seen | learned.copies_of(own, workspace.images, workspace.cache("pixels"), labels, table.pixels)


def _score(table: Table, model: Located, seen: set[str]) -> Evaluation:
    classifier, card = loading.load(model.folder, model.version), Card.read(model.folder)
    if (table.index.task is Task.SEVERAL_LABELS) != (card.task is Task.SEVERAL_LABELS):
        raise InputError(
            f"The images were read as having {table.index.task} an image, and version {model.version} gives "
            f"{card.task}. Choose another --model, or say how to read them with -S data.multi_label=true or false."
        )
    names, order = renaming.names_today(card, table.index.reviewed.renames), table.index.reviewed.order
    classes, good = sorted({names[name] for name in card.classes}), card.good_label and names[card.good_label]
    for fault in checks.ungraded(order, sorted({*names.values()} - {*table.index.reviewed.excluded}), card.task):
        raise InputError(f"Version {model.version} cannot be scored by distance: {fault}")
    for warning in table.index.warnings:
        progress.heading(f"Warning: {warning}")
    if changed := [f"{old} as {new}" for old, new in names.items() if old != new]:
        progress.heading(f"The answers of version {model.version} are read by data.rename_labels: {some(changed, 8)}")
    # The table of a workspace's source also has the images that were added in review.
    given = {entry.name for entry in table.index.files}
    images = [example.good_or_not(good) for example in table.examples if example.name in given]
    if good and good not in table.findings.classes:
        progress.heading(
            f"Warning: no image is labelled {good}, so all are taken for defects. Give any good ones that label."
        )
    if decided := sum(bool(example.decision) for example in images):
        progress.heading(f"The labels decided in review are used, for {decided:,} of the images")
    fresh = [example for example in images if example.digest not in seen]
    knows = set(names.values())
    unknown = {name: count for name, count in count_classes(e.label for e in fresh).items() if name not in knows}
    files = [example for example in fresh if unknown.keys().isdisjoint(classes_in(example.label))]
    known = distinct(files)
    left_out = table.findings.left_out + [Skipped(e.name, "data.exclude_labels has its label") for e in table.excluded]

    # Each image has just been normalised, and need not be again unless this model reads images in another way.
    pixels = PixelCache(table.pixels.folder.parent, ImageParams(**card.image), model.folder / "normalise.py")
    rows = classifier.answers(pixels.path(e.digest) if pixels.has(e.digest) else table.images / e.path for e in known)
    answers, skipped = [], list(table.findings.skipped)
    for row, example in zip(progress.track(rows, "Scoring", len(known)), known, strict=True):
        if isinstance(row, str):
            skipped.append(Skipped(example.name, row))
        else:
            answers.append(answer_of(example, row, card))
    if skipped and not answers and len(files) == len(images) and not left_out:
        raise InputError(f"None of the files can be read, such as {skipped[0].path} ({skipped[0].reason}).")
    kind = task.of(card.task)
    answers = [kind.renamed(answer, names) for answer in answers] if changed else answers
    return Evaluation(
        version=model.version,
        classes=classes,
        wanted=[*kind.metrics, *(grades.SCORES if order else ())],
        metrics=metrics.summarise(answers, kind.metrics, order) if answers else {},
        intervals=metrics.bounds(answers, kind.metrics),
        results=Results(
            answers,
            metrics.by_class(answers),
            views.of(card.task).matrix_classes(answers, order),
            slices=slices.score(answers),
            order=order,
        ),
        trained_on=len(images) - len(fresh),
        of_unknown_classes=len(fresh) - len(files),
        copies=len(files) - len(known),
        unknown_classes=unknown,
        skipped=skipped,
        left_out=[file for file in left_out if file.path in given],
        unlisted=table.findings.unlisted,
    )


def _write_report(
    path: Path, evaluation: Evaluation, model: Located, name: str, table: Table, workspace: Workspace | None
) -> None:
    card, history, results = Card.read(model.folder), Training.read(model.folder).history, evaluation.results
    images, renames = table.images, table.index.reviewed.renames
    names = renaming.names_today(card, renames)
    card = replace(card, classes=[names[name] for name in card.classes])
    snapshot = (workspace.index, workspace.images) if workspace else None
    results = explanation.of_mistakes(model.folder, results, images) if workspace else results
    faults = evaluation.not_scored() + evaluation.never_labelled()
    scored = model_report.Evaluated(
        card, history, results, evaluation.metrics, f"from {name}", faults, snapshot, renames
    )
    with tempfile.TemporaryDirectory(prefix="sightmill-") as folder:
        plots.write(Path(folder), views.of(card.task).charts(results, history))
        model_report.write(
            path, f"{model.name}, version {model.version}, on {name}", None, scored, images, Path(folder)
        )
