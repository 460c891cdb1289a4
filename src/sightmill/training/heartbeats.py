"""Let the hosts of a cluster see, through the shared workspace, that the others are alive.

TensorFlow itself waits for a lost worker for ever.
"""

import time
from pathlib import Path
from uuid import uuid4

from sightmill.core import Failure, storage
from sightmill.training.tf_config import Member

SILENCE_SECONDS = 30
ARRIVAL_SECONDS = 600
DONE, FAILED = "done", "failed"


class Heartbeats:
    """Each host keeps rewriting one file. Only changes count, so the hosts' clocks need not agree."""

    def __init__(self, folder: Path, member: Member) -> None:
        self.folder, self._rank = folder, member.rank
        self._started = time.monotonic()
        # What is there already is left from an earlier training.
        self._seen = {rank: self._read(rank) for rank in range(member.size) if rank != member.rank}
        self._heard: dict[int, float] = {}

    def beat(self, state: str = "") -> None:
        storage.write_bytes(self.folder / f"host-{self._rank}", f"{uuid4()} {state}".encode())

    def wait_for_chief(self) -> None:
        while (text := self._read(0)) == self._seen[0] or text.endswith((DONE, FAILED)):
            time.sleep(1)
        self._started = time.monotonic()

    def check(self) -> None:
        now = time.monotonic()
        for rank, before in self._seen.items():
            if (text := self._read(rank)) != before:
                self._seen[rank], self._heard[rank] = text, now
            if rank not in self._heard:
                if now - self._started > ARRIVAL_SECONDS:
                    raise Failure(f"Worker {rank} has not joined. Start `sightmill run` on every host of TF_CONFIG.")
            elif text.endswith(FAILED) or (not text.endswith(DONE) and now - self._heard[rank] > SILENCE_SECONDS):
                raise Failure(
                    f"Worker {rank} stopped, so training was stopped. Run again on every host to resume from the "
                    "last checkpoint."
                )

    def _read(self, rank: int) -> str:
        path = self.folder / f"host-{rank}"
        return path.read_text() if path.exists() else ""
