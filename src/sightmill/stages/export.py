"""Export the best checkpoint, calibrated, with all that is needed to answer with it."""

import shutil
from dataclasses import asdict, replace

import numpy as np
from safetensors.numpy import load_file

from sightmill.artifacts import (
    CHECKPOINT,
    VALIDATION,
    Analysis,
    Answer,
    Card,
    Summary,
    Training,
    classes_by_image,
    classes_in,
)
from sightmill.artifacts.reference import Reference, Sample
from sightmill.core import progress, storage
from sightmill.core.params.schema import ExportParams, Params
from sightmill.evaluation import calibration, familiarity, selective, task
from sightmill.inference import normalise
from sightmill.inference.classifier import rule_of
from sightmill.training.export import export
from sightmill.workspace import fingerprints
from sightmill.workspace.layout import Workspace


def run(workspace: Workspace, params: Params) -> None:
    training, analysis = Training.read(workspace.training), Analysis.read(workspace.transform)
    data, folder = Summary.read(workspace.records), workspace.export
    data.require_fitting(params.export)
    checkpoint, validation = workspace.training / CHECKPOINT, load_file(workspace.training / VALIDATION)
    kind = task.of(data.task)
    fitted = kind.calibrate(validation, analysis.classes, params.export)
    weights = [storage.file_digest(path) for path in sorted(workspace.training.glob(f"{CHECKPOINT}.*"))]
    digests = [row.tobytes().decode() for row in validation["digests"]]
    reference = _reference(Sample.read(workspace.training), data, digests, validation)
    card = Card(
        fingerprint=fingerprints.of_version(training.fingerprint, params),
        identity=storage.digest(
            fingerprints.of_stage("export", params.model.name),
            weights,
            asdict(analysis),
            data.image,
            [reference.digests, reference.least, reference.dullest, reference.fit, fitted.temperature, fitted.scaling],
            fitted.alarm and asdict(fitted.alarm),
        ),
        network=params.model.name,
        metric=training.history.metric,
        classes=kind.answers(analysis.classes),
        image=data.image,
        pixels=analysis.pixels,
        temperature=fitted.temperature,
        thresholds=fitted.thresholds | _for_recall(params.export, analysis.classes, kind, fitted),
        seen=data.seen,
        backbone=training.backbone,
        familiar_from=reference.least,
        dullest=reference.dullest,
        task=data.task,
        scaling=fitted.scaling,
        inherited=training.origin.inherited,
        alarm=fitted.alarm,
    )
    for line in kind.describe_fitting(card):
        progress.note(line)
    if params.export.max_error:
        card = _with_promise(card, params.export.max_error, fitted, digests, data)
    shutil.rmtree(folder, ignore_errors=True)
    export(params.model, card, reference, workspace.transform, checkpoint, folder)
    shutil.copyfile(normalise.__file__, folder / "normalise.py")
    card.write(folder)
    training.write(folder)


def _reference(sample: Sample, data: Summary, digests: list[str], validation: dict[str, np.ndarray]) -> Reference:
    folds = validation.get("folds", np.zeros(len(digests), int))
    unseen = dict(zip(digests, map(familiarity.Unseen, validation["logits"], folds), strict=True))
    kept = ~np.isin(sample.digests, data.validation)
    # The user's own splits may have every training image in validation too.
    return familiarity.fit(sample, kept if kept.any() else ~kept, classes_by_image(data.seen), unseen)


def _with_promise(card: Card, max_error: float, fitted: task.Calibrated, digests: list[str], data: Summary) -> Card:
    rule, labels, units = rule_of(vars(card)), classes_by_image(data.seen), data.units
    answers = [
        Answer("", digest, labels[digest], classes_in(label), confidence, unit=units.get(digest, ""))
        for digest, (label, confidence) in zip(digests, map(rule.answer, fitted.probabilities), strict=True)
    ]
    least = selective.threshold(answers, max_error)
    progress.note(promise := selective.describe(answers, max_error, least))
    return replace(card, max_error=max_error, review_below=least, promise=promise)


def _for_recall(
    wanted: ExportParams, classes: list[str], kind: task.OneLabel, fitted: task.Calibrated
) -> dict[str, float]:
    if (name := wanted.recall_class) is None:
        return {}
    own = fitted.probabilities[fitted.truth[:, classes.index(name)], classes.index(name)]
    # Never above a threshold that it has anyway, which would only lose images of it.
    least, images = min(calibration.threshold(own, wanted.target_recall), fitted.thresholds.get(name, 1)), len(own)
    progress.note(f"{kind.describe_thresholds({name: least})[0]} It is fitted on {images:,} validation images of it")
    # The most that a threshold fitted on this many images can promise.
    if (assured := images / (images + 1)) < wanted.target_recall:
        progress.note(
            f"Warning: so few images assure a recall of only {assured:.0%}, not {wanted.target_recall:.0%}. "
            f"Add images of {name}."
        )
    return {name: least}
