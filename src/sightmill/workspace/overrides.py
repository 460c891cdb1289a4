"""Params that last for one run. DVC reads only params.yaml, so they are written there and taken back."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sightmill.core import storage
from sightmill.core.params import file as params_file
from sightmill.workspace.layout import Workspace

# For each key, its value before and during the run.
Changes = dict[str, tuple[Any, Any]]


@contextmanager
def applied(workspace: Workspace, given: Mapping[str, Any]) -> Iterator[None]:
    """`given` has dotted keys, or sections of keys. The caller holds the workspace's lock."""
    overrides, before = params_file.flatten(given), params_file.defaults() | params_file.read(workspace.params)
    during = params_file.check(before | overrides).flat()
    try:
        if overrides:
            storage.save(workspace.overrides, {key: (before[key], during[key]) for key in overrides})
            params_file.write(workspace.params, {key: during[key] for key in overrides})
        yield
    finally:
        take_back(workspace)


def take_back(workspace: Workspace) -> None:
    """Also for the next holder of the lock, after a crash."""
    if workspace.overrides.is_file():
        restore(workspace, storage.load(workspace.overrides, Changes))
        workspace.overrides.unlink()


def restore(workspace: Workspace, changes: Changes) -> None:
    """A value that the user has edited since is kept."""
    now = params_file.read(workspace.params)
    params_file.write(workspace.params, {key: old for key, (old, new) in changes.items() if now.get(key) == new})
