"""Be a workspace's only writer."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sightmill.core import locks
from sightmill.core.errors import InputError
from sightmill.core.workspace import Workspace
from sightmill.operations import overrides

_HELD_VARIABLE = "SIGHTMILL_LOCK_HELD"


@contextmanager
def writing(workspace: Workspace, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Processes started meanwhile share the lock. Without `on_wait`, a second writer is refused."""

    def refuse() -> None:
        raise InputError(f"Another run is using {workspace.root}. Run again when it has finished.")

    if os.environ.get(_HELD_VARIABLE) == str(workspace.root):
        yield
        return
    with locks.hold(workspace.lock, on_wait or refuse):
        overrides.take_back(workspace)
        os.environ[_HELD_VARIABLE] = str(workspace.root)
        try:
            yield
        finally:
            del os.environ[_HELD_VARIABLE]
