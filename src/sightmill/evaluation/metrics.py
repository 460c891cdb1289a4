"""Test metrics, from a model's answers."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support, recall_score

from sightmill.artifacts import Answer, ClassResult
from sightmill.evaluation.confidence import calibration_error


def summarise(answers: Sequence[Answer]) -> dict[str, float]:
    labels, predicted = [answer.label for answer in answers], [answer.predicted for answer in answers]
    return {
        "accuracy": float(accuracy_score(labels, predicted)),
        "balanced_accuracy": float(recall_score(labels, predicted, labels=np.unique(labels), average="macro")),
        "macro_f1": float(f1_score(labels, predicted, average="macro", zero_division=0)),
        "calibration_error": calibration_error(answers),
        "examples": len(labels),
    }


def by_class(answers: Sequence[Answer]) -> list[ClassResult]:
    """Worst first."""
    labels, predicted = [answer.label for answer in answers], [answer.predicted for answer in answers]
    names = sorted(set(labels))
    columns = precision_recall_fscore_support(labels, predicted, labels=names, zero_division=0)
    results = [
        ClassResult(name, int(images), float(precision), float(recall), float(f1))
        for name, precision, recall, f1, images in zip(names, *columns, strict=True)
    ]
    return sorted(results, key=lambda result: result.f1)
