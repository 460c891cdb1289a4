"""A sweep, as DVC and MLflow's UI show it."""

import json
import os

import pytest
from support import BIN, background, command, make_workspace, read_json, set_params, wait_for, write_classes

from sightmill.core import ports
from sightmill.registry import listing
from sightmill.services.servers import answers
from sightmill.workspace import git
from sightmill.workspace.versions.models import open_store

RATES = ("0.01", "1e-06")


@pytest.mark.slow
@pytest.mark.soak
def test_sweep_is_compared_in_mlflow_and_its_winner_goes_through_the_gate(
    tmp_path, page, warm, empty_store, no_identity
):
    images = write_classes(tmp_path / "images", 100)
    workspace = make_workspace(tmp_path / "ws", images, {"train.epochs": 1, "train.batch_size": 8})
    set_params(empty_store(workspace), {"train.learning_rate": 1e-7})

    def dvc(*arguments):
        env = warm | {"PATH": f"{BIN}:{os.environ['PATH']}"}
        return command("dvc", *arguments, cwd=workspace.root, env=env).stdout

    dvc("repro")
    # The launcher began with the developer's own identity, so its stages took the stand-in away.
    git.start(workspace.root, ())
    ledger, before = workspace.ledger.read_bytes(), listing.versions(open_store(workspace))
    # A new ledger would give other splits than the workspace has.
    set_params(workspace, {"split.test": 0.3})
    dvc("exp", "run", "--queue", "-S", f"train.learning_rate={','.join(RATES)}")
    dvc("exp", "run", "--run-all")
    store = open_store(workspace)
    runs = store.client.search_runs(
        [store.experiment_id()], "tags.verdict = 'experiment'", order_by=["metrics.accuracy"]
    )
    assert sorted(run.data.params["train.learning_rate"] for run in runs) == list(RATES)
    assert len({tuple(sorted(run.data.metrics)) for run in runs}) == 1
    assert {run.data.metrics["examples"] for run in runs} == {60}
    assert listing.versions(store) == before
    shown = dvc("exp", "show", "--only-changed", "--csv")
    assert all(str(run.data.metrics["accuracy"]) in shown and run.data.tags["dvc_experiment"] in shown for run in runs)
    assert "val_accuracy" in shown.splitlines()[0]

    port = ports.free()
    with background(
        BIN / "mlflow", "--env-file", "mlflow/server.env", "server", "--port", port, cwd=workspace.root
    ) as ui:
        wait_for(lambda: answers(port, "/health"), ui, 0.5)
        assert page.goto(f"http://127.0.0.1:{port}/#/experiments/{store.experiment_id()}/runs").status == 401
        page.fill("#secret", (workspace.logins / "mlflow").read_text().strip())
        page.keyboard.press("Enter")
        for run in runs:
            row = page.locator("[role=row]", has_text=run.info.run_name).first
            row.locator("input[type=checkbox]").first.check()
        page.get_by_role("button", name="Compare").click()

        def cells(heading):
            row = page.locator("tr", has=page.get_by_text(heading, exact=True)).first
            row.wait_for()
            return row.locator("td").all_inner_texts()

        def metric(name):
            """Metrics are not in a table, but in boxes that are placed by their offset from the top."""
            heading = page.get_by_role("link", name=name, exact=True).locator("..")
            top = heading.evaluate("box => box.style.top")
            return page.locator(f"[role=rowgroup] > [style*='top: {top}']").all_inner_texts()[1:]

        expected = {
            run.info.run_name: (run.data.params["train.learning_rate"], run.data.metrics["accuracy"]) for run in runs
        }
        found = zip(cells("Run Name:"), cells("train.learning_rate"), metric("accuracy"), strict=True)
        for name, rate, accuracy in found:
            assert rate == expected[name][0]
            assert float(accuracy) == pytest.approx(expected.pop(name)[1], abs=1e-3)
        assert not expected

    winner = runs[-1]
    dvc("exp", "apply", winner.data.tags["dvc_experiment"])
    said = dvc("repro")
    assert "Running stage 'train'" not in said
    assert "promoted to champion" in said
    assert listing.versions(store)[1].run_id == winner.info.run_id
    assert workspace.ledger.read_bytes() == ledger

    accuracy = json.loads(dvc("metrics", "diff", "classifier/v1", "--json"))["reports/metrics.json"]["accuracy"]
    assert accuracy["new"] == read_json(workspace.metrics)["accuracy"] > accuracy["old"]
    assert "train.learning_rate" in dvc("params", "diff", "classifier/v1")
    plots = json.loads(dvc("plots", "show", "--json"))
    assert sorted(plots["data"]) == ["Confusion", "Loss", "Validation accuracy"]
    assert plots.get("errors") is None
