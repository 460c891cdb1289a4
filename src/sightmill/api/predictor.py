"""A version, answering for files as a command was asked to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Any

from sightmill.core import progress, terminal
from sightmill.core.params import file as params_file
from sightmill.data.files.trees import printable
from sightmill.exporting import answering, loading
from sightmill.inference.classifier import Scores
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import models

Row = dict[str, Any]


@dataclass(frozen=True)
class Asked:
    model: str = "champion"
    top: int | None = None
    # Less sure answers are marked for review, besides those that the model marks itself.
    min_confidence: float | None = None
    # The address of a Dask scheduler, in place of runtime.cluster.
    cluster: str | None = None


class Predictor:
    def __init__(self, workspace: Workspace | None, asked: Asked) -> None:
        self.model, self._asked = models.locate(workspace, asked.model), asked
        self._cluster = _cluster(workspace, asked)
        self._classifier = loading.load(self.model.folder, self.model.version)

    def rows(self, files: Iterable[Path], count: int, shows_progress: bool) -> Iterator[tuple[Path, Scores | str, Row]]:
        """For a file that cannot be read, the reason stands for its scores, and is its row's `error`."""
        ahead, behind = tee(files)
        answers = answering.answers(self.model.folder, ahead, self._cluster, self._classifier)
        # On a terminal the rows themselves show the progress.
        if shows_progress or not terminal.stdout().isatty():
            answers = progress.track(answers, "Classifying", count)
        for answer, file in zip(answers, behind, strict=True):
            yield file, answer, self._row(printable(str(file)), answer)

    def columns(self) -> list[str]:
        """Those that `cells` gives for this model's answers."""
        [answer] = self._classifier.answers([loading.blank_image()])
        return list(cells(self._row("", answer)))

    def _row(self, path: str, answer: Scores | str) -> Row:
        if isinstance(answer, str):
            return {"path": path, "error": answer}
        row = {"path": path, **self._classifier.describe(answer, self._asked.top)}
        if (least := self._asked.min_confidence) is not None:
            row["review"] = row.get("review", False) or row["confidence"] < least
        return row


def _cluster(workspace: Workspace | None, asked: Asked) -> str | None:
    """Only this param is read, so that a mistake elsewhere in params.yaml does not stop predictions."""
    if asked.cluster is not None:
        return params_file.check(params_file.parse_overrides([f"runtime.cluster={asked.cluster}"])).runtime.cluster
    return params_file.load_part(workspace.params, "runtime.cluster").runtime.cluster if workspace else None


def cells(row: Row) -> Row:
    """An answer as a row of a table."""
    own = {name: value for name, value in row.items() if name not in ("probabilities", "top", "familiar")}
    # With one label, the first of them is the answer, which has its columns already.
    others = list(enumerate(row.get("top", ()), start=1))["labels" not in row :]
    flat = own | {f"{name}_{place}": value for place, other in others for name, value in other.items()}
    flat["familiar"] = row.get("familiar")
    return {name: round(value, 6) if isinstance(value, float) else value for name, value in flat.items()}
