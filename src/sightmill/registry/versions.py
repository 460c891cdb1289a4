"""Log an export as an MLflow model, and register it as a version."""

import base64
import io
from collections.abc import Mapping
from importlib.metadata import version as installed
from pathlib import Path

import mlflow
import pandas as pd
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import Map
from PIL import Image

from sightmill.artifacts import Card
from sightmill.inference import classifier
from sightmill.registry.store import Store

REQUIREMENTS = ("mlflow", "numpy", "pandas", "pi-heif", "pillow", "tensorflow")
# The logged model's tag for the weights that it holds. `prune` removes it with them.
IDENTITY = "identity"
_SIGNATURE = ModelSignature(
    inputs=Schema([ColSpec("string", "image"), ColSpec("string", "name", required=False)]),
    outputs=Schema(
        [ColSpec("string", "label"), ColSpec("double", "confidence"), ColSpec(Map(DataType.double), "probabilities")]
    ),
)


def find_or_log(store: Store, run_id: str, export: Path, card: Card) -> str:
    """The id of the run's model."""
    search = f"tags.{IDENTITY} = '{card.identity}'"
    for model in store.client.search_logged_models([store.experiment_id()], search):
        if model.source_run_id == run_id and str(model.status) == "READY":
            return model.model_id
    with store.as_default(), mlflow.start_run(run_id):
        return mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"export": str(export), "classifier": classifier.__file__},
            signature=_SIGNATURE,
            # Also makes MLflow load the model and ask it, so one that cannot answer shows in the log.
            input_example=example(),
            pip_requirements=[f"{name}=={installed(name)}" for name in REQUIREMENTS],
            tags={IDENTITY: card.identity},
        ).model_id


def find(store: Store, fingerprint: str) -> ModelVersion | None:
    """A pruned version cannot be put in service, so the same training may be registered again."""
    usable = (version for version in store.model_versions().values() if "pruned" not in version.tags)
    return next((version for version in usable if version.tags.get("fingerprint") == fingerprint), None)


def register(store: Store, run_id: str, model_id: str, card: Card, scores: Mapping[str, str]) -> ModelVersion:
    if store.model() is None:
        store.client.create_registered_model(store.name)
    tags = {"fingerprint": card.fingerprint, "network": card.network, **scores}
    with store.as_default():
        return store.client.create_model_version(store.name, f"models:/{model_id}", run_id, tags, model_id=model_id)


def example() -> pd.DataFrame:
    png = io.BytesIO()
    Image.new("RGB", (8, 8), "grey").save(png, "PNG")
    return pd.DataFrame({"image": [base64.b64encode(png.getvalue()).decode()]})
