"""Time Sightmill against the scripts that people would write. `make bench` runs this.

Times are compared between two things that run one after the other, so leave the machine idle.
"""

import argparse
import os
import tempfile
from pathlib import Path

import accuracy
import commands
import effort
import exports
import good_only
import loop
import memory
import multi_label
import recording
import review
import trainings
from archives import CARTONS, CIFAR, LEAVES, VEGETABLES, require
from bench import Bench
from figures import HEADER

from sightmill.core import processes

# Each measurement, and the datasets that it reads.
GROUPS = {
    "cold": (trainings.cold, [CARTONS]),
    "retrain": (trainings.retrain, [CARTONS]),
    "startup": (commands.startup, [CARTONS]),
    "accuracy": (accuracy.defaults, [CARTONS, VEGETABLES, LEAVES]),
    "suspects": (accuracy.suspects, [CARTONS]),
    "familiar": (loop.familiar, [CARTONS, VEGETABLES]),
    "monitor": (loop.monitor, [CARTONS, VEGETABLES]),
    "pick": (loop.pick, [CARTONS, VEGETABLES]),
    "several": (multi_label.several, [VEGETABLES]),
    "good": (good_only.accuracy, [LEAVES]),
    "good-scale": (good_only.scale, [CARTONS]),
    "recording": (recording.cost, [CARTONS]),
    "efficientnet": (accuracy.efficientnet, [CARTONS]),
    "predict": (commands.predict, [CARTONS]),
    "daily": (commands.daily, [CARTONS]),
    "exports": (exports.onnx, [CARTONS]),
    "throughput": (trainings.throughput, [CARTONS, CIFAR]),
    "memory": (memory.peaks, [CARTONS]),
    "effort": (effort.actions, [VEGETABLES, LEAVES]),
    "review": (review.opening, [CARTONS]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "shared", type=Path, help="a folder with the datasets in data/, and any PyTorch scripts in peers/"
    )
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds to average accuracy over")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the data and workspaces in")
    arguments = parser.parse_args()
    processes.set_defaults()
    # Or a cold run would take its features from the workspaces of earlier ones.
    os.environ["XDG_STATE_HOME"] = os.devnull
    shared, chosen = arguments.shared.resolve(), [GROUPS[name] for name in arguments.only]
    require([dataset for _, needed in chosen for dataset in needed], shared)
    with tempfile.TemporaryDirectory(prefix="sightmill-bench-") as scratch:
        folder = Path(arguments.keep or scratch).resolve()
        bench = Bench(shared, folder, arguments.seeds)
        print(HEADER)
        for measure, _ in chosen:
            for figure in measure(bench):
                print(figure, flush=True)


if __name__ == "__main__":
    main()
