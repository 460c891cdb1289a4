"""The data, the runs and the stopwatch that the measurements share."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

from archives import CARTONS, CIFAR, LEAVES, VEGETABLES, Dataset

from sightmill.core import processes, storage
from sightmill.core.params import file as params_file
from sightmill.workspace.layout import Workspace
from sightmill.workspace.presets import RACED
from sightmill.workspace.setup import prepare

CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Run:
    seconds: float
    accuracy: float
    calibration_error: float = 0


def timed(*command: object, cwd: Path | None = None) -> tuple[float, str]:
    """A whole process's seconds, and what it printed."""
    started = time.perf_counter()
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=processes.environment(), capture_output=True, text=True
    )
    if result.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - started, result.stdout


def script(name: str, *arguments: object) -> tuple[float, str]:
    return timed(sys.executable, Path(__file__).with_name(name), *arguments)


@dataclass
class Bench:
    shared: Path
    scratch: Path
    seeds: int
    _cold: dict[str, Run] = field(default_factory=dict)

    @cached_property
    def cartons(self) -> Path:
        return self._unpack(CARTONS)

    @cached_property
    def vegetables(self) -> Path:
        return self._unpack(VEGETABLES)

    @cached_property
    def leaves(self) -> Path:
        return self._unpack(LEAVES)

    @cached_property
    def cifar_tenth(self) -> Path:
        return self.part(self._unpack(CIFAR), "cifar-tenth", lambda number: number % 10 == 0)

    @cached_property
    def peer_python(self) -> Path:
        """PyTorch is several gigabytes, so it is installed only once a script needs it."""
        print("Installing PyTorch into .tools/peers, unless it is there.", file=sys.stderr)
        timed("make", ".tools/peers/installed", cwd=CHECKOUT)
        return CHECKOUT / ".tools/peers/bin/python"

    @property
    def photos(self) -> Workspace:
        """After the default run on cartons."""
        self.cold("cartons", self.cartons)
        return self.workspace("cartons")

    def workspace(self, name: str) -> Workspace:
        return Workspace.at(self.scratch / name)

    def part(self, data: Path, name: str, keeps: Callable[[int], bool], splits: str = "*") -> Path:
        """A copy in which those splits have only the files whose place in order is kept."""
        folder = Path(shutil.copytree(data, self.scratch / name))
        for number, path in enumerate(sorted(folder.glob(f"{splits}/*/*"))):
            if not keeps(number):
                path.unlink()
        return folder

    def cold(self, name: str, data: Path, network: str | None = None) -> Run:
        """A run in a new workspace, made once. Its weights are downloaded before the clock starts."""
        if name not in self._cold:
            prepare(self.scratch / f"{name}-weights", str(data), {}, network)
            self._cold[name] = self.run(name, data, *(["--network", network] if network else []))
        return self._cold[name]

    def warm(self, name: str, data: Path, like: Workspace | None = None) -> Run:
        """A new workspace with the recipe and the caches of cartons, or of `like`, for a run that is not timed."""
        recipe = params_file.read((like := like or self.photos).params)
        workspace = prepare(self.scratch / name, str(data), {key: recipe[key] for key in chain(*RACED.values())})
        for cache in ("pixels", "features"):
            shutil.copytree(like.cache(cache), workspace.cache(cache), copy_function=os.link)
        return self.run(name)

    def run(self, name: str, *arguments: object) -> Run:
        seconds, _ = timed("sightmill", "run", *arguments, "-w", self.scratch / name)
        scores = storage.load(self.workspace(name).metrics, dict[str, float])
        print(f"{name}: {seconds:.0f} s, accuracy {scores['accuracy']:.2%}", file=sys.stderr)
        return Run(seconds, scores["accuracy"], scores.get("calibration_error", 0))

    def peer(self, program: Path) -> Run:
        """It is first run on a few images, so that its weights too are downloaded before the clock starts."""
        few = self.scratch / f"{program.stem}-few"
        for split in self.cartons.iterdir():
            for label in sorted(split.iterdir())[:2]:
                for path in sorted(label.iterdir())[:8]:
                    storage.write_bytes(few / path.relative_to(self.cartons), path.read_bytes())
        timed(self.peer_python, program, few)
        seconds, printed = timed(self.peer_python, program, self.cartons)
        print(f"{program.name}: {seconds:.0f} s, {printed.splitlines()[-1]}", file=sys.stderr)
        return Run(seconds, json.loads(printed.splitlines()[-1])["accuracy"])

    def _unpack(self, dataset: Dataset) -> Path:
        folder = self.scratch / dataset.archive
        with tarfile.open(self.shared / dataset.archive) as archive:
            archive.extractall(folder, filter="data")
        train = next(folder.glob("**/train"), None)
        # The Grocery Store Dataset is published with some classes a level deeper than others.
        if train is None or not train.with_name("test").is_dir() or any(train.glob("*/*/*")):
            raise SystemExit(f"{self.shared / dataset.archive} must hold train/CLASS/IMAGE and test/CLASS/IMAGE.")
        return train.parent
