"""Time one Dask worker against two, each on a core of its own, as they decode photos and run DINOv2-small on them.

python benchmarks/cluster.py PHOTOS [--images N]
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil
from dask import distributed

from sightmill.artifacts import Example
from sightmill.core import ports, processes, storage
from sightmill.core.params.schema import ImageParams, ModelParams
from sightmill.data.audit.thumbnails import Thumbnails
from sightmill.data.pixels import PixelCache
from sightmill.networks import catalogue
from sightmill.networks.weights import download
from sightmill.workspace.weights import IMAGENET

IMAGE, MODEL = ImageParams(height=224, width=224), ModelParams(name="dinov2_small", trainable="head")
PRIVATE = ("--host", ports.LOOPBACK, "--no-dashboard", "--dashboard-address", f"{ports.LOOPBACK}:0")
# Enough for each worker to load TensorFlow and the network, which is not timed.
WARMING = 32


def start(stack: ExitStack, folder: Path, *arguments: str, core: int | None = None) -> psutil.Process:
    process = subprocess.Popen(
        [Path(sysconfig.get_path("scripts"), "dask"), *arguments, *PRIVATE],
        env=os.environ | {"TMPDIR": str(folder), "DASK_LOGGING__DISTRIBUTED": "error", "TF_CPP_MIN_LOG_LEVEL": "3"},
        stderr=subprocess.DEVNULL,
        preexec_fn=None if core is None else partial(os.sched_setaffinity, 0, {core}),
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    return psutil.Process(process.pid)


def work(photos: Sequence[Example], folder: Path, address: str, parts: dict[str, psutil.Process]) -> tuple[float, str]:
    """With empty caches. Returns the seconds by the clock, and each process's CPU time for an image."""
    # Imported late: TensorFlow reads the environment as it loads.
    from sightmill.backbone.features import Frozen, NetworkBackbone
    from sightmill.networks.weight_files import read_start

    def spent() -> list[float]:
        return [sum(part.cpu_times()[:2]) for part in parts.values()]

    network, caches = catalogue.find(MODEL.name), Path(tempfile.mkdtemp(dir=folder))
    assert network.hub
    weights = read_start(network, download(MODEL.name, *network.hub), ())
    backbone = NetworkBackbone(Frozen(MODEL, weights, IMAGE.model_dump(), IMAGENET, "float32"), caches)
    pixels, started, before = PixelCache(caches, IMAGE, cluster=address), time.perf_counter(), spent()
    unreadable = pixels.fill(photos, Path())
    digests = Thumbnails({photo.digest for photo in photos} - unreadable.keys(), pixels).digests
    decoded = spent()
    done = sum(1 for _ in backbone.features((pixels.path(d).read_bytes() for d in digests), cluster=address))
    seconds, lines = time.perf_counter() - started, []
    for step, first, last in (("decoding", before, decoded), ("frozen layers", decoded, spent())):
        costs = (f"{name} {1000 * (b - a) / done:.1f}" for name, a, b in zip(parts, first, last, strict=True))
        lines.append(f"  CPU ms an image, {step}: {', '.join(costs)}")
    memory = ", ".join(f"{name} {part.memory_info().rss / 1e6:.0f}" for name, part in parts.items())
    return seconds, "\n".join([*lines, f"  MB of memory: {memory}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--images", type=int, default=480)
    arguments, cores = parser.parse_args(), sorted(os.sched_getaffinity(0))
    files = sorted(file for file in arguments.photos.rglob("*") if file.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if len(cores) < 2 or min(len(files), arguments.images) < WARMING:
        sys.exit(f"It needs two cores, and at least {WARMING} JPEG or PNG files.")
    photos = [Example(str(file), storage.file_digest(file), "", None, None) for file in files[: arguments.images]]
    processes.set_defaults()
    # Otherwise a workspace on this machine could supply the features.
    os.environ.update(XDG_STATE_HOME=os.devnull, TF_CPP_MIN_LOG_LEVEL="3")
    with ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), ports.free()
        address, times = f"tcp://{ports.LOOPBACK}:{port}", []
        parts = {"client": psutil.Process(), "scheduler": start(stack, folder, "scheduler", "--port", str(port))}
        for count, core in enumerate(cores[:2], start=1):
            options = "--nthreads", "1", "--no-nanny"
            parts[f"worker {count}"] = start(stack, folder, "worker", address, *options, core=core)
            with distributed.Client(address) as client:
                client.wait_for_workers(count, 60)
                while not all(client.run(lambda: "tensorflow" in sys.modules).values()):
                    work(photos[:WARMING], folder, address, parts)
            seconds, costs = work(photos, folder, address, parts)
            print(f"{count} worker{'s' * (count > 1)}: {seconds:.1f} s for {len(photos):,} images\n{costs}", flush=True)
            times.append(seconds)
    print(f"Two workers take {times[1] / times[0]:.2f}x the time of one")


if __name__ == "__main__":
    main()
