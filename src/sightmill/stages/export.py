"""Export the best checkpoint, calibrated, with all that is needed to answer with it."""

import shutil
from dataclasses import asdict

from safetensors.numpy import load_file

from sightmill.artifacts import CHECKPOINT, VALIDATION, Analysis, Card, Summary, Training
from sightmill.artifacts.reference import Sample
from sightmill.core import progress, storage
from sightmill.core.params.schema import ExportParams, Params
from sightmill.evaluation import calibration, familiarity, task
from sightmill.inference import normalise
from sightmill.training.export import export
from sightmill.workspace import fingerprints
from sightmill.workspace.layout import Workspace


def run(workspace: Workspace, params: Params) -> None:
    training, analysis = Training.read(workspace.training), Analysis.read(workspace.transform)
    data, folder = Summary.read(workspace.records), workspace.export
    data.require_recall_class(params.export.recall_class)
    checkpoint, validation = workspace.training / CHECKPOINT, load_file(workspace.training / VALIDATION)
    kind = task.of(data.task)
    fitted = kind.calibrate(validation["logits"], validation["labels"], analysis.classes)
    weights = [storage.file_digest(path) for path in sorted(workspace.training.glob(f"{CHECKPOINT}.*"))]
    reference = Sample.read(workspace.training, "train")
    digests = (row.tobytes().decode() for row in validation["digests"])
    confidences = dict(zip(digests, fitted.sureness, strict=True))
    rule = familiarity.fit(reference, Sample.read(workspace.training, "val"), confidences)
    card = Card(
        fingerprint=fingerprints.of_version(training.fingerprint, params),
        identity=storage.digest(
            fingerprints.of_stage("export", params.model.name),
            weights,
            asdict(analysis),
            data.image,
            reference.digests,
            asdict(rule),
        ),
        network=params.model.name,
        metric=training.history.metric,
        classes=analysis.classes,
        image=data.image,
        pixels=analysis.pixels,
        temperature=fitted.temperature,
        thresholds=fitted.thresholds | _for_recall(params.export, analysis.classes, kind, fitted),
        seen=data.seen,
        backbone=training.backbone,
        familiar_from=rule.least,
        task=data.task,
        scaling=fitted.scaling,
        inherited=training.origin.inherited,
    )
    shutil.rmtree(folder, ignore_errors=True)
    export(params.model, card, reference, rule.sure, workspace.transform, checkpoint, folder)
    shutil.copyfile(normalise.__file__, folder / "normalise.py")
    card.write(folder)
    training.write(folder)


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
