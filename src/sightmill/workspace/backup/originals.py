"""Keep the images of every version from `dvc gc`, which deletes from DVC's cache all that today's files do not use.

Each file has a second hard link in a folder of the workspace, which takes no space, and is put back from there.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from sightmill.core import storage
from sightmill.workspace import dvc, git
from sightmill.workspace.layout import Workspace

# What restores a version's images. The rest of an older version can be rebuilt, and may have been pruned.
PATHS = ("snapshot/images", "snapshot/index.json", "snapshot/ledger.csv")


def by_tag(
    workspace: Workspace, is_wanted: Callable[[str, str], bool] = lambda _, path: path in PATHS
) -> dict[str, set[str]]:
    """DVC's hashes of the outputs of each version. They are cached, since parsing a dvc.lock takes 50 ms."""
    root, memory = workspace.root, workspace.cache("tagged.json")
    locks, known = (
        git.read_everywhere(root, "dvc.lock") if git.head(root) else {},
        storage.recall(memory, dict[str, dict[str, str]], {}),
    )
    found = {}
    for tag in git.version_tags(root) if locks else ():
        content = locks.get(f"refs/tags/{tag}", b"")
        if (key := storage.digest(content.hex())) not in known:
            known[key] = dvc.outputs(content)
        found[tag] = {md5 for path, md5 in known[key].items() if is_wanted(tag, path)}
    if known:
        storage.save(memory, known)
    return found


def protect(workspace: Workspace, cache: Path) -> None:
    """Give `cache`, which is DVC's, and the workspace's own folder each what only the other has."""
    places = cache, workspace.originals
    for md5 in set().union(*by_tag(workspace).values()):
        # A folder's list goes last, so one that is in both places stands for all of its files.
        if not all(dvc.object_in(place, md5).is_file() for place in places):
            for member in [*sorted(members(md5, *places)), md5]:
                one, other = (dvc.object_in(place, member) for place in places)
                if one.is_file() != other.is_file():
                    _link(*((one, other) if one.is_file() else (other, one)))


def given_up(workspace: Workspace) -> Iterator[Path]:
    """The links to files that no version's tag needs any more."""
    tops = set().union(*by_tag(workspace).values())
    needed = tops.union(*(members(md5, workspace.originals) for md5 in tops))
    return (file for file in workspace.originals.glob("*/*") if file.parent.name + file.name not in needed)


def members(md5: str, *places: Path) -> set[str]:
    """A folder's hash names a list of its files."""
    lists = (dvc.object_in(place, md5) for place in places if md5.endswith(".dir"))
    found = next(filter(Path.is_file, lists), None)
    return {entry["md5"] for entry in json.loads(found.read_bytes())} if found else set()


def _link(existing: Path, new: Path) -> None:
    with storage.replacing(new, durable=False) as partial:
        with suppress(OSError):
            partial.hardlink_to(existing)
        # The cache may be on another disk.
        if not partial.exists():
            shutil.copy(existing, partial)
