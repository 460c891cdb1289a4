"""The feature caches of this user's other workspaces, from which a workspace takes what it lacks.

Each cache keeps its own links to the files, so no run or `prune` in one workspace can take anything from another.
"""

import os
from contextlib import suppress
from pathlib import Path

from sightmill.core import storage


def announce(caches: Path) -> None:
    """Offer this folder to the others, and forget those that have gone. A home folder may be read-only."""
    with suppress(OSError):
        (listed := _list()).mkdir(0o700, parents=True, exist_ok=True)
        for link in listed.iterdir():
            if not link.exists():
                link.unlink(missing_ok=True)
        (listed / storage.digest(str(caches.resolve()))).symlink_to(caches.resolve())


def others(caches: Path) -> list[Path]:
    found = []
    with suppress(OSError):
        for folder in sorted({link.resolve() for link in _list().iterdir()} - {caches.resolve()}):
            with suppress(OSError):
                # In a folder such as /tmp, another account may have taken a name that was once ours.
                found += [folder] if folder.stat().st_uid == os.getuid() else []
    return found


def _list() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "sightmill/caches")  # noqa: PTH111
