"""Whole runs against the peers, retraining against a cold run, and steps against a bare loop."""

import shutil
from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean, median

from bench import Bench, script
from figures import Figure, at_least, at_most, within

from sightmill.artifacts import Training, Verdict
from sightmill.core.params import file as params_file
from sightmill.core.workspace import Workspace
from sightmill.stages.store import open_store


def cold(bench: Bench) -> Iterator[Figure]:
    peer = bench.peer("finetune.py")
    runs = [bench.cold(f"seed-{seed}", bench.cartons, f"train.seed={seed}") for seed in range(bench.seeds)]
    yield at_most("Cold run, against `finetune.py`", fmean(run.seconds for run in runs), peer.seconds, "s", 0.5)
    yield within(f"Its accuracy, over {len(runs)} seed(s)", fmean(run.accuracy for run in runs), peer.accuracy, 1.5)


def head(bench: Bench) -> Iterator[Figure]:
    peer, run = bench.peer("probe.py"), bench.cold("head", bench.cartons, "model.trainable=head")
    yield at_most("`model.trainable=head`, against `probe.py`", run.seconds, peer.seconds, "s", 1.5)
    yield within("Its accuracy", run.accuracy, peer.accuracy, 2)


def retrain(bench: Bench) -> Iterator[Figure]:
    """The images are added up to the whole of cartons, so both runs train on the same ones."""
    whole = bench.cold("seed-0", bench.cartons, "train.seed=0")
    folder = bench.part(bench.cartons, "growing", lambda number: number % 21 != 0, "train")
    bench.cold("retrain", folder)
    shutil.copytree(bench.cartons, folder, dirs_exist_ok=True)
    again = bench.run("retrain")
    yield at_most("Retraining with 5% more images, against the cold run", again.seconds, whole.seconds, "s", 0.5)
    yield within("Its accuracy", again.accuracy, whole.accuracy, 1)


def throughput(bench: Bench) -> Iterator[Figure]:
    bench.cold("resnet20", bench.cifar_tenth, "model.name=resnet20", "train.batch_size=128", "train.epochs=3")
    for name, workspace in (("resnet20", bench.workspace("resnet20")), ("resnet50", bench.photos)):
        bare = float(script("bare_loop.py", workspace.root)[1])
        yield at_least(f"Training `{name}`, against a bare loop", _images_a_second(workspace), bare, "images/s", 0.9)


def _images_a_second(workspace: Workspace) -> float:
    """By the clock between MLflow's live points, so that hooks and logging count. Validation does not."""
    run_id, batch = Verdict.read(workspace.verdict).run_id, params_file.load(workspace.params).train.batch_size
    points = sorted(open_store(workspace).client.get_metric_history(run_id, "loss"), key=lambda point: point.step)
    validated = {epoch.step for epoch in Training.read(workspace.training).history.epochs}
    return median(
        1000 * batch * (after.step - before.step) / (after.timestamp - before.timestamp)
        for before, after in pairwise(points)
        if before.step not in validated
    )
