"""The default DVC remote, as a store of files by their hash. Tests hold it to the pinned DVC."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dvc.config import Config
from dvc.repo import Repo

from sightmill.core import Failure, InputError, secrets
from sightmill.core.errors import cause_of, disk_full
from sightmill.workspace import dvc

# Beside DVC's own `files`, where `dvc gc --cloud` does not look.
_OWN_FOLDER = "sightmill"
# Where `fetch` puts files, and looks first.
FETCHED = "fetched"
NO_REMOTE = "The workspace has no default DVC remote. Add one there with `dvc remote add --default NAME URL`."


class Missing(InputError):
    """The remote lacks a file, or has it damaged."""


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    # Each kind of remote has a library of its own, and each library its own errors.
    except Exception as error:
        raise disk_full(str(error)) or Failure(
            f"The DVC remote cannot be used: {cause_of(error) or type(error).__name__}."
        ) from error


class DvcRemote:
    def __init__(self, repo: Any, settings: Mapping[str, Any]) -> None:
        self._repo, remote = repo, repo.cloud.get_remote()
        self._versioned, self._cache = remote.odb, repo.cache.local
        self._top = remote.fs.join(remote.path, _OWN_FOLDER)
        self._own = type(remote.odb)(remote.fs, remote.fs.join(self._top, "md5"))
        self.settings = secrets.public_settings(settings)
        self.address = self.settings["url"]

    @staticmethod
    @contextmanager
    def opened(root: Path) -> Iterator["DvcRemote"]:
        """A `version_aware` remote is used as any other, since DVC can keep only one version of a workspace in it."""
        with _explained():
            config = Config(str(root / ".dvc"))
            if not (name := config["core"].get("remote")):
                raise InputError(NO_REMOTE)
            settings = config["remote"].get(name, {})
            plain = {key: False for key in ("version_aware", "worktree") if settings.get(key)}
            remote = DvcRemote(repo := Repo(str(root), config={"remote": {name: plain}} if plain else None), settings)
        with repo:
            yield remote

    def require_mounted(self, was_used: bool) -> None:
        """DVC would make the folder, and fill the disk that it was meant to back up."""
        if "://" in self.address:
            return
        top = Path(self.address).resolve()
        if not (top / "files" if was_used else top.parent).is_dir():
            state = "empty or missing, though it was pushed to before" if was_used else "missing"
            raise InputError(
                f"The DVC remote {top} is {state}. Mount its disk. To start afresh there, run `dvc push` once."
            )
        (top / "files").mkdir(parents=True, exist_ok=True)

    @_explained()
    def push_outputs(self) -> None:
        """As `dvc push` does, the user's own stages and .dvc files included."""
        self._repo.push()

    @_explained()
    def check_out(self) -> None:
        """What the cache has. The next run makes the rest again."""
        self._repo.checkout(force=True, allow_missing=True)

    def send_versioned(self, hashes: set[str]) -> set[str]:
        """Outputs in DVC's cache, folders among them. Returns those that the remote still lacks a part of."""
        return self._transfer(hashes, self._cache, self._versioned)

    def fetch_versioned(self, hashes: set[str]) -> set[str]:
        return self._transfer(hashes, self._versioned, self._cache)

    @_explained()
    def has_all(self, hashes: Collection[str]) -> bool:
        return _among(set(hashes), self._own) == set(hashes)

    @_explained()
    def send(self, files: Mapping[str, Path]) -> None:
        """They are given by their hash. The remote is asked which it has."""
        if lacking := sorted(files.keys() - _among(set(files), self._own)):
            self._own.add([str(files[md5]) for md5 in lacking], self._cache.fs, lacking, check_exists=False)

    @_explained()
    def fetch(self, hashes: Iterable[str], folder: Path) -> dict[str, Path]:
        """What `send` sent, checked against its hash."""
        files = {md5: dvc.object_in(folder / FETCHED, md5) for md5 in hashes}
        if wanted := [md5 for md5, file in files.items() if not file.is_file()]:
            if not self.has_all(wanted):
                raise Missing(
                    f"The DVC remote {self.address} has lost files of the backup. Push again from a workspace."
                )
            paths = list(map(self._own.oid_to_path, wanted))
            type(self._cache)(self._cache.fs, str(folder / FETCHED)).add(
                paths, self._own.fs, wanted, check_exists=False
            )
        for md5 in wanted:
            files[md5].chmod(0o644)
            if dvc.md5(files[md5]) != md5:
                raise Missing(f"{self._own.oid_to_path(md5)} in the DVC remote is damaged. Delete it, and push again.")
        return files

    @_explained()
    def send_named(self, file: Path, name: str) -> str:
        """Returns its address."""
        self._own.fs.put_file(str(file), self._own.fs.join(self._top, name))
        return f"{self.address.rstrip('/')}/{_OWN_FOLDER}/{name}"

    @_explained()
    def _transfer(self, hashes: set[str], source: Any, target: Any) -> set[str]:
        parts = {md5: {md5} | _members(md5, self._cache, self._versioned) for md5 in hashes}
        absent = set().union(*parts.values())
        absent -= _among(absent, target)
        held = _among(absent, source)
        # Files before the lists that name them, so that a list still means that its files are there.
        for is_list in (False, True):
            if batch := [md5 for md5 in held if md5.endswith(".dir") == is_list]:
                paths = list(map(source.oid_to_path, batch))
                target.add(paths, source.fs, batch, check_exists=False, verify=target is self._cache)
        absent -= _among(held, target)
        return {md5 for md5, needed in parts.items() if needed & absent}


def _among(hashes: set[str], place: Any) -> set[str]:
    return set(place.oids_exist(hashes)) if hashes else set()


def _members(md5: str, *places: Any) -> set[str]:
    place = next((place for place in places if md5.endswith(".dir") and place.exists(md5)), None)
    return {entry["md5"] for entry in json.loads(place.fs.cat_file(place.oid_to_path(md5)))} if place else set()
