"""The MLflow model's code. MLflow runs a copy of this file, where Sightmill may not be installed."""

import base64
import runpy
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.exceptions import MlflowException


class Served(mlflow.pyfunc.PythonModel):
    """Takes a column `image` of base64 files, and optionally `name`. Returns a row for each."""

    def load_context(self, context: Any) -> None:
        classifier = runpy.run_path(context.artifacts["classifier"])["Classifier"]
        self._classifier = classifier(Path(context.artifacts["export"]))

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        given = model_input.get("name", [None] * len(model_input))
        names = [f"Image {n} ({name})" if isinstance(name, str) else f"Image {n}" for n, name in enumerate(given)]
        images = [_decode(name, text) for name, text in zip(names, model_input["image"], strict=True)]
        rows = []
        for answer, name in zip(self._classifier.answers(images), names, strict=True):
            if isinstance(answer, str):
                raise MlflowException.invalid_parameter_value(f"{name} cannot be read: {answer}.")
            rows.append(self._classifier.describe(answer))
        return pd.DataFrame(rows, columns=None if rows else ["label", "confidence", "probabilities", "familiar"])


def _decode(name: str, text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except (ValueError, TypeError):
        raise MlflowException.invalid_parameter_value(f"{name} is not base64 text.") from None


mlflow.models.set_model(Served())
