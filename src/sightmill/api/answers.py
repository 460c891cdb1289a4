"""What `Model.predict` returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Prediction:
    """The answer for one image."""

    # With several labels an image, the likeliest of `labels`, or "" if there is none.
    label: str
    # The probability of `label`, or that `labels` is right as a whole.
    confidence: float
    # By class.
    probabilities: dict[str, float]
    # False if it is unlike the training images. None from a model of an earlier release.
    familiar: bool | None = None
    # In alphabetical order. None from a model that gives one label an image.
    labels: list[str] | None = None
    # Whether a person should check it. None from a model that was exported without export.max_error.
    review: bool | None = None
    # From a model of good images alone. Above 1, the label is "anomaly".
    anomaly_score: float | None = None
    # None for an image that was not given as a path.
    path: str | None = field(default=None, compare=False)
    # Why the image cannot be read. The label is then "", and the confidence NaN.
    error: str | None = None


class Predictions(list[Prediction]):
    """A list of answers, in the order of the images."""

    def __init__(self, answers: Iterable[Prediction] = (), classes: Sequence[str] = (), index: Any = None) -> None:
        super().__init__(answers)
        self._classes, self._index = classes, index

    def __getitem__(self, which: Any) -> Any:
        if not isinstance(which, slice):
            return super().__getitem__(which)
        return Predictions(
            super().__getitem__(which), self._classes, None if self._index is None else self._index[which]
        )

    def to_frame(self) -> "DataFrame":
        """A row an image, with each class's probability under its name. It has the index of a DataFrame that was given.

        A class that is called as another column is, such as `error`, is under `probability_error`.
        """
        import pandas

        own = [each.name for each in fields(Prediction) if each.name != "probabilities"]
        usual = ("path", "label", "confidence", "familiar")
        used = [name for name in own if any(getattr(answer, name) is not None for answer in self)]
        columns = {
            name: [None if a.error and name not in ("path", "error") else getattr(a, name) for a in self]
            for name in dict.fromkeys([*usual, *(name for name in used if name != "error"), "error"])
        }
        for name in self._classes:
            title = f"probability_{name}" if name in own else name
            columns[title] = [answer.probabilities.get(name, float("nan")) for answer in self]
        return pandas.DataFrame(
            columns, self._index if self._index is not None and len(self._index) == len(self) else None
        )
