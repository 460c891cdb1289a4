"""Ask the champion about an image. It is loaded only when first needed, since that takes seconds."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sightmill.artifacts import Task, classes_in, renamed
from sightmill.core import InputError
from sightmill.evaluation import task
from sightmill.exporting import loading
from sightmill.inference.classifier import Classifier, label_in
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import models

_SUGGESTIONS = 5


@dataclass(frozen=True)
class Suggestions:
    # Classes and their probabilities, the likeliest first.
    top: Sequence[tuple[str, float | None]] = field(default_factory=list)
    remark: str = ""
    # The classes that it answers.
    given: Sequence[str] = ()


def merged(top: list[tuple[str, float]], renames: Mapping[str, str], kind: Task) -> list[tuple[str, float]]:
    """A model's ranking under today's names. Its answer stays first."""
    if renames.keys().isdisjoint(name for name, _ in top):
        return top
    classes: dict[str, list[float]] = {}
    for name, probability in top:
        classes.setdefault(renames.get(name, name), []).append(probability)
    first, *rest = ((name, task.of(kind).either(each)) for name, each in classes.items())
    return [first, *sorted(rest, key=lambda pair: -pair[1])]


class Suggester:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._loaded: tuple[int, Classifier] | None = None

    def suggest(self, image: bytes, renames: Mapping[str, str]) -> Suggestions:
        with self._lock:
            try:
                model = self._champion()
            except InputError as error:
                return Suggestions(remark=f"There are no suggestions. {error}")
            [scores] = model.answers([image])
        if isinstance(scores, str):
            return Suggestions(remark=f"The model cannot read it: {scores}.")
        answer = model.describe(scores, top=len(scores.probabilities))
        remark = "It is unlike the training images." if answer["familiar"] is False else ""
        top = [(row["label"], row["confidence"]) for row in answer["top"]]
        top = merged(top, renames, Task.of([label := label_in(answer)]))
        return Suggestions(top[:_SUGGESTIONS], remark, classes_in(renamed(label, renames)))

    def _champion(self) -> Classifier:
        """A run may bring a first one, or a new one, while the page is open."""
        champion = models.locate(self._workspace, "champion")
        if not self._loaded or self._loaded[0] != champion.version:
            self._loaded = champion.version, loading.load(champion.folder, champion.version)
        return self._loaded[1]
