"""Time Sightmill against the scripts that people would write. `make bench` runs this.

Every figure is a ratio of two things that run one after the other, so leave the machine idle.
"""

import argparse
import tempfile
from pathlib import Path

import accuracy
import commands
import exports
import loop
import memory
import multi_label
import recording
import review
import trainings
from bench import Bench

from sightmill.core import processes

GROUPS = {
    "cold": trainings.cold,
    "retrain": trainings.retrain,
    "startup": commands.startup,
    "accuracy": accuracy.defaults,
    "suspects": accuracy.suspects,
    "familiar": loop.familiar,
    "monitor": loop.monitor,
    "pick": loop.pick,
    "several": multi_label.several,
    "recording": recording.cost,
    "efficientnet": accuracy.efficientnet,
    "predict": commands.predict,
    "exports": exports.onnx,
    "throughput": trainings.throughput,
    "memory": memory.peaks,
    "review": review.opening,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="a folder with data/ and peers/")
    parser.add_argument("--peer-python", type=Path, required=True, help="a Python that can run the peers")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds to average accuracy over")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the data and workspaces in")
    arguments = parser.parse_args()
    processes.set_defaults()
    if not (arguments.shared / "data/cartons.tar").is_file():
        parser.error(f"{arguments.shared} has no data/cartons.tar")
    with tempfile.TemporaryDirectory(prefix="sightmill-bench-") as scratch:
        folder = Path(arguments.keep or scratch).resolve()
        bench = Bench(arguments.shared.resolve(), arguments.peer_python.absolute(), folder, arguments.seeds)
        print("| Work | Sightmill | Against | Result | Target | Met |\n|---|---|---|---|---|---|")
        for name in arguments.only:
            for figure in GROUPS[name](bench):
                print(figure, flush=True)


if __name__ == "__main__":
    main()
