"""Give out version numbers among the clones of a workspace."""

from dataclasses import replace
from pathlib import Path

from sightmill.core import Failure
from sightmill.workspace import git
from sightmill.workspace.backup import branch

_TRIES = 20


def take(root: Path, name: str, run_id: str, taken: int) -> int:
    """A version's number above `taken` that no other clone has, or will get."""
    for _ in range(_TRIES):
        theirs = branch.Remote(root)
        if not (backup := branch.read(root, tip := theirs.backup or git.target(root, branch.MERGED))):
            return taken + 1
        known = backup.numbers.get(name, {})
        # A crash may have come between taking it and using it.
        if known.get(run_id, 0) > taken:
            return known[run_id]
        number = max(taken, *known.values(), 0) + 1
        backup = replace(backup, numbers=backup.numbers | {name: known | {run_id: number}})
        try:
            theirs.push(branch.commit(root, backup, [tip], f"Take the number {number} for {name}"), with_tags=False)
        except branch.Overtaken:
            continue
        return number
    raise Failure("Other clones kept pushing at the same time.")
