"""How many cores this process may use. A model's code carries a copy of this file, beside classifier.py."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable(root: Path = Path("/")) -> int:
    """Those that it may run on, or fewer if a container's quota gives it the time of fewer."""
    return max(1, min([_allowed(), *map(math.ceil, _quotas(root))]))


def limit_tensorflow() -> None:
    """Its own count ignores a quota. A size that has been chosen stays, as do pools that have been started."""
    import tensorflow as tf

    threading, count = tf.config.threading, usable()
    for pool in ("intra", "inter") if count < _allowed() else ():
        chosen = getattr(threading, f"get_{pool}_op_parallelism_threads")()
        if not chosen and f"TF_NUM_{pool.upper()}OP_THREADS" not in os.environ:
            with suppress(RuntimeError):
                getattr(threading, f"set_{pool}_op_parallelism_threads")(count)


def _allowed() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _quotas(root: Path) -> Iterator[float]:
    """In cores, of the process's control group and of each above it, in either version of cgroups."""
    try:
        groups = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return
    for _, controllers, path in groups:
        if controllers and "cpu" not in controllers.split(","):
            continue
        top, own = root / "sys/fs/cgroup" / ("cpu" if controllers else ""), Path(path.lstrip("/"))
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for group in (own, *own.parents):
            # No limit is written as max, or as -1.
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((top / group / name).read_text() for name in files).split())
                if quota > 0:
                    yield quota / period
