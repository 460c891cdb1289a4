"""Ask the champion about an image. It is loaded only when first needed, since that takes seconds."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from sightmill.artifacts import classes_in
from sightmill.core import InputError
from sightmill.exporting import loading
from sightmill.inference.classifier import Classifier, label_in
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import models

_SUGGESTIONS = 5


@dataclass(frozen=True)
class Suggestions:
    # Classes and their probabilities, the likeliest first.
    top: list[tuple[str, float | None]] = field(default_factory=list)
    remark: str = ""
    # The classes that it answers.
    given: Sequence[str] = ()


class Suggester:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._loaded: tuple[int, Classifier] | None = None

    def suggest(self, image: bytes) -> Suggestions:
        with self._lock:
            try:
                model = self._champion()
            except InputError as error:
                return Suggestions(remark=f"There are no suggestions. {error}")
            [scores] = model.answers([image])
        if isinstance(scores, str):
            return Suggestions(remark=f"The model cannot read it: {scores}.")
        answer = model.describe(scores, top=_SUGGESTIONS)
        remark = "It is unlike the training images." if answer["familiar"] is False else ""
        return Suggestions(
            [(row["label"], row["confidence"]) for row in answer["top"]], remark, classes_in(label_in(answer))
        )

    def _champion(self) -> Classifier:
        """A run may bring a first one, or a new one, while the page is open."""
        champion = models.locate(self._workspace, "champion")
        if not self._loaded or self._loaded[0] != champion.version:
            self._loaded = champion.version, loading.load(champion.folder, champion.version)
        return self._loaded[1]
