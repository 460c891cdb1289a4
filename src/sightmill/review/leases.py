"""Who has which images on their screen, so that nobody else is shown them meanwhile."""

import threading
import time
from collections.abc import Callable, Sequence

# A person's images are freed after so long without a step.
SECONDS = 600


class Leases:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.RLock()
        # By person: the digests in each view, and when they last took any.
        self._held, self._seen = dict[str, dict[str, list[str]]](), dict[str, float]()

    def of_others(self, person: str) -> set[str]:
        with self._lock:
            for gone in [name for name, seen in self._seen.items() if self._clock() - seen > SECONDS]:
                del self._held[gone], self._seen[gone]
            views = (view for name, held in self._held.items() if name != person for view in held.values())
            return {digest for view in views for digest in view}

    def take(self, person: str, view: str, digests: Sequence[str], keep: int = 0) -> list[str]:
        """Those that nobody else has. They replace what the person had in this view, but for the last `keep`."""
        with self._lock:
            others = self.of_others(person)
            if (free := [digest for digest in digests if digest not in others]) or not digests:
                held = self._held.setdefault(person, {})
                before = [digest for digest in held.get(view, []) if digest not in free]
                held[view], self._seen[person] = [*before[max(0, len(before) - keep) :], *free], self._clock()
            return free
