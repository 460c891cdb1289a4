"""This host's place in a cluster, from TF_CONFIG. Reading it needs no TensorFlow."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sightmill.core import InputError


@dataclass(frozen=True)
class Member:
    # 0 is the chief: the task of that name, or else the first worker.
    rank: int
    size: int


def member() -> Member | None:
    if not os.environ.get("TF_CONFIG"):
        return None
    try:
        # Some platforms set it to this for a job of one host.
        if (config := json.loads(os.environ["TF_CONFIG"])) == {}:
            return None
        cluster, task = config["cluster"], config["task"]
        tasks = [(job, index) for job in ("chief", "worker") for index in range(len(cluster.get(job, ())))]
        if set(cluster) <= {"chief", "worker"}:
            return Member(tasks.index((task["type"], task["index"])), len(tasks))
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(
        'TF_CONFIG must look like {"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", '
        '"index": 0}}, with only worker and chief tasks. Correct it, or unset it.'
    )


def rank() -> int:
    return found.rank if (found := member()) else 0


@contextmanager
def without_tf_config() -> Iterator[None]:
    """Hide TF_CONFIG, which a RunConfig would otherwise read, to work in this process alone."""
    config = os.environ.pop("TF_CONFIG", None)
    try:
        yield
    finally:
        if config is not None:
            os.environ["TF_CONFIG"] = config
