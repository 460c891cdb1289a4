"""Rules about the source itself."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from ruamel.yaml import YAML
from support import CHECKOUT, STAGES, command

from sightmill.registry import versions
from sightmill.stages import code

PACKAGE = CHECKOUT / "src/sightmill"
TRAVELLING = ["inference/normalise.py", "inference/classifier.py", "registry/pyfunc.py"]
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


def folders_importing(module):
    return {
        path.partition("/")[0]
        for path, source in SOURCES.items()
        if any(f"{name}.".startswith(f"{module}.") for name in imports(source))
    }


def test_only_training_uses_estimator_or_compat_v1():
    pattern = re.compile(r"(tf|tensorflow)(\.|_| import )(estimator|compat)")
    assert {path.partition("/")[0] for path, source in SOURCES.items() if pattern.search(source)} == {"training"}


@pytest.mark.parametrize("path", TRAVELLING)
def test_files_that_travel_with_a_model_do_not_import_sightmill(path):
    assert not [name for name in imports(SOURCES[path]) if name.startswith("sightmill")]


def test_mlflow_model_requires_every_library_that_its_files_import():
    used = {name.partition(".")[0] for path in TRAVELLING for name in imports(SOURCES[path])} - sys.stdlib_module_names
    providers = packages_distributions()
    assert [name for name in used if not set(map(canonical, providers[name])) & set(versions.REQUIREMENTS)] == []


def test_every_imported_library_is_declared():
    requirements = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    declared = {canonical(re.match(r"[\w.-]+", requirement)[0]) for requirement in requirements}
    used = {name.partition(".")[0] for source in SOURCES.values() for name in imports(source)}
    providers = packages_distributions()
    for module in used - sys.stdlib_module_names - {"sightmill"}:
        assert declared & set(map(canonical, providers[module])), module


def test_dvc_yaml_has_a_stage_for_each_stage_module():
    assert tuple(YAML(typ="safe").load(CHECKOUT / "dvc.yaml")["stages"]) == STAGES
    assert sorted(STAGES) == code.stage_names()


@pytest.mark.parametrize(
    ("path", "addition", "affected"),
    [
        ("networks/architectures/resnet.py", "CHANGED = 1", {"train", "export"}),
        ("preprocessing/transform.py", "CHANGED = 1", {"preprocess"}),
        ("evaluation/metrics.py", "CHANGED = 1", {"evaluate"}),
        ("reports/templates/base.html", "<p>", {"convert", "evaluate", "register"}),
        ("networks/architectures/resnet.py", "# Only a comment.", set()),
    ],
)
def test_code_change_alters_the_fingerprints_of_the_stages_that_run_it(tmp_path, path, addition, affected):
    shutil.copytree(PACKAGE, tmp_path / "sightmill")
    (tmp_path / "sightmill" / path).write_text(f"{(PACKAGE / path).read_text()}\n{addition}\n")
    script = f"from sightmill.stages.code import fingerprint; print(*map(fingerprint, {STAGES}))"
    after = command("python", "-c", script, env={"PYTHONPATH": str(tmp_path)}).stdout.split()
    assert {stage for stage, new in zip(STAGES, after, strict=True) if new != code.fingerprint(stage)} == affected


def test_make_refuses_another_platform_with_the_reason():
    result = subprocess.run(["make", "PLATFORM=Darwin arm64"], cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 2
    assert "Darwin arm64" in result.stderr
    assert "tfx-bsl" in result.stderr
