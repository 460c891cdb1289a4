"""Save a decision, or take one back. Each says what it replaces, so that two pages never overwrite each other."""

import time
from dataclasses import replace

from sightmill.artifacts import Decision, Index
from sightmill.core import InputError
from sightmill.workspace import dataset
from sightmill.workspace.layout import Workspace


class Outdated(InputError):
    """The page shows an image that can no longer be decided as it is shown."""


def save(workspace: Workspace, index: Index, decision: Decision, image: bytes, replaces: int) -> int:
    """`replaces` is the time of the decision that stood when the image was shown, or 0. Returns this one's."""
    with (journal := dataset.journal_of(workspace)).lock():
        last = dataset.latest(dataset.history(workspace, index)).get(decision.digest)
        earlier = last if last and not last.undone else None
        if (earlier.at if earlier else 0) != replaces:
            raise Outdated(f"{decision.name} has just been decided on another page, so that decision stands.")
        if earlier:
            decision = replace(decision, name=earlier.name, picked=decision.picked or earlier.picked)
        decision = replace(decision, at=_after(last))
        if decision.picked and (decision.label is not None or earlier):
            journal.keep(decision, image)
        # One that only the snapshot has would be gone after the next run, and undoing this one needs it.
        inherited = [earlier] if earlier and earlier not in journal.read() else []
        journal.append([*inherited, decision])
    return decision.at


def undo(workspace: Workspace, index: Index, digest: str, at: int) -> int:
    """Take back the decision of that time. Returns the time of the one that then stands, or 0."""
    with (journal := dataset.journal_of(workspace)).lock():
        own = [decision for decision in dataset.history(workspace, index) if decision.digest == digest]
        if not (last := dataset.latest(own).get(digest)) or last.at != at or last.undone:
            raise Outdated("That image has been decided again on another page, so nothing was undone.")
        before = dataset.latest(d for d in own if d.at < at).get(digest, replace(last, undone=True))
        journal.append([restored := replace(before, at=_after(last))])
    return 0 if restored.undone else restored.at


def _after(last: Decision | None) -> int:
    """Now, unless a clock is wrong."""
    return max(time.time_ns() // 10**6, last.at + 1 if last else 0)
