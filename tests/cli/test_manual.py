"""The README and the manual say what the product does."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack
from importlib.metadata import version
from itertools import product

import pytest
from support import BIN, CHECKOUT, COLOURS, background, command, read_json, read_until, write_classes, write_image

from sightmill.core import ports

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*.md"))]
# tests/services/test_up.py runs `up`, and test_end_to_end.py a `dvc repro` after a run.
# The browser test of `review` goes on to a run.
RUN_ELSEWHERE = ("sightmill up", "dvc repro", "sightmill review", "sightmill run")


@pytest.mark.slow
def test_readme_commands_work(tmp_path):
    write_classes(tmp_path / "photos")
    write_classes(tmp_path / "last_week", 3, prefix="new")
    write_classes(tmp_path / "unlabelled", 2, prefix="loose")
    write_image(tmp_path / "new.jpg", COLOURS["blue"])
    env, folder, said, port = {"HOME": str(tmp_path)}, CHECKOUT, {}, str(ports.free())
    blocks = re.findall(r"```sh\n(.*?)```", readme := PAGES[0].read_text(), re.DOTALL)
    with ExitStack() as stack:
        for line in (line.partition("#")[0].strip() for block in blocks for line in block.splitlines()):
            if line.startswith("make "):
                # `make test` is what runs this, and `make run` would train in the checkout.
                subprocess.run([*line.split(), "--dry-run"], cwd=folder, check=True, capture_output=True)
            elif line == "source .venv/bin/activate":
                env["PATH"] = f"{BIN}:{os.environ['PATH']}"
            elif line.startswith("cd ~/"):
                folder = tmp_path / line.removeprefix("cd ~/")
            elif line == "sightmill serve":
                # A test cannot count on the default port being free.
                server = stack.enter_context(background(*line.split(), "--port", port, cwd=folder, env=env))
                read_until(server, "Ctrl-C stops")
            elif line not in RUN_ELSEWHERE:
                with background("bash", "-c", line.replace("5001", port), cwd=folder, env=env) as process:
                    said[line.split()[1]] = said.get(line.split()[1], "") + process.communicate(timeout=900)[0]
                assert process.returncode == 0, said
        os.killpg(server.pid, signal.SIGINT)
        assert server.wait(120) == 0
    assert "blue " in said["predict"]
    assert "on 9 images" in said["evaluate"]
    assert all('"label": "blue"' in said[word] for word in ("~/model/predict.py", "--data-binary"))
    assert "1 champion" in said["models"]
    assert "gave 7 answers from" in said["monitor"]
    assert "Picked 6 of 6" in said["pick"]

    [script] = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    printed = command("python", "-c", script, cwd=tmp_path, env=env).stdout
    assert "Champion  version 1" in printed
    assert printed.split()[-3:-1] == ["1.0", "blue"]


@pytest.mark.parametrize(
    "photos", [pytest.param("generated", marks=pytest.mark.slow), pytest.param("real", marks=pytest.mark.soak)]
)
def test_day_to_day_commands_work(tmp_path, shared, photos):
    if photos == "real":
        shutil.copytree(shared("leaves.tar") / "leaves", tmp_path / "leaves")
        shutil.copy(shared("leaves-details.csv"), tmp_path)
    else:
        names, rows = ("healthy", "miner", "rust", "phoma", "cercospora"), ["image,split,severity"]
        colours = dict(zip(names, [*COLOURS.values(), (200, 200, 40), (40, 200, 200)], strict=True))
        for split, grade in product(("train", "test"), range(5)):
            for number in range(12):
                path = f"leaves/{split}/{names[grade]}/{split}{grade}-{number}.png"
                rows.append(f"{write_image(tmp_path / path, colours[names[grade]]) and path},{split},{grade}")
        (tmp_path / "leaves-details.csv").write_text("\n".join(rows))
    env, said = {"PATH": f"{BIN}:{os.environ['PATH']}", "XDG_STATE_HOME": str(tmp_path / "state")}, ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (CHECKOUT / "docs/day-to-day.md").read_text(), re.DOTALL):
        program = ["bash", "-ec"] if language == "sh" else ["python", "-c"]
        with background(*program, block, cwd=tmp_path, env=env) as process:
            said += process.communicate(timeout=3600)[0]
        assert process.returncode == 0, said
    print(said)
    arrived = len(list((tmp_path / "incoming").iterdir()))
    assert (tmp_path / "answers.csv").read_text().count("\n") - 1 == arrived
    assert len(list((tmp_path / "sorted").rglob("[!.]*.*"))) == arrived
    assert f"gave {arrived} answers" in said
    assert sorted((tmp_path / "app-model/labels.txt").read_text().splitlines()) == [
        "healthy",
        "leaf spot",
        "miner",
        "rust",
    ]
    graded = read_json(tmp_path / "severity/reports/metrics.json")
    printed = re.search(r"^([\d.]+) ([\d.]+) ([\d.]+)$", said, re.MULTILINE).groups()
    expected = [graded[name] for name in ("mean_grade_error", "within_one_grade", "quadratic_kappa")]
    assert list(map(float, printed)) == pytest.approx(expected, abs=0.005)
    assert (tmp_path / "severity-model/model.onnx").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text())):
        file = page.parent / target if target else page
        assert file.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_no_page_has_a_merge_marker():
    assert [page.name for page in PAGES if re.search(r"^[<=>]{7}( |$)", page.read_text(), re.MULTILINE)] == []


def test_version_is_the_packages():
    assert command("sightmill", "--version").stdout == f"sightmill {version('sightmill')}\n"


@pytest.mark.parametrize(
    ("typed", "offered"), [("sightmill pr", ["predict", "promote", "prune"]), ("sightmill run --w", ["--workspace"])]
)
def test_shell_completion(typed, offered):
    env = {"_SIGHTMILL_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert command("sightmill", env=env).stdout.split() == offered
