"""Which of a workspace's files are backed up besides those that DVC versions, and their hashes."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sightmill.core import InputError, storage
from sightmill.registry import location, mlflow_internals
from sightmill.workspace import dvc, source
from sightmill.workspace.layout import TRACKED_FILES, Workspace

DATABASE = "mlflow/mlflow.db"
JOURNAL, PICKS, IMAGES = ".sightmill/labels/decisions.jsonl", ".sightmill/picks.json", ".sightmill/labels/images/"
# These are merged by their content. Any other shared file is only added, or replaced.
MERGED = (DATABASE, JOURNAL, PICKS)
FORMAT = ".sightmill/format"


def shared(workspace: Workspace, scratch: Path) -> dict[str, Path]:
    """Those that may change meanwhile are copied first, so that the files which they name are all listed after them."""
    found, root = {}, workspace.root
    if (root / DATABASE).is_file():
        mlflow_internals.copy(root / DATABASE, scratch / "mlflow.db")
        found[DATABASE] = scratch / "mlflow.db"
    if content := source.journal_of(workspace).content():
        storage.write_bytes(scratch / "journal", content, durable=False)
        found[JOURNAL] = scratch / "journal"
    if workspace.picks.is_file():
        found[PICKS] = Path(shutil.copyfile(workspace.picks, scratch / "picks"))
    return found | _named(root, _under(location.artifacts(workspace.store), root / IMAGES))


def own(workspace: Workspace, scratch: Path) -> dict[str, Path]:
    """Copies of them. DVC's config may have credentials, and goes into git without them."""
    tracked = (workspace.root / name for name in TRACKED_FILES if name != ".dvc/config")
    state = workspace.dvc_lock, workspace.first_params, workspace.accepted, workspace.accepted_ledger
    files = [*tracked, *state, workspace.verdict, workspace.report, *_under(workspace.manifests)]
    found = _named(workspace.root, filter(Path.is_file, files))
    return {name: Path(shutil.copyfile(file, scratch / storage.digest(name))) for name, file in found.items()}


def hashes(files: Mapping[str, Path], memory: Path | None = None) -> dict[str, str]:
    """`memory` is a cache, which spares reading those that have not changed."""
    known = storage.recall(memory, dict[str, tuple[str, str]], {}) if memory else {}
    found = {}
    for name, file in files.items():
        stamp = storage.stamp_of(file.stat())
        found[name] = stamp, known[name][1] if known.get(name, ("",))[0] == stamp else dvc.md5(file)
    if memory:
        storage.save(memory, found)
    return {name: digest for name, (_, digest) in found.items()}


def place(root: Path, name: str) -> Path:
    """For a name from a remote's list."""
    parts = name.split("/")
    if "" in parts or ".." in parts or ".git" in parts or not (root / name).resolve().is_relative_to(_top(root, parts)):
        raise InputError(f"The backup lists the file {name!r}, which is no part of a workspace. Nothing was restored.")
    return root / name


def put(download: Path, target: Path) -> None:
    """As a hard link where it can be, so that weights which versions share are still stored once."""
    with storage.replacing(target) as partial:
        with suppress(OSError):
            if download.stat().st_size >= 1 << 20:
                partial.hardlink_to(download)
        if not partial.exists():
            shutil.copyfile(download, partial)


def _top(root: Path, parts: list[str]) -> Path:
    """A user may have made one of the workspace's folders a link to another disk."""
    return (root / parts[0]).resolve() if len(parts) > 1 else root.resolve()


def _under(*folders: Path) -> Iterator[Path]:
    files = (file for folder in folders for file in sorted(folder.rglob("*")))
    return (file for file in files if file.is_file() and not file.name.startswith(".partial-"))


def _named(root: Path, files: Iterable[Path]) -> dict[str, Path]:
    return {str(file.relative_to(root)): file for file in files}
