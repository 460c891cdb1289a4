"""What `push` leaves in git, and the list of files that it leaves in the DVC remote."""

from dataclasses import dataclass, field

from sightmill.artifacts.stored import Stored


@dataclass(frozen=True)
class Backup(Stored):
    FILE = "backup.json"
    # The hash of its `BackedUp` in the DVC remote.
    listing: str
    # The user's own branch, and its commit.
    branch: str
    head: str
    # .dvc/config, and the settings of the default remote wherever they were given. Neither has credentials.
    dvc_config: str
    remote: dict[str, str]
    # The version numbers that clones have taken, by the model's name and then by the MLflow run.
    numbers: dict[str, dict[str, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class BackedUp(Stored):
    """Each file's MD5, by its path in the workspace."""

    # What clones merge: the MLflow store, and the decisions with their images.
    shared: dict[str, str] = field(default_factory=dict)
    # What only a new clone takes: the params, and the state of the last run.
    own: dict[str, str] = field(default_factory=dict)
