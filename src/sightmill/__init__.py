"""Train an image classifier from a folder of labelled images, and predict with it.

    verdict = sightmill.run("photos", workspace="ws")
    [answer] = sightmill.load("ws").predict(["new.jpg"])

The names in `__all__` are public. Every module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sightmill.core import Failure, InputError

if TYPE_CHECKING:
    from sightmill.api.public import (
        Evaluation,
        Exported,
        Findings,
        Model,
        Prediction,
        Predictions,
        Verdict,
        check,
        evaluate,
        export,
        load,
        run,
    )

__all__ = [
    "Evaluation",
    "Exported",
    "Failure",
    "Findings",
    "InputError",
    "Model",
    "Prediction",
    "Predictions",
    "Verdict",
    "check",
    "evaluate",
    "export",
    "load",
    "run",
]


def __getattr__(name: str) -> Any:
    """On first use, since every command imports this package too."""
    if name not in __all__:
        raise AttributeError(f"module 'sightmill' has no attribute {name!r}")
    return getattr(import_module("sightmill.api.public"), name)


def __dir__() -> list[str]:
    return __all__
