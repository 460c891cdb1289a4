"""With runtime.cluster, the work on each image is done by Dask's workers, and comes out the same."""

import gc
import json
import os
import shutil
import subprocess
import sys
from itertools import count, islice
from pathlib import Path

import clusters
import dask.distributed
import numpy as np
import pytest
from support import (
    CHECKOUT,
    command,
    kill,
    make_workspace,
    read_json,
    run_stages,
    set_params,
    stages_run,
    versions,
    write_classes,
)

from sightmill.api.predictor import Asked, Predictor
from sightmill.artifacts import Results
from sightmill.backbone.cache import FeatureCache
from sightmill.backbone.features import Backbone
from sightmill.core import Failure, InputError, ports
from sightmill.data import mapping
from sightmill.inference import normalise
from sightmill.inference.classifier import Classifier

IMPATIENT = {"distributed.comm.timeouts.connect": "2s"}


@pytest.fixture
def cluster(tmp_path):
    with clusters.running(tmp_path / "dask") as started:
        yield started


def contents(*folders):
    files = {file.name: file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file()}
    assert files
    return files


def forbid(monkeypatch, *methods):
    for owner, name in methods:
        monkeypatch.setattr(owner, name, lambda *_, name=name, **__: pytest.fail(f"{name} ran on this machine"))


@pytest.mark.parametrize("threads", [1, 3])
def test_results_are_in_order_and_few_batches_are_taken_ahead(threads):
    numbers = count()
    results = mapping.apply(sorted, ([-number, 1] if number % 3 else [] for number in numbers), None, threads)
    assert list(islice(results, 4)) == [[], [-1, 1], [-2, 1], []]
    assert next(numbers) <= 4 + 4 * threads


def test_large_files_make_smaller_batches_and_fewer_are_under_way(monkeypatch):
    monkeypatch.setattr(mapping, "_BATCH_BYTES", 10)
    monkeypatch.setattr(mapping, "_MOST_BYTES", 30)
    numbers = count()
    assert next(mapping.apply(list, mapping.batched((bytes(6) for _ in numbers), 8), None, 64)) == [bytes(6)] * 2
    assert next(numbers) == 6


def test_absent_scheduler_or_dask_is_one_error_but_only_if_there_is_work(monkeypatch):
    address = f"tcp://{ports.LOOPBACK}:{ports.free()}"
    assert list(mapping.apply(sorted, [[], []], address)) == [[], []]
    with dask.config.set(IMPATIENT), pytest.raises(InputError, match=f"Cannot reach a Dask scheduler at {address}"):
        list(mapping.apply(sorted, [[1]], address))
    monkeypatch.delitem(sys.modules, "sightmill.data.cluster")
    monkeypatch.setitem(sys.modules, dask.__name__, None)
    with pytest.raises(InputError, match=r"sightmill\[cluster\]"):
        list(mapping.apply(sorted, [[1]], address))


@pytest.mark.slow
def test_records_and_answers_are_the_local_ones_though_a_worker_is_killed(cluster, registered, tmp_path, monkeypatch):
    workers, photos = cluster.add_workers(2), tmp_path / "images"
    assert clusters.listening([cluster.scheduler, *workers]) == {ports.LOOPBACK}
    (photos / "train/red/broken.png").write_bytes(b"no image")
    shutil.rmtree(registered.cache("pixels"))
    run_stages(registered, last="convert")
    made = registered.records, registered.test_records, registered.cache("pixels")
    local, findings = contents(*made), read_json(registered.findings)
    files = [tmp_path / "gone.png", *sorted(photos.rglob("*.png")) * 12]
    expected = [row for *_, row in Predictor(registered, Asked()).rows(files, len(files), False)]

    shutil.rmtree(registered.cache("pixels"))
    set_params(registered, {"runtime.cluster": cluster.address})
    with monkeypatch.context() as patch:
        forbid(patch, (normalise, "_rgb"))
        # The report shows pictures of the faults, which it makes itself.
        patch.setattr("sightmill.reports.data_report.write", lambda *_, **__: None)
        run_stages(registered, last="convert")
    assert contents(*made) == local
    assert read_json(registered.findings) == findings

    rows = (row for *_, row in Predictor(registered, Asked()).rows(files, len(files), False))
    forbid(monkeypatch, (Classifier, "score"))
    first = next(rows)
    kill(workers[0])
    assert [first, *rows] == expected
    assert first == {"path": str(files[0]), "error": "No such file or directory"}


