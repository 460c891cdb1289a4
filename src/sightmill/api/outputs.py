"""Refuse, before any work, a place for a command's output that would be overwritten or would spoil the images."""

import os
from collections.abc import Iterable
from pathlib import Path

from sightmill.core import InputError, addresses
from sightmill.core.params import file as params_file
from sightmill.workspace.layout import Workspace


def require_page(target: Path, option: str, images: Iterable[Path]) -> None:
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise InputError(f"{option} {target} is not an HTML file's name. Give one such as report.html.")
    require_apart(target, images)
    require_writable(target)


def require_table(target: Path, option: str) -> None:
    if target.suffix.lower() != ".csv" or target.is_dir():
        raise InputError(f"{option} {target} is not a CSV file's name. Give one that ends in .csv.")
    require_writable(target)


def require_outside(target: Path, workspace: Workspace) -> None:
    """Of its source, and of the folders that are Sightmill's own."""
    require_apart(target, [workspace.resolve(params_file.load_part(workspace.params, "data.path").data.path)])
    if any(map(target.resolve().is_relative_to, workspace.owned)):
        raise InputError(f"{target} is in a folder that runs overwrite. Choose another place.")


def require_apart(target: Path, images: Iterable[Path]) -> None:
    _require_local(target)
    if any(target.resolve().is_relative_to(folder.resolve()) for folder in images):
        raise InputError(f"{target} would be among the images, where Sightmill never writes. Choose another place.")


def _require_local(target: Path) -> None:
    """A Path has lost one of an address's slashes."""
    if addresses.is_address(address := str(target).replace(":/", "://", 1)):
        raise InputError(f"{address} is an address, and Sightmill writes only to a disk. Give a path.")


def require_writable(file: Path) -> None:
    _require_local(file)
    if file.exists() and not os.access(file, os.W_OK):
        raise InputError(f"{file} is read-only. Make it writable, or choose another place.")
    if not os.access(file.parent, os.W_OK) or not file.parent.is_dir():
        raise InputError(f"{file.parent} is not a folder that you can write to. Choose another place.")
