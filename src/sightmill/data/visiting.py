"""What runs in a Dask worker, and how it gets there. Its results go into caches, so its code must be the sender's."""

import hashlib
import pickle
import platform
import tempfile
import threading
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from sightmill.core import InputError, processes, storage

_PACKAGE = Path(__file__).parent.parent
_LIBRARIES = (
    *("distributed", "numpy", "tensorflow", "onnxruntime", "ai-edge-litert"),
    *("pillow", "pi-heif", "pydicom", "pylibjpeg", "python-gdcm"),
)
# Each may hold a loaded network.
_KEPT = 2

_works: dict[str, Callable[[list[Any]], list[Any]]] = {}
_unpacking = threading.Lock()


class Folder:
    """Pickled, it takes its files along, and in the worker it is a temporary folder."""

    def __init__(self, path: Path, only: Sequence[str] = ()) -> None:
        self.path, self._only = path, only

    def __getstate__(self) -> dict[str, bytes]:
        files = [self.path / name for name in self._only] or sorted(self.path.rglob("*"))
        return {str(file.relative_to(self.path)): file.read_bytes() for file in files if file.is_file()}

    def __setstate__(self, files: dict[str, bytes]) -> None:
        # Dask clears its own folder, even of a worker that was killed.
        self._temporary = tempfile.TemporaryDirectory(dir=_worker().local_directory)
        self.path = Path(self._temporary.name)
        for name, content in files.items():
            storage.write_bytes(self.path / name, content, durable=False)


@cache
def versions() -> dict[str, str]:
    """As they were when first asked for, since a worker goes on running the code that it has loaded."""
    code = storage.digest([storage.file_digest(path) for path in sorted(_PACKAGE.rglob("*.py"))])
    libraries = {name: next((each.version for each in distributions(name=name)), "none") for name in _LIBRARIES}
    return {"Sightmill's code": code, "Python": platform.python_version().rpartition(".")[0], **libraries}


def require_same(senders: dict[str, str], workers: dict[str, str], address: str) -> None:
    if name := next((name for name in senders if senders[name] != workers.get(name)), None):
        raise InputError(
            f"The Dask worker {address} differs from this machine in {name} ({workers.get(name)} there, "
            f"{senders[name]} here), so its results could differ too. Install the same on both, and restart the worker."
        )


def pack(work: Callable[[list[Any]], list[Any]]) -> tuple[bytes, bytes]:
    """The first two arguments of `run`."""
    packed = pickle.dumps(work, pickle.HIGHEST_PROTOCOL)
    return pickle.dumps((hashlib.sha256(packed).hexdigest(), versions())), packed


def run(job: bytes, packed: bytes, batch: bytes) -> bytes:
    """All are pickles, which are opened here and not by Dask, so that the scheduler loads no TensorFlow."""
    digest, senders = pickle.loads(job)
    require_same(senders, versions(), _worker().address)
    with _unpacking:
        processes.set_defaults()
        work = _works[digest] = _works.pop(digest) if digest in _works else pickle.loads(packed)
        for old in list(_works)[:-_KEPT]:
            del _works[old]
    return pickle.dumps(work(pickle.loads(batch)), pickle.HIGHEST_PROTOCOL)


def _worker() -> Any:
    from dask.distributed import get_worker

    return get_worker()
