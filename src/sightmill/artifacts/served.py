"""Answers without their labels: those given in service, and those for a version's test images."""

from dataclasses import dataclass
from typing import NamedTuple

from sightmill.artifacts.labels import Label
from sightmill.artifacts.stored import Stored


class Said(NamedTuple):
    label: Label
    confidence: float
    # Both are None from a model of an earlier release.
    familiarity: float | None
    familiar: bool | None


class Served(NamedTuple):
    time: float
    version: int
    said: Said


@dataclass(frozen=True)
class Baseline(Stored):
    """What a version says about its test images, which is what it should say in service."""

    answers: list[Said]
