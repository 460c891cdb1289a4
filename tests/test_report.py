"""The report and the tables, for classes with awkward names and a model that makes mistakes."""

import csv

import pytest
import synthetic
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score, precision_score, recall_score
from support import answers, make_workspace, read_json, verdict, write_classes

from sightmill.artifacts import ClassResult
from sightmill.core.workspace import Workspace
from sightmill.registry import runs
from sightmill.reports import plots
from sightmill.stages.store import open_store

TAG, FORMULA = "<img src=x onerror=alert(1)>", "=1+1"
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def reported(built_once, empty_store):
    def build(folder):
        # Two of the classes look alike.
        colours = {TAG: (200, 40, 40), FORMULA: (200, 40, 40), r"$\x$ 青": (40, 40, 200), "green": (40, 200, 40)}
        synthetic.run(empty_store(make_workspace(folder / "ws", write_classes(folder / "images", 50, colours))))

    return Workspace.at(built_once("reported", build) / "ws")


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@slow
def test_metrics_equal_scikit_learns_from_the_saved_predictions(reported):
    saved = rows(reported.reports / "predictions.csv")
    labels, predicted = ([row[column] for row in saved] for column in ("label", "predicted"))
    metrics = read_json(reported.metrics)
    assert metrics["accuracy"] == accuracy_score(labels, predicted) < 1
    assert metrics["balanced_accuracy"] == balanced_accuracy_score(labels, predicted)
    assert metrics["macro_f1"] == f1_score(labels, predicted, average="macro")
    for row in rows(reported.reports / "classes.csv"):
        for name, measure in (("precision", precision_score), ("recall", recall_score)):
            expected = measure(labels, predicted, labels=[row["name"]], average="macro", zero_division=0)
            assert float(row[name]) == expected


@slow
def test_no_table_holds_a_formula(reported):
    cells = {cell for path in reported.reports.glob("*.csv") for row in rows(path) for cell in row.values()}
    assert f"'{FORMULA}" in cells
    assert not [cell for cell in cells if cell.startswith("=")]


@slow
@pytest.mark.parametrize("name", ["report.html", "data.html", "suspects.html"])
def test_page_shows_names_as_text_and_needs_no_other_file(reported, page, name):
    events = []
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: events.append(request.url))
    page.goto(address := (reported.reports / name).as_uri())
    assert TAG in page.inner_text("body")
    assert page.locator("img").count() == page.locator("img[src^='data:image/']").count() > 0
    assert events == [address]


@slow
def test_report_opens_with_the_verdict_and_lists_the_worst_class_first(reported, page):
    page.goto(reported.report.as_uri())
    opening, accuracy = page.inner_text("body")[:400], read_json(reported.metrics)["accuracy"]
    assert opening.index("Promoted") < opening.index(f"{accuracy:.1%} accuracy") < opening.index("confidence interval")
    assert page.locator("td").first.inner_text() in (TAG, FORMULA)
    counts = [int(text) for text in page.locator(".matrix td").all_inner_texts() if text]
    assert sum(counts) == 40
    assert page.locator("h3").first.inner_text().count("answered as") == 1


@slow
def test_mlflow_has_each_class_and_the_report(reported):
    client, run_id = open_store(reported).client, verdict(reported)["run_id"]
    assert len([name for name in client.get_run(run_id).data.metrics if name.startswith("per_class_recall/")]) == 4
    assert {"report.html", "verdict.json", "plots"} <= {file.path for file in client.list_artifacts(run_id)}


def test_classes_that_mlflow_would_spell_alike_keep_their_own_metrics():
    found = runs.per_class([ClassResult(name, 1, 1, recall, 1) for recall, name in enumerate(["a+", "a*", "..", "b"])])
    assert sorted(value for name, value in found.items() if "recall" in name) == [0, 1, 2, 3]
    assert "per_class_recall/b" in found


def test_matrix_of_many_classes_keeps_those_with_mistakes():
    names = [f"{number:03}" for number in range(150)]
    shown = plots.most_mistaken(answers(names, [*names[:-1], "148"]))
    assert (len(shown), shown[-2:]) == (100, ["148", "149"])
