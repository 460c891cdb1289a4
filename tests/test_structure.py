"""Rules about the source itself."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support import CHECKOUT, STAGES, command

from sightmill.registry import versions
from sightmill.workspace import fingerprints, layout

PACKAGE = CHECKOUT / "src/sightmill"
TRAVELLING = ["inference/normalise.py", "inference/classifier.py", "inference/cores.py", "registry/pyfunc.py"]
SOURCES = {
    str(path.relative_to(PACKAGE)): path.read_text()
    for folder in (PACKAGE, PACKAGE / "flows", PACKAGE / "tasks")
    for path in folder.rglob("*.py")
}


def canonical(name):
    return re.sub(r"[-_.]", "-", name).lower()


def imports(source):
    nodes = list(ast.walk(ast.parse(source)))
    plain = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return plain | {f"{n.module}.{alias.name}" for n in nodes if isinstance(n, ast.ImportFrom) for alias in n.names}


def test_only_training_uses_estimator_or_compat_v1():
    pattern = re.compile(r"(tf|tensorflow)(\.|_| import )(estimator|compat)")
    assert {path.partition("/")[0] for path, source in SOURCES.items() if pattern.search(source)} == {"training"}


def test_mlflow_model_requires_every_library_that_its_files_import():
    used = {name.partition(".")[0] for path in TRAVELLING for name in imports(SOURCES[path])} - sys.stdlib_module_names
    providers = packages_distributions()
    assert [name for name in used if not set(map(canonical, providers[name])) & set(versions.REQUIREMENTS)] == []


def test_every_imported_library_is_declared():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    requirements = [
        *project["dependencies"],
        *(extras := project["optional-dependencies"])["dicom"],
        *extras["cluster"],
    ]
    declared = {canonical(re.match(r"[\w.-]+", requirement)[0]) for requirement in requirements}
    used = {name.partition(".")[0] for source in SOURCES.values() for name in imports(source)}
    providers = packages_distributions()
    for module in used - sys.stdlib_module_names - {"sightmill"}:
        assert declared & set(map(canonical, providers[module])), module


def test_dvc_yaml_has_a_stage_for_each_stage_module():
    assert tuple(YAML(typ="safe").load(CHECKOUT / "dvc.yaml")["stages"]) == STAGES
    assert layout.STAGES == STAGES


@pytest.fixture
def source(tmp_path):
    """A copy of the package, for a test to edit."""
    return Path(shutil.copytree(PACKAGE, tmp_path / "sightmill", ignore=shutil.ignore_patterns("__pycache__")))


def test_import_linter_finds_an_upward_import_inside_a_function(source):
    with (source / "data/pixels.py").open("a") as file:
        file.write("\ndef late():\n    from sightmill.training import plan\n")
    arguments = ["--config", CHECKOUT / "pyproject.toml", "--no-cache"]
    result = command("lint-imports", *arguments, cwd=source.parent, check=False)
    assert result.returncode == 1, result.stdout
    assert "6 kept, 1 broken" in result.stdout, result.stdout
    assert "sightmill.data.pixels -> sightmill.training.plan" in result.stdout


@pytest.mark.parametrize(
    ("path", "affected"),
    [
        ("networks/architectures/cnn.py", {"train", "export"}),
        ("networks/architectures/resnet.py", set()),
        ("preprocessing/transform.py", {"preprocess", "train", "export", "evaluate"}),
        ("training/optimizer.py", {"train"}),
        ("training/export.py", {"export"}),
        ("artifacts/reference.py", {"train", "export", "evaluate"}),
        ("artifacts/labels.py", {"convert", "preprocess", "train", "export", "evaluate"}),
        ("artifacts/served.py", set()),
        ("inference/normalise.py", {"convert", "export", "evaluate"}),
        ("evaluation/metrics.py", {"evaluate"}),
        ("reports/templates/base.html", {"convert", "evaluate"}),
        ("core/storage.py", set()),
        ("core/params/schema.py", set()),
    ],
)
@pytest.mark.slow
def test_code_change_alters_the_fingerprints_of_the_stages_that_it_shapes(
    source, monkeypatch, tmp_path, path, affected
):
    stages, cache = STAGES[1:-1], tmp_path / "code.json"
    cache.write_text('{"cut short')
    before = fingerprints.of_stages(stages, "cnn", cache)
    (source / path).write_text(f"{(source / path).read_text()}\nCHANGED = 1\n")
    monkeypatch.setattr(fingerprints, "_PACKAGE", source)
    after = fingerprints.of_stages(stages, "cnn", cache)
    assert {stage for stage, old, new in zip(stages, before, after, strict=True) if new != old} == affected


def test_make_refuses_another_platform_with_the_reason():
    result = subprocess.run(["make", "PLATFORM=Darwin arm64"], cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 2
    assert "Darwin arm64" in result.stderr
    assert "tfx-bsl" in result.stderr
