"""Make secrets, keep them where only their owner can read them, and show them only on a terminal."""

import os
import secrets
import shlex
from pathlib import Path

from sightmill.core import locks, progress, storage, terminal

_OTHERS = 0o077


def new_secret() -> str:
    return secrets.token_hex(20)


def write(path: Path, content: bytes) -> None:
    """Nobody else can read it at any moment."""
    with storage.replacing(path) as partial:
        partial.unlink(missing_ok=True)
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)


def keep(path: Path, text: str) -> None:
    """In a folder for secrets, which git ignores whatever the workspace's .gitignore says."""
    _make_folder(path.parent)
    write(path, f"{text}\n".encode())


def lasting_secret(path: Path) -> str:
    """The one in this file. It is made if there is none, or if others could have read it."""
    if found := _read(path):
        return found
    _make_folder(path.parent)
    with locks.hold(path.with_name("lock"), lambda: None):
        if not (found := _read(path)):
            keep(path, found := new_secret())
    return found


def tell(path: Path, links: str, rest: str) -> None:
    """Print login links, and keep them in a file. Output that is no terminal may be a log, and only names the file."""
    keep(path, links)
    shown = links if terminal.stdout().isatty() else f"To see how to log in: cat {shlex.quote(str(path))}"
    progress.result(f"{shown}\n\n{rest}")


def _read(path: Path) -> str:
    return path.read_text(errors="replace").strip() if path.is_file() and not path.stat().st_mode & _OTHERS else ""


def _make_folder(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    storage.write_if_changed(folder / ".gitignore", b"*\n")
