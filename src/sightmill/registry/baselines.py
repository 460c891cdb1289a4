"""Keep a version's answers for its test images with its MLflow run, for `monitor` to compare with."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from sightmill.artifacts import Answer, Baseline, Card, Said
from sightmill.inference.classifier import is_familiar
from sightmill.registry import runs
from sightmill.registry.store import Store

_FILE = "baseline.json"


def log(store: Store, run_id: str, answers: Sequence[Answer], card: Card) -> None:
    said = [
        Said(
            answer.predicted, answer.confidence, answer.familiarity, is_familiar(answer.familiarity, card.familiar_from)
        )
        for answer in answers
        if answer.predicted != ""
    ]
    with tempfile.TemporaryDirectory() as folder:
        Baseline(said).write(path := Path(folder, _FILE))
        store.client.log_artifact(run_id, str(path))


def find(store: Store, run_id: str) -> Baseline | None:
    return runs.artifact(store, run_id, _FILE, Baseline.recall)
