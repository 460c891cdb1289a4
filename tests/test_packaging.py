"""What a plain `pip install` relies on, as far as that can be checked without a package index."""

import tomllib
from importlib.metadata import distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import CHECKOUT

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
DECLARED = {canonicalize_name(each.name): each for each in map(Requirement, PROJECT["dependencies"])}
PINS = dict(line.split("==") for line in (CHECKOUT / "constraints.txt").read_text().split())


def is_capped(requirement):
    return any(clause.operator == "<" for clause in requirement.specifier)


def test_every_declared_range_holds_the_pinned_version():
    assert [str(each) for name, each in DECLARED.items() if PINS[name] not in each.specifier] == []


@pytest.mark.parametrize(
    "name",
    ["cloud-sql-python-connector", "google-api-core", "grpcio-status", "opentelemetry-proto", "tensorflow-serving-api"],
)
def test_package_that_sends_pip_backtracking_is_capped_just_above_its_pin(name):
    major, minor = PINS[name].split(".")[:2]
    assert f"{major}.{int(minor) + 1}" not in DECLARED[name].specifier


def test_cap_names_every_extra_that_another_package_asks_for():
    """pip 23 resolves `name[extra]` apart from `name`, so a cap on the one does not spare it the other's releases."""
    capped = {name: each.extras for name, each in DECLARED.items() if is_capped(each)}
    asked = [Requirement(line) for package in distributions() for line in package.requires or ()]
    always = [each for each in asked if each.marker is None or each.marker.evaluate({"extra": ""})]
    assert [str(each) for each in always if each.extras - capped.get(canonicalize_name(each.name), each.extras)] == []
