"""Where things are in a workspace. dvc.yaml names the same paths."""

import os
from dataclasses import dataclass
from pathlib import Path

from sightmill.core import addresses
from sightmill.core.errors import DamagedFile, InputError

FORMAT = 6
STAGES = ("ingest", "convert", "preprocess", "train", "export", "evaluate", "register")
# Links to the checkout's own workspace files, and copies of them in a wheel.
TEMPLATE = Path(__file__).parent.parent / "core/template"
# Sightmill deletes and overwrites files in these, so a user's own must never be there.
OWNED_FOLDERS = ("snapshot", "outputs", "reports", "mlflow", ".sightmill")
# What a new workspace is given, with each file's name in TEMPLATE.
FILES = {
    **{name: Path(name).name for name in ("dvc.yaml", "params.yaml", "prefect.yaml", "mlflow/server.env")},
    **{".dvc/config": "dvc-config", ".dvc/.gitignore": "dvc-gitignore", ".gitignore": "gitignore"},
    ".dvcignore": "dvcignore",
}
TRACKED_FILES = (*FILES, ".sightmill/format")


@dataclass(frozen=True)
class _UnderRoot:
    name: str

    def __get__(self, workspace: "Workspace", owner: type) -> Path:
        return workspace.root / self.name


@dataclass(frozen=True)
class Workspace:
    root: Path
    # Where caches and the MLflow store are. It differs from `root` in a queued experiment, which
    # DVC runs in a temporary copy of the workspace.
    home: Path

    params = _UnderRoot("params.yaml")
    server_settings = _UnderRoot("mlflow/server.env")
    pipeline = _UnderRoot("dvc.yaml")
    dvc_lock = _UnderRoot("dvc.lock")
    dvc_lock_backup = _UnderRoot(".sightmill/dvc.lock.before")
    # The DataFrames that `sightmill.run` was given, each named by its hash.
    manifests = _UnderRoot("manifests")
    images = _UnderRoot("snapshot/images")
    index = _UnderRoot("snapshot/index.json")
    ledger = _UnderRoot("snapshot/ledger.csv")
    ingested_params = _UnderRoot("outputs/inputs/params.json")
    start_weights = _UnderRoot("outputs/inputs/weights.json")
    # The version to retrain from: as of the snapshot's last change, and as of the training records' last change.
    latest_base = _UnderRoot("outputs/inputs/base.json")
    base = _UnderRoot("outputs/base.json")
    records = _UnderRoot("outputs/records")
    test_records = _UnderRoot("outputs/test_records")
    examples = _UnderRoot("outputs/examples.json")
    transform = _UnderRoot("outputs/transform")
    training = _UnderRoot("outputs/training")
    export = _UnderRoot("outputs/export")
    results = _UnderRoot("outputs/results.json")
    reports = _UnderRoot("reports")
    findings = _UnderRoot("reports/data.json")
    metrics = _UnderRoot("reports/metrics.json")
    validation_metrics = _UnderRoot("reports/validation.json")
    plots = _UnderRoot("reports/plots")
    report = _UnderRoot("reports/report.html")
    monitor_report = _UnderRoot("reports/monitor.html")
    verdict = _UnderRoot("reports/verdict.json")
    format_file = _UnderRoot(".sightmill/format")
    lock = _UnderRoot(".sightmill/lock")
    # The children of the process that holds `lock` take turns on this one.
    child_lock = _UnderRoot(".sightmill/child.lock")
    # Held by a scheduled run while it waits for `lock`.
    queue_lock = _UnderRoot(".sightmill/queue.lock")
    services_lock = _UnderRoot(".sightmill/up.lock")
    addresses = _UnderRoot(".sightmill/up.json")
    # The servers' secrets and login links, which only the owner can read.
    logins = _UnderRoot(".sightmill/logins")
    # The ids of the deployments that `up` last made from prefect.yaml.
    deployed = _UnderRoot(".sightmill/deployed.json")
    prefect = _UnderRoot(".sightmill/prefect")
    overrides = _UnderRoot(".sightmill/overrides.json")
    # The defaults that params.yaml began with, by which the user's edits are told from a later release's defaults.
    first_params = _UnderRoot(".sightmill/first_params.json")
    # The decisions made in `review`, and copies of the images labelled there. Neither DVC nor `prune` touches it.
    labels = _UnderRoot(".sightmill/labels")
    # How long each stage took since the last registration. It is no output, since it differs every time.
    times = _UnderRoot(".sightmill/times.json")
    # What `serve` has answered, the images that it kept for labelling, and what `pick` has chosen.
    served = _UnderRoot(".sightmill/served/answers.db")
    kept = _UnderRoot(".sightmill/served/images")
    # The drift that the last scheduled run found, so that each is told once.
    told = _UnderRoot(".sightmill/served/told.json")
    # Second links to the files in DVC's cache that hold the versions' images.
    originals = _UnderRoot(".sightmill/originals")
    # A hash of the params and the last run, as they were when last pushed or cloned.
    pushed = _UnderRoot(".sightmill/pushed.json")
    # The list and the MLflow database of the backup that was last merged, by which to tell what others have changed.
    merged = _UnderRoot(".sightmill/merged")
    # Its time is that of the last push, or of the last reminder to push.
    reminded = _UnderRoot(".sightmill/reminded")
    picks = _UnderRoot(".sightmill/picks.json")
    # The snapshot's index and ledger as of the last run that finished.
    preset = _UnderRoot(".sightmill/cache/preset.json")
    accepted = _UnderRoot(".sightmill/accepted.json")
    accepted_ledger = _UnderRoot(".sightmill/accepted.csv")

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
        if not (found := workspace.format_file.read_text(errors="replace").strip()).isdecimal():
            raise DamagedFile(
                f"{workspace.format_file} is damaged. Write 1 in it, and the next run upgrades whatever needs it."
            )
        if not 1 <= int(found) <= FORMAT:
            raise InputError(
                f"{workspace.root} has workspace format {found}, and this Sightmill reads formats up to {FORMAT}. "
                "Upgrade Sightmill."
            )
        if not workspace.params.is_file():
            # Imported late, since it would slow down --help.
            from sightmill.core.params.file import way_back

            raise InputError(f"{workspace.params} is missing. {way_back(workspace.params)}")
        return workspace

    @staticmethod
    def of_stage() -> "Workspace":
        root = Workspace.open(Path.cwd()).root
        return Workspace(root, Path(os.environ.get("DVC_ROOT", root)).resolve())

    def exists(self) -> bool:
        return self.format_file.is_file()

    def resolve(self, path: str) -> Path:
        """A path as params.yaml means it, or the one that stands for an address."""
        return self.home / addresses.locate(path, self.downloads)

    def log(self, name: str) -> Path:
        return self.root / ".sightmill/logs" / f"{name}.log"

    def code_fingerprint(self, stage: str) -> Path:
        return self.root / "outputs/inputs/code" / stage

    def cache(self, name: str) -> Path:
        return self.caches / name

    @property
    def caches(self) -> Path:
        return self.home / ".sightmill/cache"

    @property
    def downloads(self) -> Path:
        return self.cache(addresses.FOLDER)

    @property
    def owned(self) -> frozenset[Path]:
        return frozenset(self.home / name for name in OWNED_FOLDERS)

    @property
    def store(self) -> Path:
        return self.home / "mlflow"
