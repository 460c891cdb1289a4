"""The files that a page offers for a label. Each is opened only when its turn is near."""

import hashlib
import random
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from sightmill.artifacts import Pick
from sightmill.data.files.content import Unreadable
from sightmill.data.files.trees import File, printable
from sightmill.data.sources.listing import is_notes
from sightmill.review import candidates
from sightmill.workspace import source
from sightmill.workspace.layout import Workspace


class Waiting:
    """A file goes by its name, as a decision has it."""

    def __init__(self, workspace: Workspace, paths: Sequence[Path]) -> None:
        self._workspace, self._paths = workspace, paths
        self._files, self._shuffled, self._digests = dict[str, Path](), list[str](), dict[str, str | None]()
        self._expected, self.picks = dict[str, str](), dict[str, Pick]()
        # By digest, the first file that was found to have it. And the names of those that are no image.
        self.found, self.unreadable = dict[str, Path](), set[str]()
        # The digests of those, and of any that has gone.
        self.given_up = set[str]()
        self.look_again()

    def __len__(self) -> int:
        return len(self._files)

    def look_again(self) -> bool:
        """Whether files or picks have come since the last look."""
        picks = [] if self._paths else source.journal_of(self._workspace).picks().picks
        picked = candidates.of_picks(self._workspace, picks)
        files = (*picked, *map(Path.absolute, candidates.files(self._workspace, self._paths)))
        named = {name: file for file in files if not is_notes(name := printable(str(file)))}
        new = [name for name in named if name not in self._files]
        random.Random(0).shuffle(new)
        self.picks, self._expected = {p.digest: p for p in picks}, {printable(str(p.file)): p.digest for p in picks}
        # Each is replaced whole, since other threads may be going through it.
        self._files, self._shuffled = named | self._files, [*self._shuffled, *new]
        return bool(new)

    def digests(self, likely_settled: Container[str], shuffled: bool = False) -> Iterator[str]:
        """In order, the picks first. A file whose name suggests that it needs no label comes last, and unopened."""
        names = self._shuffled if shuffled else list(self._files)
        for is_late in (False, True):
            yield from filter(None, (self._digest(name) for name in names if (name in likely_settled) == is_late))

    def count(self, settled: Container[str], likely_settled: Container[str]) -> int:
        """Of those that are left. Copies count separately until they have been opened."""
        opened = {
            d for name, d in list(self._digests.items()) if d and d not in settled and name not in self.unreadable
        }
        return len(opened) + sum(name not in likely_settled for name in self._files.keys() - self._digests.keys())

    def find(self, digest: str) -> Path | None:
        """A page may have an image from before the server was started again."""
        if digest not in self.found:
            next((found for found in self.digests(()) if found == digest), None)
        return self.found.get(digest)

    def give_up(self, digest: str) -> None:
        """It cannot be shown."""
        self.given_up.add(digest)
        self.unreadable |= {name for name, found in list(self._digests.items()) if found == digest}

    def _digest(self, name: str) -> str | None:
        if name not in self._digests:
            digest = hash_of(content) if (content := read(file := self._files[name])) else None
            if digest is None and file.exists():
                self.unreadable |= {name}
            # First, since another thread that sees the digest will ask for its file.
            if digest:
                self.found.setdefault(digest, file)
            # A pick's file may have changed.
            self._digests[name] = digest if self._expected.get(name, digest) == digest else None
        return None if name in self.unreadable else self._digests[name]


def read(file: Path) -> bytes | None:
    try:
        return b"".join(File(str(file)).chunks())
    except Unreadable:
        return None


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
