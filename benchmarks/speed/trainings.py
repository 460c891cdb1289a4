"""Whole runs against the peers, retraining against a cold run, and steps against a bare loop."""

import shutil
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from bench import Bench, script
from figures import Figure, difference, ratio

from sightmill.artifacts import Examples, Training, Verdict
from sightmill.artifacts.records import key_of
from sightmill.core.params import file as params_file
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import open_store


def cold(bench: Bench) -> Iterator[Figure]:
    run = bench.cold("cartons", bench.cartons)
    for name in ("attend.py", "finetune.py"):
        work, path = f"Cold run, against `{name}`", bench.shared / "peers" / name
        if path.is_file():
            yield ratio(work, run.seconds, bench.peer(path).seconds, "s")
        else:
            yield Figure(work, f"{run.seconds:.0f} s", result=f"Not compared: there is no {path}")


def retrain(bench: Bench) -> Iterator[Figure]:
    """The images are added up to the whole of cartons, so both runs train on the same ones."""
    whole = bench.cold("cartons", bench.cartons)
    folder = bench.part(bench.cartons, "growing", lambda number: number % 21 != 0, "train")
    bench.warm("retrain", folder)
    workspace = bench.workspace("retrain")
    _forget_other_images(workspace)
    before = _megabytes(workspace)
    shutil.copytree(bench.cartons, folder, dirs_exist_ok=True)
    again = bench.run("retrain")
    yield ratio("Retraining with 5% more images, against the cold run", again.seconds, whole.seconds, "s")
    yield difference("Its accuracy", again.accuracy, whole.accuracy)
    yield Figure("Megabytes that this version adds, besides caches", f"{_megabytes(workspace) - before:.0f}")


def throughput(bench: Bench) -> Iterator[Figure]:
    """Neither needs the whole of its data to show its speed."""
    photos = bench.part(bench.cartons, "few-tests", lambda number: number % 10 == 0, "test")
    for name, data, batch in (("resnet20", bench.cifar_tenth, 128), ("resnet50", photos, 32)):
        bench.run(name, data, "--network", name, f"-Strain.batch_size={batch}", "-Strain.epochs=3")
        workspace = bench.workspace(name)
        bare = float(script("bare_loop.py", workspace.root)[1])
        yield ratio(f"Training `{name}`, against a bare loop", _images_a_second(workspace), bare, "images/s")


def _forget_other_images(workspace: Workspace) -> None:
    """Leave in the caches only what the workspace would have made itself."""
    digests = {example.digest for example in Examples.read(workspace.examples).examples}
    for png in workspace.cache("pixels").glob("*/*/*.png"):
        if png.stem not in digests:
            for path in (*workspace.cache("features").glob(f"*/{key_of(png.read_bytes())}*"), png):
                path.unlink()


def _megabytes(workspace: Workspace) -> float:
    """On disk, so a file with several names counts once. DVC's cache counts, and Sightmill's do not."""
    files = (path.lstat() for path in workspace.root.rglob("*") if not path.is_relative_to(workspace.caches))
    return sum({file.st_ino: 512 * file.st_blocks for file in files}.values()) / 1e6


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
