"""Hash files and values, and write files so that a reader never sees half of one."""

import ast
import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from sightmill.core.errors import DamagedFile

T = TypeVar("T")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: object) -> str:
    """A short hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def code_digest(path: Path) -> str:
    """A hash of a Python file, in which comments, docstrings and layout do not count."""
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return digest(ast.dump(tree))


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary name, which becomes `path` if the block succeeds.

    A durable file is on the disk before it takes the name, so a power cut leaves the old content or the new. That
    takes milliseconds, too long for the files that there is one of for each image, whose readers check them instead.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{threading.get_native_id()}")
    try:
        yield partial
        if durable:
            with partial.open("rb") as file:
                os.fsync(file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def can_write_in(folder: Path) -> bool:
    """Even if it has yet to be made."""
    return os.access(next(filter(Path.exists, [folder, *folder.parents])), os.W_OK)


def write_bytes(path: Path, content: bytes, durable: bool = True) -> None:
    with replacing(path, durable) as partial:
        partial.write_bytes(content)


def write_if_changed(path: Path, content: bytes) -> None:
    """Leave an up-to-date file alone, so that DVC need not hash it again."""
    if not path.is_file() or path.read_bytes() != content:
        write_bytes(path, content)


def save(path: Path, value: object) -> None:
    """Write dataclasses, params or plain values as JSON."""
    write_if_changed(path, TypeAdapter(Any).dump_json(value, indent=1) + b"\n")


def load(path: Path, kind: type[T], default: T | None = None) -> T:
    """`default` stands in if there is no such file."""
    if default is not None and not path.is_file():
        return default
    return parse(path.read_bytes(), kind, path)


def parse(content: bytes, kind: type[T], name: object) -> T:
    try:
        return TypeAdapter(kind).validate_json(content)
    except ValidationError as error:
        raise DamagedFile(
            f"{name} is damaged. Restore it from a backup. Outside the mlflow folder, you can delete it and run again."
        ) from error


def recall(path: Path, kind: type[T], default: T) -> T:
    """For a cache, in which a damaged file is as good as none."""
    try:
        return load(path, kind, default)
    except DamagedFile:
        return default


def stamp_of(status: os.stat_result) -> str:
    """Changes with any write. The change time catches tools that restore the modification time."""
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
