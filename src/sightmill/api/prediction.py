"""`sightmill predict`, and its page that explains the answers."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sightmill.api import outputs
from sightmill.api.predictor import Asked, Predictor, Row
from sightmill.artifacts import Card, Skipped, classes_in
from sightmill.core import InputError, addresses, progress
from sightmill.data.files import downloads, trees
from sightmill.data.files.trees import printable
from sightmill.inference.classifier import Scores, is_familiar, rule_of
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import explanation
from sightmill.workspace.versions.models import Located

_RUNNERS_UP = 2
_MOST_EXPLAINED = 200


def predict(given: Sequence[str], workspace: Workspace | None, asked: Asked, page: Path | None) -> Iterator[Row]:
    """A row for each file that can be read, of which there is at least one. The page is written after the last."""
    with addresses.scratch() as folder:
        yield from _predict([addresses.locate(path, folder) for path in given], workspace, asked, page)


def _predict(paths: Sequence[Path], workspace: Workspace | None, asked: Asked, page: Path | None) -> Iterator[Row]:
    count, files = len(found := trees.files_in(paths)), downloads.Passing(found)
    if page:
        _require_explainable(page, paths, count, workspace)
    model = (predictor := Predictor(workspace, asked)).model
    if page and not explanation.can_explain(model.folder):
        raise InputError(
            f"Version {model.version} is from an earlier release, and cannot explain its answers. "
            "Train a new version with `sightmill run`."
        )
    explained, skipped, is_empty = {}, [], True
    for file, answer, row in predictor.rows(files, count, shows_progress=False):
        if not page:
            files.let_go(file)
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
