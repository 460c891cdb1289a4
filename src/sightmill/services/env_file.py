"""A workspace's .env, which Prefect's commands read. `up` adds lines to the user's own while it runs."""

import io
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path

import pygit2
from dotenv import dotenv_values

from sightmill.core import private
from sightmill.workspace.layout import Workspace

_NAME = ".env"
_MARK = b"  # Set by `sightmill up` while it runs.\n"


def users_settings(workspace: Workspace) -> dict[str, str]:
    lines = io.StringIO(_users_lines(workspace.root / _NAME).decode(errors="replace"))
    return {name: value for name, value in dotenv_values(stream=lines).items() if value}


def add(workspace: Workspace, settings: Mapping[str, str]) -> bool:
    """False if a secret would not be safe there: the file is in git, or is a link to somewhere else."""
    path = workspace.root / _NAME
    if path.is_symlink() or (path.exists() and not path.is_file()) or not _kept_out_of_git(path):
        return False
    own = _users_lines(path)
    added = b"".join(f"{name}={_quoted(value)}".encode() + _MARK for name, value in settings.items())
    private.write(path, own + b"\n" * (own[-1:] not in (b"", b"\n")) + added)
    return True


def withdraw(workspace: Workspace) -> None:
    if (path := workspace.root / _NAME).is_file() and _MARK in path.read_bytes():
        if own := _users_lines(path):
            private.write(path, own)
        else:
            path.unlink()


def _users_lines(path: Path) -> bytes:
    lines = path.read_bytes().splitlines(keepends=True) if path.is_file() else []
    return b"".join(line for line in lines if not line.endswith(_MARK))


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _is_taken_back(gitignore: Path) -> bool:
    """For git, a line such as !.env outranks the repository's own list. libgit2 overlooks that."""
    lines = gitignore.read_text(errors="replace").splitlines() if gitignore.is_file() else []
    return any(
        line.startswith("!") and fnmatch(_NAME, line[1:].strip().removeprefix("**").lstrip("/")) for line in lines
    )


def _kept_out_of_git(path: Path) -> bool:
    """By the repository's own list too, which still holds when an earlier .gitignore is checked out."""
    try:
        if not (found := pygit2.discover_repository(str(path.parent))):
            return True
        repository = pygit2.Repository(found)
        name, exclude = str(path.relative_to(repository.workdir)), Path(repository.path, "info/exclude")
        if name in repository.index or _is_taken_back(path.with_name(".gitignore")):
            return False
        listed = exclude.read_bytes() if exclude.is_file() else b""
        if (line := f"/{name}".encode()) not in listed.splitlines():
            exclude.parent.mkdir(exist_ok=True)
            exclude.write_bytes(listed + b"\n" + line + b"\n")
        return repository.path_is_ignored(name)
    except (pygit2.GitError, OSError, ValueError):
        return False
