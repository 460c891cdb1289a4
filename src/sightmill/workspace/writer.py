"""Be a workspace's only writer, among processes and threads alike."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sightmill.core import InputError, locks, processes
from sightmill.workspace import overrides, upgrade
from sightmill.workspace.layout import FORMAT, Workspace

# Tells a child process which workspace its parent holds.
HELD_VARIABLE = "SIGHTMILL_LOCK_HELD"
_held: set[tuple[int, Path]] = set()


@contextmanager
def writing(workspace: Workspace, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Also upgrades an earlier format. Without `on_wait`, a second writer is refused."""

    def refuse() -> None:
        raise InputError(f"Another run is using {workspace.root}. Run again when it has finished.")

    if (holder := (threading.get_ident(), workspace.root)) in _held:
        yield
        return
    is_child = os.environ.get(HELD_VARIABLE) == str(workspace.root)
    with locks.hold(workspace.child_lock if is_child else workspace.lock, on_wait or refuse):
        if not is_child:
            overrides.take_back(workspace)
            upgrade.upgrade(workspace)
        _held.add(holder)
        try:
            with processes.passing_on({HELD_VARIABLE: str(workspace.root)}):
                yield
        finally:
            _held.remove(holder)


def upgrade_if_due(workspace: Workspace) -> None:
    """For a command that writes, but need not wait for a run."""
    if int(workspace.format_file.read_text()) < FORMAT:
        with writing(workspace):
            pass
