"""Where things are in a workspace. dvc.yaml names the same paths."""

import os
from dataclasses import dataclass
from pathlib import Path

from sightmill.core.errors import InputError

FORMAT = 1
# Links to the checkout's own workspace files, and copies of them in a wheel.
TEMPLATE = Path(__file__).parent.parent / "operations/template"
# Sightmill deletes and overwrites files in these, so a user's own must never be there.
OWNED_FOLDERS = ("snapshot", "outputs", "reports", "mlflow", ".sightmill")


@dataclass(frozen=True)
class Workspace:
    root: Path
    # Where caches and the MLflow store are. It differs from `root` in a queued experiment, which
    # DVC runs in a temporary copy of the workspace.
    home: Path

    @staticmethod
    def at(folder: Path) -> "Workspace":
        return Workspace(folder.resolve(), folder.resolve())

    @staticmethod
    def open(folder: Path) -> "Workspace":
        workspace = Workspace.at(folder)
        if not workspace.exists():
            raise InputError(
                f"{workspace.root} is not a Sightmill workspace. Name one with -w DIR, "
                "or make one with `sightmill run DATA -w DIR`."
            )
        found = workspace.format_file.read_text().strip()
        if found != str(FORMAT):
            raise InputError(
                f"{workspace.root} has workspace format {found}, and this Sightmill reads format {FORMAT}. "
                "Upgrade Sightmill."
            )
        if not workspace.params.is_file():
            raise InputError(f"{workspace.params} is missing. Restore it with `git checkout params.yaml`.")
        return workspace

    @staticmethod
    def of_stage() -> "Workspace":
        root = Workspace.open(Path.cwd()).root
        return Workspace(root, Path(os.environ.get("DVC_ROOT", root)).resolve())

    def exists(self) -> bool:
        return self.format_file.is_file()

    def resolve(self, path: str) -> Path:
        """A path as params.yaml means it."""
        return self.home / Path(path).expanduser()

    def log(self, name: str) -> Path:
        return self.root / ".sightmill/logs" / f"{name}.log"

    def code_fingerprint(self, stage: str) -> Path:
        return self.root / "outputs/inputs/code" / stage

    def cache(self, name: str) -> Path:
        return self.home / ".sightmill/cache" / name

    @property
    def format_file(self) -> Path:
        return self.root / ".sightmill/format"

    @property
    def lock(self) -> Path:
        return self.root / ".sightmill/lock"

    @property
    def queue_lock(self) -> Path:
        """Held by a scheduled run while it waits for `lock`."""
        return self.root / ".sightmill/queue.lock"

    @property
    def services_lock(self) -> Path:
        return self.root / ".sightmill/up.lock"

    @property
    def addresses(self) -> Path:
        return self.root / ".sightmill/up.json"

    @property
    def prefect(self) -> Path:
        return self.root / ".sightmill/prefect"

    @property
    def server_settings(self) -> Path:
        return self.store / "server.env"

    @property
    def overrides(self) -> Path:
        return self.root / ".sightmill/overrides.json"

    @property
    def times(self) -> Path:
        return self.root / ".sightmill/times.json"

    @property
    def accepted(self) -> Path:
        """The snapshot's index as of the last run that finished."""
        return self.root / ".sightmill/accepted.json"

    @property
    def accepted_ledger(self) -> Path:
        return self.root / ".sightmill/accepted.csv"

    @property
    def dvc_lock(self) -> Path:
        return self.root / "dvc.lock"

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def store(self) -> Path:
        return self.home / "mlflow"

    @property
    def images(self) -> Path:
        return self.root / "snapshot/images"

    @property
    def index(self) -> Path:
        return self.root / "snapshot/index.json"

    @property
    def ledger(self) -> Path:
        return self.root / "snapshot/ledger.csv"

    @property
    def ingested_params(self) -> Path:
        return self.root / "outputs/inputs/params.json"

    @property
    def start_weights(self) -> Path:
        return self.root / "outputs/inputs/weights.json"

    @property
    def records(self) -> Path:
        return self.root / "outputs/records"

    @property
    def examples(self) -> Path:
        return self.root / "outputs/examples.json"

    @property
    def transform(self) -> Path:
        return self.root / "outputs/transform"

    @property
    def training(self) -> Path:
        return self.root / "outputs/training"

    @property
    def export(self) -> Path:
        return self.root / "outputs/export"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def results(self) -> Path:
        return self.root / "outputs/results.json"

    @property
    def metrics(self) -> Path:
        return self.reports / "metrics.json"

    @property
    def plots(self) -> Path:
        return self.reports / "plots"

    @property
    def report(self) -> Path:
        return self.reports / "report.html"

    @property
    def verdict(self) -> Path:
        return self.reports / "verdict.json"
