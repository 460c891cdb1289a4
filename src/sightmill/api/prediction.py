"""`sightmill predict`, and its page that explains the answers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Any

from sightmill.api import outputs
from sightmill.artifacts import Card, Skipped, classes_in
from sightmill.core import InputError, progress, terminal
from sightmill.data.files import trees
from sightmill.data.files.trees import printable
from sightmill.exporting import loading
from sightmill.inference.classifier import Scores, is_familiar, rule_of
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import explanation, models
from sightmill.workspace.versions.models import Located

Row = dict[str, Any]
_RUNNERS_UP = 2
_MOST_EXPLAINED = 200


@dataclass(frozen=True)
class Asked:
    model: str = "champion"
    top: int | None = None
    # Less sure answers are marked for review, besides those that the model marks itself.
    min_confidence: float | None = None


class Predictor:
    def __init__(self, workspace: Workspace | None, asked: Asked) -> None:
        self.model, self._asked = models.locate(workspace, asked.model), asked
        self._classifier = loading.load(self.model.folder, self.model.version)

    def rows(self, files: Iterable[Path], count: int, shows_progress: bool) -> Iterator[tuple[Path, Scores | str, Row]]:
        """For a file that cannot be read, the reason stands for its scores, and is its row's `error`."""
        ahead, behind = tee(files)
        answers = self._classifier.answers(ahead)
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


def predict(paths: Sequence[Path], workspace: Workspace | None, asked: Asked, page: Path | None) -> Iterator[Row]:
    """A row for each file that can be read, of which there is at least one. The page is written after the last."""
    count = sum(1 for _ in trees.files_in(paths))
    if page:
        _require_explainable(page, paths, count, workspace)
    model = (predictor := Predictor(workspace, asked)).model
    if page and not explanation.can_explain(model.folder):
        raise InputError(
            f"Version {model.version} is from an earlier release, and cannot explain its answers. "
            "Train a new version with `sightmill run`."
        )
    explained, skipped, is_empty = {}, [], True
    for file, answer, row in predictor.rows(trees.files_in(paths), count, shows_progress=False):
        if isinstance(answer, str):
            progress.heading(f"Skipped {row['path']}: {answer}")
            skipped += [Skipped(row["path"], answer)] if page else []
            continue
        if page:
            explained[file] = answer
        is_empty = False
        yield row
    if is_empty:
        raise InputError("None of the files is an image that can be read. Give image files, or a folder of them.")
    if page and workspace:
        explain(page, workspace, model, explained, skipped)
        progress.heading(f"Wrote {page}")


def cells(row: Row) -> Row:
    """An answer as a row of a table."""
    own = {name: value for name, value in row.items() if name not in ("probabilities", "top", "familiar")}
    # With one label, the first of them is the answer, which has its columns already.
    others = list(enumerate(row.get("top", ()), start=1))["labels" not in row :]
    flat = own | {f"{name}_{place}": value for place, other in others for name, value in other.items()}
    flat["familiar"] = row.get("familiar")
    return {name: round(value, 6) if isinstance(value, float) else value for name, value in flat.items()}


def _require_explainable(page: Path, paths: Sequence[Path], count: int, workspace: Workspace | None) -> None:
    outputs.require_page(page, "--explain", paths)
    if not workspace:
        raise InputError("--explain shows training images, which an exported folder lacks. Use its workspace, with -w.")
    if count > _MOST_EXPLAINED:
        raise InputError(
            f"--explain takes {_MOST_EXPLAINED} images at most, and there are {count:,} files. Give fewer."
        )


def explain(
    page: Path, workspace: Workspace, model: Located, answers: Mapping[Path, Scores], skipped: Sequence[Skipped] = ()
) -> None:
    # Imported late, so that a daily job with nothing to do ends sooner.
    from sightmill.reports import render
    from sightmill.reports.explaining import Illustrator

    card, explanations = Card.read(model.folder), explanation.explain(model.folder, list(answers))
    illustrate = Illustrator(card, workspace.index, workspace.images, len(answers))
    rule = rule_of(vars(card))
    cases = [
        (
            printable(str(file)),
            answer := rule.answer(scores.probabilities),
            [row for row in rule.ranked(scores.probabilities) if row[0] not in classes_in(answer[0])][:_RUNNERS_UP],
            is_familiar(scores.familiarity, card.familiar_from),
            scores.anomaly_score,
            illustrate(file, why),
        )
        for (file, scores), why in progress.track(
            zip(answers.items(), explanations, strict=True), "Making pictures", len(answers)
        )
    ]
    render.write(page, "explain.html", model=model, cases=cases, skipped=skipped, is_good_only=bool(card.alarm))
