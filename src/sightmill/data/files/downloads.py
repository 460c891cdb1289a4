"""Fetch several of a bucket's files at a time. Those that are on disk pass straight through."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from sightmill.core import progress
from sightmill.data.files.content import Content, Unreadable
from sightmill.data.files.trees import File

# As many connections as botocore keeps.
_AT_ONCE = 10
_AHEAD = 64


def fetch(contents: Iterable[Content]) -> None:
    """For files that are all about to be read. One that is too large is left, since it will not be."""
    wanted = []
    for file in contents:
        with suppress(Unreadable):
            if isinstance(file, File) and file.origin and file.stamp() and not file.origin.is_here():
                wanted.append(file)
    deque(progress.track(in_order(wanted), "Downloading", len(wanted)), 0)


def in_order(files: Iterable[File]) -> Iterator[Path]:
    """Each when it is there, with the next ones on their way."""
    pool, coming = ThreadPoolExecutor(_AT_ONCE), deque[tuple[File, Future[Path] | None]]()

    def first() -> Path:
        file, download = coming.popleft()
        # Whoever opens it will find that out, and report it with the others.
        with suppress(Unreadable):
            if download:
                download.result()
        return Path(file.text)

    try:
        for file in files:
            coming.append((file, pool.submit(file.fetch) if file.origin else None))
            if len(coming) > _AHEAD:
                yield first()
        while coming:
            yield first()
    finally:
        pool.shutdown(cancel_futures=True)


class Passing:
    """Files that are read once, so that a bucket need not fit on the disk."""

    def __init__(self, files: Sequence[File]) -> None:
        self._files, self._uses = files, Counter(file.text for file in files if file.origin)

    def __iter__(self) -> Iterator[Path]:
        return in_order(self._files)

    def let_go(self, path: Path) -> None:
        if self._uses[str(path)]:
            self._uses[str(path)] -= 1
            if not self._uses[str(path)]:
                with suppress(OSError):
                    path.unlink()
