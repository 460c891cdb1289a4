"""Tiny datasets, and ways to run the pipeline on them."""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import sysconfig
import time
import zlib
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import psutil
from PIL import Image

from sightmill.artifacts import Answer
from sightmill.core.params import file as params_file
from sightmill.stages import runner
from sightmill.workspace.layout import Workspace
from sightmill.workspace.setup import prepare
from sightmill.workspace.writer import writing

CHECKOUT = Path(__file__).parent.parent
SHARED = CHECKOUT.parent / "shared/data"
BIN = Path(sysconfig.get_path("scripts"))
STAGES = ("ingest", "convert", "preprocess", "train", "export", "evaluate", "register")
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}
# One for all requests, since making one loads every certificate.
_CLIENT = httpx.Client(trust_env=False, timeout=120, headers={"Connection": "close"})
# For `page.evaluate`: whether the page scrolls sideways, the numbers that break, and the cells too narrow to read.
LAYOUT_FAULTS = """() => {
  const lines = cell => {
    const range = new Range();
    range.selectNodeContents(cell);
    return range.getClientRects().length;
  };
  const cells = [...document.querySelectorAll("td")].filter(cell => lines(cell) > 1);
  const bad = cells.filter(cell => /^[\\d.,%]+$/.test(cell.innerText) || cell.offsetWidth < 90);
  return bad.map(cell => cell.innerText).concat(document.documentElement.scrollWidth > innerWidth ? "too wide" : []);
}"""
QUICK = {"train.epochs": 2, "train.batch_size": 4}


def write_image(path, colour, size=(16, 16)):
    """Noise around a colour. The noise follows from the file's class folder and name."""
    noise = np.random.default_rng(zlib.crc32(os.fsencode("/".join(path.parts[-2:])))).normal(0, 25, (*size, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((noise + colour).clip(0, 255).astype(np.uint8)).save(path)
    return path


def write_classes(folder, count=30, colours=COLOURS, prefix="", size=(16, 16)):
    for name, colour in colours.items():
        for number in range(count):
            write_image(folder / name / f"{prefix}{number}.png", colour, size)
    return folder


def make_workspace(folder, data, settings=None):
    return prepare(folder, str(data), QUICK | (settings or {}))


def copy_workspace(root, folder):
    return Workspace.at(shutil.copytree(root, folder, symlinks=True))


def stages_run(dvc_output):
    return re.findall(r"Running stage '(\w+)'", dvc_output)


def set_params(workspace, settings):
    params_file.write(workspace.params, settings)


def run_stage(name, workspace):
    with writing(workspace):
        runner.run_stage(name, workspace)


def run_stages(workspace, first="ingest", last="register", charts=False):
    """Run stages in this process, without DVC.

    Rendering the charts is most of the time of `evaluate`, so without `charts` they are built, and saved blank.
    """
    outputs = {"preprocess": workspace.transform, "train": workspace.training}
    run_stage("ingest", workspace)
    for stage in STAGES[max(1, STAGES.index(first)) : STAGES.index(last) + 1]:
        # DVC clears a stage's outputs before it runs.
        if stage in outputs:
            shutil.rmtree(outputs[stage], ignore_errors=True)
        with nullcontext() if charts else mock.patch("matplotlib.figure.Figure.savefig", _save_blank):
            run_stage(stage, workspace)


def _save_blank(figure, path, **options):
    Image.new("RGB", (8, 8)).save(path)


def command(program, *arguments, cwd=None, env=None, check=True):
    """Run one of this environment's programs as a user would, without activating the environment."""
    result = subprocess.run(
        [BIN / program, *map(str, arguments)],
        cwd=cwd,
        env=_environment(env),
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def git(*arguments, cwd):
    subprocess.run(["git", *map(str, arguments)], cwd=cwd, check=True, capture_output=True)


@contextmanager
def background(*arguments, cwd, env=None):
    """Start a command in a process group of its own, and end that group afterwards."""
    process = subprocess.Popen(
        list(map(str, arguments)),
        cwd=cwd,
        env=_environment(env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A test may never read it. A few tracebacks from MLflow's server fill the usual 64 kB, and block it.
        pipesize=1 << 20,
        start_new_session=True,
        # A test run that was itself started in the background would pass on an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        yield process
    finally:
        kill(process)


def kill(process):
    """kill -9 of a command and of all that it started."""
    family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
    if not process.stdout.closed:
        # A fork ends a moment after the process that stands in for it, and only then is its output closed.
        (closing := select.poll()).register(process.stdout, select.POLLHUP)
        closing.poll(30_000)


def wait_for(condition, process, pause=0.05):
    deadline = time.monotonic() + 600
    while not (result := condition()):
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(pause)
    return result


def _environment(extra):
    path = os.pathsep.join(folder for folder in os.environ["PATH"].split(os.pathsep) if Path(folder) != BIN)
    return os.environ | {"PATH": path} | (extra or {})


def answers(labels, predicted, confidence=0.9):
    pairs = enumerate(zip(labels, predicted, strict=True))
    return [Answer(f"{number}.png", str(number), label, answer, confidence) for number, (label, answer) in pairs]


def verdict(workspace):
    return read_json(workspace.verdict)


def versions(folder, env=None):
    return json.loads(command("sightmill", "models", "--json", "-w", folder, env=env).stdout)


def request(url, body=None, content_type="application/json"):
    """The status and the answer, parsed if it is JSON. It asks only servers that a test has started."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    response = _CLIENT.request("POST" if data else "GET", url, content=data, headers={"Content-Type": content_type})
    is_json = response.text.strip() and "json" in response.headers.get("Content-Type", "")
    return response.status_code, response.json() if is_json else response.text


def read_until(process, text):
    lines = []
    for line in process.stdout:
        lines.append(line)
        if text in line:
            return "".join(lines)
    raise AssertionError("".join(lines))


def survivors(family):
    _, alive = psutil.wait_procs(family, timeout=30)
    return [process for process in alive if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


def read_json(path):
    return json.loads(path.read_text())
