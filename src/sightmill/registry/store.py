"""An MLflow store, and the model versions in it."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import TypeVar

import filelock
import mlflow
from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModel, Run
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from sightmill.core import InputError
from sightmill.exporting import loading
from sightmill.inference.classifier import Classifier
from sightmill.registry import location
from sightmill.registry.location import CHAMPION
from sightmill.registry.mlflow_internals import follow_move, upgrade_schema

T = TypeVar("T")
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")


class Store:
    def __init__(self, folder: Path, name: str, downloads: Path, own: bool = False) -> None:
        """`downloads` is a cache for the models of a server. With `own`, any server is ignored."""
        self.folder, self.name, self._downloads = folder, name, downloads
        folder.mkdir(exist_ok=True)
        # For writers: queued experiments share the store, and MLflow has no compare-and-swap.
        self.lock = filelock.FileLock(folder / "lock")
        self._server = None if own else location.server_uri()
        self.uri = self._server or location.sqlite_uri(location.database(folder))
        self._registry = self.uri if own else location.registry_uri() or self.uri
        if not location.store_exists(folder):
            self._create()
        follow_move(location.database(folder), location.artifacts(folder))
        self.client = self._connect()

    @staticmethod
    def of_folder(folder: Path) -> "Store":
        return Store(folder, "", folder, own=True)

    def named(self, name: str) -> "Store":
        """The same store, for another registered model."""
        (other := copy(self)).name = name
        return other

    @contextmanager
    def as_default(self) -> Iterator[None]:
        """For calls that use MLflow's global store. Setting that also sets MLFLOW_TRACKING_URI, so it is undone."""
        before = location.server_uri()
        mlflow.set_tracking_uri(self.uri)
        try:
            yield
        finally:
            mlflow.set_tracking_uri(before)

    def experiment_id(self) -> str:
        with self.lock:
            if experiment := self.client.get_experiment_by_name(self.name):
                if experiment.lifecycle_stage == "deleted":
                    self.client.restore_experiment(experiment.experiment_id)
                return experiment.experiment_id
            # A server keeps the files itself. With only a database, MLflow would put them in ./mlruns.
            is_database = self.uri.partition(":")[0].partition("+")[0] in _DATABASES
            artifacts = location.artifacts(self.folder).as_uri() if is_database else None
            # The tag tells MLflow's UI that these are not a language model's traces.
            return self.client.create_experiment(
                self.name, artifacts, {"mlflow.experimentKind": "custom_model_development"}
            )

    def model(self) -> RegisteredModel | None:
        return _if_any(self.client.get_registered_model, self.name)

    def run(self, run_id: str) -> Run | None:
        """None if someone has deleted it in MLflow. Its version outlives it."""
        run = _if_any(self.client.get_run, run_id)
        return run if run and run.info.lifecycle_stage == "active" else None

    def model_versions(self) -> dict[int, ModelVersion]:
        """Oldest first."""
        found = self.client.search_model_versions(f"name = '{self.name}'")
        return dict(sorted((int(version.version), version) for version in found))

    def logged_models(self) -> Iterator[LoggedModel]:
        token = None
        while True:
            page = self.client.search_logged_models([self.experiment_id()], page_token=token)
            yield from page
            if not (token := page.token):
                return

    def champion(self) -> int | None:
        model = self.model()
        return int(model.aliases[CHAMPION]) if model and CHAMPION in model.aliases else None

    def tag(self, version: ModelVersion, **tags: str) -> None:
        for key, value in tags.items():
            self.client.set_model_version_tag(self.name, version.version, key, value)

    def find(self, which: str | int) -> ModelVersion:
        """`champion`, or a version by number. It has its files."""
        # The champion first: it is registered before it becomes the champion.
        champion, versions, text = self.champion(), self.model_versions(), str(which).lower()
        if not versions:
            raise InputError(f"{self.folder.parent} has no model yet. Train one with `sightmill run`.")
        digits = text.removeprefix("v")
        number = champion if text == CHAMPION else int(digits) if digits.isdecimal() else -1
        if number is None:
            raise InputError(
                "No version has passed the gate, so there is no champion. `sightmill models` says why; "
                f"`sightmill promote {max(versions)}` puts the latest in service all the same."
            )
        usable = ", ".join(str(other) for other, version in versions.items() if "pruned" not in version.tags)
        if number not in versions:
            raise InputError(f"There is no version {which}. The versions are {usable}.")
        if "pruned" in versions[number].tags:
            raise InputError(f"The model of version {number} was removed by `prune`. Those that remain are {usable}.")
        return versions[number]

    def model_folder(self, version: ModelVersion) -> Path:
        """The version's MLflow model. One on a server is downloaded once."""
        try:
            address = self.client.get_model_version_download_uri(self.name, version.version)
            if not location.server_uri():
                # A read-only store that has moved cannot be corrected, and still names its old place.
                address = re.sub("^file://.*/mlflow/artifacts(?=/)", location.artifacts(self.folder).as_uri(), address)
            if address.startswith(("file:", "/")):
                return Path(download_artifacts(address))
            folder = self._downloads / f"{version.run_id}-{version.version}"
            if not folder.is_dir():
                folder.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as partial:
                    download_artifacts(address, dst_path=f"{partial}/model", tracking_uri=self.uri)
                    # Another process may have got there first.
                    with suppress(OSError):
                        next(Path(partial).rglob("MLmodel")).parent.rename(folder)
            return folder
        except MlflowException as error:
            raise InputError(
                f"The files of version {version.version} cannot be read ({error}). Restore the store from a backup."
            ) from None

    def export_of(self, which: str | int) -> Path:
        return self.model_folder(self.find(which)) / "artifacts/export"

    def load(self, number: int) -> Classifier:
        return loading.load(self.export_of(number), number)

    def _connect(self) -> mlflow.MlflowClient:
        try:
            return mlflow.MlflowClient(self.uri, self._registry)
        except MlflowException as error:
            if "out-of-date database schema" not in error.message:
                raise
        if self._server:
            raise InputError(
                "The database in MLFLOW_TRACKING_URI is from another release of MLflow. Back it up, and run "
                "`mlflow db upgrade` on it."
            )
        with self.lock:
            upgrade_schema(location.database(self.folder))
        return mlflow.MlflowClient(self.uri, self._registry)

    def _create(self) -> None:
        """Under another name first: MLflow cannot finish a schema that was left half made."""
        with self.lock, tempfile.TemporaryDirectory(dir=self.folder, prefix=".partial-") as folder:
            if not location.store_exists(self.folder):
                partial = Path(folder, "mlflow.db")
                mlflow.MlflowClient(*[location.sqlite_uri(partial)] * 2).search_registered_models()
                partial.rename(location.database(self.folder))


def _if_any(get: Callable[[str], T], key: str) -> T | None:
    try:
        return get(key)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise
