"""Pack a small workspace for every later release to open: `python make_fixture.py SCRATCH`.

Run it once for each workspace format, in the environment of the last release that wrote that format. It uses only
public commands. The archive also holds what `models` and `predict` answered.
"""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}
OWN_STAGE = """  # Our own stage.
  count:
    cmd: wc -l reports/predictions.csv > count.txt
    deps:
      - reports/predictions.csv
    outs:
      - count.txt

"""


def main(scratch):
    root, generator = scratch / "ws", np.random.default_rng(0)

    def sightmill(*arguments):
        program = Path(sys.executable).with_name("sightmill")
        return subprocess.check_output([program, *arguments], cwd=root, text=True)

    def add(split, numbers):
        for name, colour in COLOURS.items():
            (folder := root / "photos" / split / name).mkdir(parents=True, exist_ok=True)
            for number in numbers:
                pixels = generator.normal(colour, 25, (8, 8, 3)).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(folder / f"{number}.png")

    def edit(name, old, new):
        (root / name).write_text((root / name).read_text().replace(old, new, 1))

    add("train", range(20))
    add("test", range(20))
    sightmill("run", "photos", "-Simage.height=8", "-Simage.width=8", "-Strain.epochs=4", "-Strain.batch_size=4")
    edit("params.yaml", "  seed: 0", "  # Our lucky number.\n  seed: 7")
    edit("prefect.yaml", "cron: 0 2 * * *", "cron: 30 4 * * 1")
    edit("dvc.yaml", "plots:\n  - Validation", f"{OWN_STAGE}plots:\n  - Validation")
    edit("dvc.yaml", "      - export\n", "      - export\n      # Our note on retraining.\n")
    sightmill("run")
    add("train", range(20, 22))
    sightmill("run")
    sightmill("promote", "2")
    answers = {
        "models": json.loads(sightmill("models", "--json")),
        **{n: json.loads(sightmill("predict", "photos/test", "--model", n, "--format", "json")) for n in "123"},
    }
    (scratch / "answers.json").write_text(json.dumps(answers))
    (root / ".sightmill/bin").unlink()
    for name in (".sightmill/cache", ".sightmill/logs", ".sightmill/prefect", ".dvc/tmp"):
        shutil.rmtree(root / name)
    number = (root / ".sightmill/format").read_text().strip()
    with tarfile.open(Path(__file__).with_name(f"format-{number}.tar.xz"), "w:xz", preset=9) as archive:
        for name in ("ws", "answers.json"):
            archive.add(scratch / name, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
