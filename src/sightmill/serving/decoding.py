"""Decode images in helper processes, where the system holds each to its share of memory whatever its format.

The helpers import this module, so it imports nothing heavy.
"""

import asyncio
import ctypes
import os
import resource
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import anyio.to_process
import psutil
from PIL import AvifImagePlugin, Image

from sightmill.inference import normalise
from sightmill.inference.classifier import Classifier

# For one image, and for all work together. A progressive JPEG of 200 megapixels just fits.
MOST_MEMORY = 640_000_000
_SHARES = 4
# More than any decoder takes.
_MOST_BYTES_A_PIXEL = 32
_TOO_LARGE = (
    f"it takes more than the limit of {MOST_MEMORY // 10**6} MB to decode. "
    "Send a smaller copy, or a JPEG that is not progressive"
)
_MMAP_THRESHOLD, _ARENA_MAX = -3, -8
_libc = ctypes.CDLL(None)


class Memory:
    """What all requests share. A piece of work has one share of it, or has it whole."""

    def __init__(self) -> None:
        self._shares = asyncio.Semaphore(_SHARES)
        # Held by whoever is next, so that a stream of small needs cannot starve a large one.
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def using(self, whole: bool = False) -> AsyncIterator[int]:
        """Wait for it, and yield its size in bytes."""
        count = _SHARES if whole else 1
        async with AsyncExitStack() as held:
            async with self._turn:
                for _ in range(count):
                    await held.enter_async_context(self._shares)
            if whole:
                return_freed()
            yield MOST_MEMORY * count // _SHARES

    async def decode(self, classifier: Classifier, file: bytes, whole: bool = False) -> bytes | str:
        """As `classifier.normalise`: the pixels, or the reason that there are none."""
        # By way of the disk, since sending it to a helper would make three copies in memory.
        async with self.using(whole) as size, anyio.NamedTemporaryFile() as copy:
            await copy.write(file)
            await copy.flush()
            try:
                code, settings = classifier.normalise_code, classifier.image
                return await anyio.to_process.run_sync(_decode, code, settings, Path(str(copy.name)), size)
            # HEIC's decoder aborts when it is refused memory.
            except anyio.BrokenWorkerProcess:
                return f"it stopped the decoder. If it is sound, {_TOO_LARGE}"


def may_need_more(reason: str) -> bool:
    return reason.endswith(_TOO_LARGE)


def return_freed() -> None:
    """glibc keeps what a thread frees for that thread alone, so the peaks of several threads would add up."""
    _libc.malloc_trim(0)


def _decode(code: str, settings: dict[str, int], file: Path, size: int) -> bytes | str:
    """In a helper, with a version's own copy of normalise.py."""
    copy = _prepared(code)
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + size, hard))
    try:
        return copy["normalise"](file, **settings, compress=False)
    # The PNG encoder reports a lack of memory as an OSError.
    except (MemoryError, OSError):
        return _TOO_LARGE
    except copy["UnreadableImage"] as error:
        # Most decoders report a lack of memory as damage.
        in_doubt = str(error).startswith("damaged") and not _surely_fits(file, size)
        return f"{error}. If it is sound, {_TOO_LARGE}" if in_doubt else str(error)
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
        return_freed()


def _surely_fits(file: Path, size: int) -> bool:
    with suppress(normalise.UnreadableImage, MemoryError):
        height, width, _ = normalise.describe(file)
        return height * width * _MOST_BYTES_A_PIXEL < size
    return False


@cache
def _prepared(code: str) -> dict[str, Any]:
    """Make this helper ready, and return what the code defines."""
    # A signal for the whole group must let the requests that are under way finish. A helper ends when the server does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # libtiff complains there, and anyio leaves it a pipe that nobody reads.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    # So that glibc gives back what is freed. Kept for reuse, it would come on top of the next image's limit.
    _libc.mallopt(_MMAP_THRESHOLD, 256 << 10)
    _libc.mallopt(_ARENA_MAX, 1)
    # Now, since Pillow goes without a format whose library it fails to load.
    Image.init()
    # And pydicom goes without a decoder.
    with suppress(ImportError):
        import_module("pydicom.pixels")
    # Each thread's stack counts towards the limit, and it would start one for every core.
    AvifImagePlugin.DEFAULT_MAX_THREADS = 2
    names: dict[str, Any] = {}
    exec(code, names)
    return names
