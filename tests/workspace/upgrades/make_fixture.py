"""Pack a small workspace for every later release to open: `python make_fixture.py SCRATCH`.

Run it once for each workspace format, in the environment of the last release that wrote that format. It uses only
commands, and their servers. The archive also holds what the commands answered. Before format 4, it had no decisions,
picks or recorded answers. That of format 4 also has `export.tflite: true`.
"""

import json
import shutil
import socket
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from PIL import Image

PROGRAM = Path(sys.executable).with_name("sightmill")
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
        return subprocess.check_output([PROGRAM, *arguments], cwd=root, text=True)

    @contextmanager
    def server(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        with subprocess.Popen([PROGRAM, *arguments, "--port", port], cwd=root, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            try:
                auth = (
                    ("", secret.read_text().strip()) if (secret := root / ".sightmill/logins/review").exists() else None
                )
                yield httpx.Client(base_url=f"http://127.0.0.1:{port}", auth=auth, trust_env=False, timeout=120)
            finally:
                process.terminate()

    def decide(file, label):
        with server("review", file) as page:
            item = page.post("/next", json={"pile": "new", "passed": []}).json()
            page.post("/decide", json={"choices": [{"item": item, "label": label}]}).raise_for_status()

    def add(place, numbers):
        for name, colour in COLOURS.items():
            (folder := root / place / name).mkdir(parents=True, exist_ok=True)
            for number in numbers:
                pixels = generator.normal(colour, 25, (8, 8, 3)).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(folder / f"{number}.png")

    def edit(name, old, new):
        (root / name).write_text((root / name).read_text().replace(old, new, 1))

    add("photos/train", range(20))
    add("photos/test", range(20))
    add("new", range(2))
    sightmill("run", "photos", "-Simage.height=8", "-Simage.width=8", "-Strain.epochs=4", "-Strain.batch_size=4")
    edit("params.yaml", "  seed: 0", "  # Our lucky number.\n  seed: 7")
    edit("prefect.yaml", "cron: 0 2 * * *", "cron: 30 4 * * 1")
    edit("dvc.yaml", "plots:\n  - Validation", f"{OWN_STAGE}plots:\n  - Validation")
    edit("dvc.yaml", "      - export\n", "      - export\n      # Our note on retraining.\n")
    decide("new/red/0.png", "red")
    decide("photos/train/red/0.png", "blue")
    decide("photos/train/red/1.png", None)
    sightmill("run")
    add("photos/train", range(20, 22))
    sightmill("run")
    sightmill("promote", "2")
    sightmill("pick", "new")
    # No run has used this one.
    decide("new/blue/0.png", "blue")
    with server("serve") as model:
        for file in sorted(root.glob("photos/test/*/*")):
            model.post("/predict", content=file.read_bytes()).raise_for_status()
    answers = {
        "models": json.loads(sightmill("models", "--json")),
        "monitor": json.loads(sightmill("monitor", "--json")),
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
