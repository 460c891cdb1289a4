"""Log an export as an MLflow model, and register it as a version."""

import filecmp
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import distributions
from importlib.metadata import version as installed
from pathlib import Path

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import Array, Map

from sightmill.artifacts import Card, Task
from sightmill.core import InputError, storage
from sightmill.inference import classifier, cores
from sightmill.registry import location
from sightmill.registry.store import Store

REQUIREMENTS = ("mlflow", "numpy", "pandas", "pi-heif", "pillow", "pydicom", "tensorflow")
# The logged model's tag for the weights that it holds. `prune` removes it with them.
IDENTITY = "identity"
_WEIGHTS = "artifacts/artifacts/export/*/variables/*.data-*"
_WORTH_SHARING = 1 << 20
_TASKS_OWN = {
    Task.SEVERAL_LABELS: [ColSpec(Array(DataType.string), "labels")],
    Task.GOOD_ONLY: [ColSpec("double", "anomaly_score")],
}


def _signature(card: Card) -> ModelSignature:
    outputs = [
        ColSpec("string", "label"),
        *_TASKS_OWN.get(card.task, ()),
        ColSpec("double", "confidence"),
        ColSpec(Map(DataType.double), "probabilities"),
        ColSpec("boolean", "familiar"),
        *([] if card.review_below is None else [ColSpec("boolean", "review")]),
    ]
    inputs = [ColSpec("string", "image"), ColSpec("string", "name", required=False)]
    return ModelSignature(inputs=Schema([*inputs]), outputs=Schema([*outputs]))


def find_or_log(store: Store, run_id: str, export: Path, card: Card) -> str:
    """The id of the run's model."""
    search = f"tags.{IDENTITY} = '{card.identity}'"
    for model in store.client.search_logged_models([store.experiment_id()], search):
        if model.source_run_id == run_id and str(model.status) == "READY":
            return model.model_id
    with store.as_default(), mlflow.start_run(run_id):
        model_id = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"export": str(export), "classifier": classifier.__file__, "cores": cores.__file__},
            signature=_signature(card),
            pip_requirements=[f"{name}=={installed(name)}" for name in REQUIREMENTS if any(distributions(name=name))],
            tags={IDENTITY: card.identity},
        ).model_id
    _share_weights(location.artifacts(store.folder) / "models", model_id)
    return model_id


def _share_weights(models: Path, model_id: str) -> None:
    """Turn files of weights that another model has too into hard links. Each model's folder stays whole."""
    for own in models.glob(f"{model_id}/{_WEIGHTS}"):
        if (status := own.stat()).st_size < _WORTH_SHARING:
            continue
        others = {file.stat().st_ino: file for file in models.glob(f"*/{_WEIGHTS}") if not file.samefile(own)}
        if twin := next((file for file in others.values() if filecmp.cmp(file, own, shallow=False)), None):
            # Some file systems have no hard links, and keep the copy.
            with suppress(OSError), storage.replacing(own) as partial:
                partial.hardlink_to(twin)
                partial.chmod(status.st_mode & 0o444)


def find(store: Store, fingerprint: str) -> ModelVersion | None:
    """A pruned version cannot be put in service, so the same training may be registered again."""
    usable = (version for version in store.model_versions().values() if "pruned" not in version.tags)
    return next((version for version in usable if version.tags.get("fingerprint") == fingerprint), None)


def register(
    store: Store, run_id: str, model_id: str, card: Card, scores: Mapping[str, str], taken: int
) -> ModelVersion:
    """Its number is above `taken`, the highest that another store is known to have given."""
    if store.model() is None:
        store.client.create_registered_model(store.name)
    tags = {"fingerprint": card.fingerprint, "network": card.network, **scores}
    number = max(store.model_versions(), default=0)
    # A registry of its own cannot look up a model's id.
    is_apart = location.registry_uri() not in (None, store.uri)
    source = store.client.get_logged_model(model_id).artifact_location if is_apart else f"models:/{model_id}"
    if source.startswith("mlflow-artifacts:") and str(location.registry_uri()).startswith("http"):
        raise InputError(
            "The server in MLFLOW_REGISTRY_URI would refuse a model whose files another MLflow server keeps. Unset it, "
            "or have the tracking server give out a bucket's addresses, with --no-serve-artifacts."
        )
    # MLflow chooses the numbers, and never gives a deleted version's again. A server takes no version without a run.
    while number < taken:
        number = int(
            store.client.create_model_version(
                store.name, source if is_apart else f"runs:/{run_id}/none", run_id
            ).version
        )
        store.client.delete_model_version(store.name, str(number))
    with store.as_default():
        return store.client.create_model_version(
            store.name, source, run_id, tags, model_id=None if is_apart else model_id
        )
