"""The report and the tables, for classes with awkward names and a model that makes mistakes."""

import csv
import html
import re
from pathlib import Path

import pytest
import synthetic
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score, precision_score, recall_score
from support import LAYOUT_FAULTS, answers, make_workspace, read_json, verdict, write_classes

from sightmill.artifacts import ClassResult
from sightmill.registry import runs
from sightmill.reports import task
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import open_store

TAG, FORMULA = "<img src=x onerror=alert(1)>", "=1+1"
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def reported(built_once, empty_store):
    def build(folder):
        # Two of the classes look alike.
        colours = {TAG: (200, 40, 40), FORMULA: (200, 40, 40), r"$\x$ 青": (40, 40, 200), "green": (40, 200, 40)}
        images = write_classes(folder / "images", 50, colours)
        synthetic.run(empty_store(make_workspace(folder / "ws", images)), charts=True)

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

    links = {link.get_attribute("href") for link in page.locator("a").all()}
    assert links == {path.name for path in reported.reports.glob("*.html")} - {name}
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate(LAYOUT_FAULTS) == []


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
def test_mlflow_has_each_class_and_the_report(reported, tmp_path):
    client, run_id = open_store(reported).client, verdict(reported)["run_id"]
    assert len([name for name in client.get_run(run_id).data.metrics if name.startswith("per_class_recall/")]) == 4
    assert {"report.html", "verdict.json", "plots"} <= {file.path for file in client.list_artifacts(run_id)}
    copy = Path(client.download_artifacts(run_id, "report.html", str(tmp_path))).read_text()
    assert "href=" not in copy
    assert "Promoted" in copy


@slow
def test_curves_are_in_the_section_that_mlflow_shows_first(reported):
    client, run_id = open_store(reported).client, verdict(reported)["run_id"]
    assert min(name for name in client.get_run(run_id).data.metrics if "/" in name) == "curves/loss"
    for name in ("loss", "val_loss", "val_accuracy"):
        plain, copy = (client.get_metric_history(run_id, key) for key in (name, f"curves/{name}"))
        assert [(point.step, point.value) for point in copy] == [(point.step, point.value) for point in plain] != []


@slow
def test_runs_description_has_the_classes_as_text_and_keeps_a_persons_words(reported, workspace, empty_store):
    key = "mlflow.note.content"
    table = open_store(reported).client.get_run(verdict(reported)["run_id"]).data.tags[key]
    assert TAG not in table
    assert f"| {TAG} | 10 |" in html.unescape(table)
    store = open_store(empty_store(workspace))
    run_id = store.client.create_run(store.experiment_id(), tags={key: f"Mine\n\n{table} Also mine"}).info.run_id
    runs.describe_classes(store, run_id, [ClassResult("new", 1, 1, 1, 1)])
    described = store.client.get_run(run_id).data.tags[key]
    assert re.findall("Mine|green|new|Also mine", described) == ["Mine", "new", "Also mine"]


def test_classes_that_mlflow_would_spell_alike_keep_their_own_metrics():
    found = runs.per_class([ClassResult(name, 1, 1, recall, 1) for recall, name in enumerate(["a+", "a*", "..", "b"])])
    assert sorted(value for name, value in found.items() if "recall" in name) == [0, 1, 2, 3]
    assert "per_class_recall/b" in found


def test_matrix_of_many_classes_keeps_those_with_mistakes():
    names = [f"{number:03}" for number in range(150)]
    shown = task.OneLabel().matrix_classes(answers(names, [*names[:-1], "148"]))
    assert len(shown) == 100
    assert shown[-2:] == ["148", "149"]
