"""Score the export on the test split, chart the results, and list the likeliest wrong labels."""

from dataclasses import astuple, fields, replace

from sightmill.artifacts import Card, Example, Examples, Results, SliceResult, Training
from sightmill.core import InputError, progress, storage, tables
from sightmill.core.params.schema import Params
from sightmill.evaluation import alarms, metrics, slices, task
from sightmill.reports import plots, suspects
from sightmill.reports import task as views
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import explanation
from sightmill.workspace.versions.scoring import score


def run(workspace: Workspace, params: Params) -> None:
    dataset, training = Examples.read(workspace.examples), Training.read(workspace.training)
    examples, checked = dataset.examples, set(dataset.checked)
    card = Card.read(workspace.export)
    tests = _tests(dataset, card)
    cluster = params.runtime.cluster
    answers = score(workspace.export, tests, workspace.images, workspace.caches, check=True, cluster=cluster)
    kind, view, order = task.of(card.task), views.of(card.task), dataset.order
    results = Results(answers, metrics.by_class(answers), view.matrix_classes(answers, order), order=order)
    results = replace(results, slices=slices.score(answers), advice=alarms.advice(answers, dataset.unlearned))
    explanation.of_mistakes(workspace.export, results, workspace.images, workspace.caches).write(workspace.results)
    rows = ([answer.name, *(getattr(answer, name) for name in view.columns)] for answer in answers)
    tables.write_csv(workspace.reports / "predictions.csv", ["path", *view.columns], rows)
    header = [field.name for field in fields(results.classes[0])]
    tables.write_csv(workspace.reports / "classes.csv", header, map(astuple, results.classes))
    header = [field.name for field in fields(SliceResult)]
    tables.write_csv(workspace.reports / "slices.csv", header, map(astuple, results.slices))

    scores = metrics.summarise(answers, kind.metrics, order)
    fair = [answer for answer, example in zip(answers, tests, strict=True) if not example.leaked]
    if len(fair) < len(tests):
        without = metrics.summarise(fair, kind.metrics, order) if fair else {"examples": 0}
        scores |= {f"{name}_without_leaks": value for name, value in without.items()}
    storage.save(workspace.metrics, scores)

    plots.write(workspace.plots, view.charts(results, training.history))
    unchecked = [suspect for suspect in training.suspects if suspect.digest not in checked]
    suspects.write(
        workspace.reports, unchecked, examples, workspace.images, card.image["bits"], view.margins(training.history)
    )
    if missed := sum(not answer.right for answer in answers):
        progress.note(f"Missed {missed:,} of the {len(answers):,} test images. See reports/predictions.csv")
    if (worst := next(iter(results.slices), None)) and worst.high < scores["accuracy"]:
        progress.note(
            f"It is worst where {worst.column} is {worst.value}: {worst.accuracy:.1%}. See reports/slices.csv"
        )
    if results.advice:
        progress.note(results.advice)
    if not order and (likely := kind.likely_order(card.classes)):
        progress.note(f"If the labels are grades, add -S 'data.label_order={likely}' to score by distance")
    progress.note("For the training labels that are likeliest to be wrong, see reports/suspects.html")


def _tests(dataset: Examples, card: Card) -> list[Example]:
    """Without those that the model knows from the version whose weights it started from."""
    tests, fresh = dataset.tests(()), dataset.tests(card.inherited)
    if len(fresh) < len(tests):
        message = (
            f"{len(tests) - len(fresh):,} of the {len(tests):,} test images cannot be scored, since the version that "
            "model.weights names learned from them, or from their groups, copies or look-alikes. "
            "Set model.weights=auto to be scored on them all."
        )
        if not fresh:
            raise InputError(message)
        progress.note(f"Warning: {message}")
    return fresh
