"""`sightmill export`: write a version to a folder that works without Sightmill or the workspace."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

from sightmill.api import outputs
from sightmill.artifacts import SAVED_MODEL, ByClass, Card, Example, Exported, Index, ModelFormat, classes_by_image
from sightmill.core import InputError, progress, storage
from sightmill.evaluation import metrics, task
from sightmill.exporting import agreement, example, folder, loading, trial
from sightmill.inference.classifier import Classifier, Scores
from sightmill.registry import runs
from sightmill.reports import model_card
from sightmill.reports.model_card import Quantised
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions import scoring
from sightmill.workspace.versions.models import trained_store

_IMAGES_CHECKED, _IMAGES_SCORED = 200, 2000


@dataclass(frozen=True)
class Result:
    exported: Exported
    # Of the whole folder, and of the model alone.
    bytes: int
    model_bytes: int
    speed: trial.Speed
    agreement: agreement.Agreement
    # What the images that it was checked on are.
    checked_on: str
    # With int8, if any of the version's test images is still in the workspace.
    scores: Quantised | None


class _Answers:
    """What the original and the export make of the workspace's images. The original's are mostly in the cache."""

    def __init__(self, workspace: Workspace, source: Path, exported: Path, files: Mapping[str, Path]) -> None:
        self._source, self._caches, self._files = source, workspace.caches, files
        self.model, self._found = Classifier(exported), dict[str, Scores | str]()

    def of(self, digests: list[str], label: str) -> dict[str, tuple[Scores, Scores]]:
        """Without the images that cannot be read."""
        new = [digest for digest in digests if digest not in self._found]
        answers = progress.track(self.model.answers(self._files[digest] for digest in new), label, len(new))
        self._found |= {digest: answer for answer, digest in zip(answers, new, strict=True)}
        found = {digest: answer for digest in digests if isinstance(answer := self._found[digest], Scores)}
        files = {digest: self._files[digest] for digest in found}
        expected = scoring.by_digest(self._source, Card.read(self._source), files, self._caches)
        return {digest: (expected[digest], found[digest]) for digest in found}


def export(workspace: Workspace, which: str, target: Path, model_format: ModelFormat, int8: bool) -> Result:
    if int8 and model_format == "savedmodel":
        raise InputError("A SavedModel cannot be quantised. Leave out --int8, or use --format onnx or tflite.")
    outputs.require_outside(target, workspace)
    store = trained_store(workspace)
    version = store.find(which)
    exported = Exported(store.name, int(version.version), model_format, int8, [])
    card = Card.read(source := store.export_of(exported.version))
    with folder.replacing(target) as new:
        original, files = loading.load(source, exported.version), _files(workspace)
        checked, checked_on = _to_check(workspace, files, card, original)
        progress.heading(f"Converting version {exported.version} ({card.network})")

        def attempt(only_stored: bool) -> tuple[int, _Answers, agreement.Agreement]:
            shutil.rmtree(new)
            new.mkdir()
            _convert(source, new, model_format, int8, only_stored)
            model_bytes = _size(new)
            folder.furnish(new, source, model_format)
            answers = _Answers(workspace, source, new, files)
            expected, found = zip(*answers.of(checked, "Checking").values(), strict=True)
            return model_bytes, answers, agreement.require(original.rule, expected, found, int8)

        try:
            model_bytes, answers, agreed = attempt(only_stored=False)
        except agreement.Disagreement:
            if not (int8 and model_format == "onnx"):
                raise
            progress.heading("Computing in 8 bits changes too many answers, so the weights are only stored in 8 bits")
            model_bytes, answers, agreed = attempt(only_stored=True)
        scores = _scores(runs.tested(store, version.run_id) or card.tested, files, card, answers) if int8 else None
        example.write_image(new, original)
        given, speed = trial.run(new, model_format)
        example.write_answer(new, {output.name: output.values for output in given})
        data = run.data.params.get("data.path") if (run := store.run(version.run_id)) else None
        created = datetime.fromtimestamp(version.creation_timestamp / 1000)
        measured = model_card.Measured(model_bytes, speed, agreed, scores, given)
        model_card.write(new, exported, created, version.tags, data and Path(data).name, measured)
        size = _size(new)
        (exported := folder.listed(exported, new)).write(new)
    return Result(exported, size, model_bytes, speed, agreed, checked_on, scores)


def _size(export: Path) -> int:
    return sum((export / name).stat().st_size for name in folder.contents(export))


def _files(workspace: Workspace) -> dict[str, Path]:
    """By content hash."""
    paths = Index.read(workspace.index).paths if workspace.index.is_file() else {}
    return {digest: workspace.images / path for digest, path in paths.items()}


def _to_check(workspace: Workspace, files: Mapping[str, Path], card: Card, model: Classifier) -> tuple[list[str], str]:
    """A model is too sure of its own images to show a difference on them, so they are the last resort."""
    unseen = files.keys() - card.exposed_to
    readable = (digest for digest in sorted(unseen or files) if isinstance(model.normalise(files[digest]), bytes))
    if not (digests := list(islice(readable, _IMAGES_CHECKED))):
        raise InputError(
            f"An export is checked on the images in {workspace.images}, which are gone. Use `dvc checkout`."
        )
    return digests, "images that it did not learn from" if unseen else "its training images"


def _scores(tested: ByClass, files: Mapping[str, Path], card: Card, answers: _Answers) -> Quantised | None:
    """On the version's own test images, with the labels that it was scored by. Their hashes' order is a random one."""
    labels = {digest: card.task.fitted(names) for digest, names in classes_by_image(tested).items()}
    tests = {
        digest: Example(str(files[digest]), digest, label, "test").good_or_not(card.good_label)
        for digest, label in labels.items()
        if digest in files and label is not None
    }
    if not (pairs := answers.of(sorted(tests)[:_IMAGES_SCORED], "Scoring")):
        return None
    wanted, scores = task.of(card.task).metrics, []
    names: Sequence[str] = ("false_alarms", "recall") if card.alarm else wanted
    for side in zip(*pairs.values(), strict=True):
        said = [scoring.answer_of(tests[digest], each, card) for digest, each in zip(pairs, side, strict=True)]
        scores.append({name: score for name, score in metrics.summarise(said, wanted).items() if name in names})
    return Quantised(len(pairs), len(labels), *scores)


def _convert(export: Path, target: Path, model_format: ModelFormat, int8: bool, only_stored: bool) -> None:
    # Imported late: each takes seconds.
    from sightmill.training import pixel_graph

    if model_format == "savedmodel":
        shutil.copytree(export / SAVED_MODEL, target / SAVED_MODEL, copy_function=shutil.copyfile)
    elif model_format == "tflite":
        from sightmill.exporting import lite_model

        content = pixel_graph.to_tflite(pixel_graph.freeze(export, 1))
        storage.write_bytes(target / "model.tflite", lite_model.quantised(content) if int8 else content)
    else:
        from sightmill.exporting import onnx_model

        graph = pixel_graph.freeze(export, None)
        onnx_model.convert(graph, pixel_graph.outputs(graph), target / "model.onnx", int8, only_stored)
