"""Train an image classifier from a folder of labelled images, and predict with it.

    verdict = sightmill.run("photos", workspace="ws")
    [answer] = sightmill.load("ws").predict(["new.jpg"])

The names in `__all__` are public. Every module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sightmill.core import Failure, InputError

if TYPE_CHECKING:
    from sightmill.api import Findings, Verdict, check, load, run
    from sightmill.api.model import Model, Prediction

__all__ = ["Failure", "Findings", "InputError", "Model", "Prediction", "Verdict", "check", "load", "run"]


def __getattr__(name: str) -> Any:
    """On first use, since every command imports this package too."""
    if name not in __all__:
        raise AttributeError(f"module 'sightmill' has no attribute {name!r}")
    return getattr(import_module("sightmill.api.model" if name in ("Model", "Prediction") else "sightmill.api"), name)


def __dir__() -> list[str]:
    return __all__
