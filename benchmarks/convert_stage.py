"""Run ingest and convert on a dataset in a new workspace, and measure them. The other benchmarks import this."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, run

from sightmill.core import storage
from sightmill.workspace.setup import prepare


@dataclass(frozen=True)
class Result:
    ingest_seconds: float
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return (
            f"ingest: {self.ingest_seconds:.1f} s; convert with its audit: {self.seconds:.1f} s, "
            f"{self.megabytes:,.0f} MB at peak; the source is byte for byte unchanged"
        )


def measure(data: Path, folder: Path, side: int) -> Result:
    """The times are of whole processes with empty caches, so convert's includes importing TensorFlow."""
    before = _digests(data)
    workspace = prepare(folder, str(data), {"image.height": side, "image.width": side, "model.name": "cnn"})
    ingest_seconds, _ = _stage("ingest", workspace.root)
    seconds, megabytes = _stage("convert", workspace.root)
    if _digests(data) != before:
        raise SystemExit(f"{data} was changed.")
    return Result(ingest_seconds, seconds, megabytes)


def _stage(name: str, workspace: Path) -> tuple[float, float]:
    # The stage reads its own peak: the one that a parent is told starts from the parent's size.
    program = (
        "import atexit, pathlib, sightmill.cli\n"
        "atexit.register(lambda: pathlib.Path('status').write_text(pathlib.Path('/proc/self/status').read_text()))\n"
        "sightmill.cli.main()"
    )
    started = time.perf_counter()
    run([sys.executable, "-c", program, "stage", name], cwd=workspace, stdout=DEVNULL, check=True)
    seconds = time.perf_counter() - started
    kilobytes = (workspace / "status").read_text().partition("VmHWM:")[2].split()[0]
    return seconds, int(kilobytes) / 1024


def _digests(data: Path) -> dict[Path, str]:
    return {path: storage.file_digest(path) for path in data.rglob("*") if path.is_file()}