@pytest.mark.soak
def test_run_on_a_cluster_makes_the_same_model_and_moving_off_it_makes_no_other(
    cluster, empty_store, tmp_path, monkeypatch
):
    for split, images in (("train", 20), ("test", 4)):
        write_classes(tmp_path / "photos" / split, images, prefix=split, size=(70, 84))
    settings = {"image.height": 224, "image.width": 224, "train.batch_size": 8, "train.flip": True}
    here, there = (empty_store(make_workspace(tmp_path / n, tmp_path / "photos", settings)) for n in ("here", "there"))
    run_stages(here, last="evaluate")
    # An export leaves lookup tables that change whichever graph is being built when they are collected.
    gc.collect()
    workers = cluster.add_workers(2)
    set_params(there, {"runtime.cluster": cluster.address})

    def features(workspace):
        return contents(workspace.cache("features"))

    def store(cache, name, packed, store=FeatureCache.store):
        if next(stored) == 12:
            kill(workers[0])
        store(cache, name, packed)

    stored = count()
    with monkeypatch.context() as patch:
        forbid(patch, (Backbone, "_run"))
        patch.setattr(FeatureCache, "store", store)
        run_stages(there, last="evaluate")
        assert workers[0].returncode == -9
        assert contents(there.records, there.test_records) == contents(here.records, here.test_records)
        assert features(there).keys() == features(here).keys()
        # The test images' features, this time from the export.
        for name in ("features", "predictions"):
            shutil.rmtree(there.cache(name))
        run_stages(there, "evaluate", "evaluate")
        assert len(features(there)) == 12
    found, expected = (Results.read(workspace.results).answers for workspace in (there, here))
    assert [answer.predicted for answer in found] == [answer.predicted for answer in expected]
    assert [a.confidence for a in found] == pytest.approx([a.confidence for a in expected], abs=1e-4)

    command("dvc", "repro", cwd=there.root)
    set_params(there, {"runtime.cluster": None})
    assert stages_run(command("dvc", "repro", cwd=there.root).stdout) == ["ingest", "register"]
    assert len(versions(there.root)) == 1

    def predicted(*options):
        rows = json.loads(command("sightmill", "predict", tmp_path / "photos/test", "--format=json", *options).stdout)
        return [list(row["probabilities"].values()) for row in rows]

    local = predicted("-w", there.root)
    np.testing.assert_allclose(predicted("-w", there.root, "--cluster", cluster.address), local, atol=1e-4)
    command("sightmill", "export", tmp_path / "out", "-w", there.root)
    np.testing.assert_allclose(predicted("--model", tmp_path / "out", "--cluster", cluster.address), local, atol=5e-3)


@pytest.mark.soak
def test_no_workers_or_a_lost_scheduler_is_an_error_and_no_hang(cluster):
    def failing(message, victim=None):
        results = mapping.apply(sorted, ([2, 1] for _ in count()), cluster.address)
        if victim:
            assert next(results) == [1, 2]
            kill(victim)
        with pytest.raises(Failure, match=message):
            list(results)

    with dask.config.set(IMPATIENT):
        failing("has had no workers for 2 seconds")
        failing("has had no workers for 2 seconds", *cluster.add_workers(1))
        cluster.add_workers(1)
        failing(f"The Dask cluster at {cluster.address} failed", cluster.scheduler)


@pytest.mark.soak
@pytest.mark.parametrize("difference", ["Sightmill's code", "pillow"])
def test_worker_that_differs_is_refused_even_if_it_joins_midway(cluster, tmp_path, difference):
    if difference == "pillow":
        (note := tmp_path / "other/pillow-1.0.dist-info").mkdir(parents=True)
        (note / "METADATA").write_text("Name: pillow\nVersion: 1.0\n")
    else:
        copy = Path(shutil.copytree(CHECKOUT / "src/sightmill", tmp_path / "other/sightmill"))
        (copy / "inference/normalise.py").write_text(f"{(copy / 'inference/normalise.py').read_text()}\nCHANGED = 1\n")
    [same], results = cluster.add_workers(1), mapping.apply(sorted, ([2, 1] for _ in range(100)), cluster.address)
    assert next(results) == [1, 2]
    cluster.add_workers(1, {"PYTHONPATH": os.pathsep.join([str(tmp_path / "other"), os.environ["PYTHONPATH"]])})
    kill(same)
    for work in (results, mapping.apply(sorted, [[1]], cluster.address)):
        with pytest.raises(InputError, match=f"differs from this machine in {difference}"):
            list(work)


@pytest.mark.soak
def test_cluster_with_the_manuals_tls_settings_serves_only_those_who_have_the_key(tmp_path, registered):
    manual = (CHECKOUT / "docs/scaling.md").read_text()
    lines = [line for line in manual.splitlines() if line.startswith(("openssl ", "export DASK_", "for role in "))]
    script = "\n".join([*lines, "env | grep ^DASK_"])
    said = subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    settings = dict(line.split("=", 1) for line in said.splitlines())
    with clusters.running(tmp_path / "dask", "tls", settings) as secure:
        secure.add_workers(1)
        photo = next((tmp_path / "images").rglob("*.png"))
        arguments = "sightmill", "predict", photo, "-w", registered.root, "--cluster", secure.address
        assert photo.parent.name in command(*arguments, env=settings).stdout.replace(str(photo), "")
        refused = command(*arguments, env={clusters.PATIENCE: "2s"}, check=False)
    assert refused.returncode == 2
    assert "Cannot reach a Dask scheduler" in refused.stderr
