"""Classify images with the model in this folder, and print the answers as JSON."""

import argparse
import json
import os
import runpy
import signal
import sys
from collections.abc import Iterator
from itertools import tee
from pathlib import Path

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}


def files(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The file, or the visible files under the folder, in name order."""
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) not in above:
        for name in sorted(child.name for child in path.iterdir()):
            if not name.startswith(".") and name.lower() not in _CLUTTER:
                yield from files(path / name, above | {real})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="an image, or a folder to search for them")
    parser.add_argument("--top", metavar="K", type=int, help="also list the K leading classes")
    arguments = parser.parse_args()
    if missing := [path for path in arguments.paths if not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    if arguments.top is not None and arguments.top < 1:
        parser.error("--top must be 1 or more")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    folder = Path(__file__).resolve().parent
    try:
        classifier = runpy.run_path(str(folder / "classifier.py"))["Classifier"](folder)
    except ImportError as error:
        parser.exit(2, f"Error: {error}. Run: pip install -r {folder / 'requirements.txt'}\n")
    # Each of a model's files has its own reader, and each reader its own errors.
    except Exception as error:
        parser.exit(2, f"Error: a file in {folder} is damaged or missing ({error}). Copy it again, or export anew.\n")
    ahead, behind = tee(file for path in arguments.paths for file in files(path))
    separator = "[\n"
    for answer, file in zip(classifier.answers(ahead), behind, strict=True):
        name = str(file).encode(errors="surrogateescape").decode(errors="backslashreplace")
        if isinstance(answer, str):
            print(f"Skipped {name}: {answer}", file=sys.stderr)
        else:
            print(separator, json.dumps({"path": name, **classifier.describe(answer, arguments.top)}), sep="", end="")
            separator = ",\n"
    if separator == "[\n":
        parser.error("none of the files is an image that can be read")
    print("\n]")


if __name__ == "__main__":
    # As other programs do, it ends quietly when `head` or the like has read enough, and at Ctrl-C.
    for name in {"SIGPIPE", "SIGINT"}.intersection(dir(signal)):
        signal.signal(getattr(signal, name), signal.SIG_DFL)
    main()
