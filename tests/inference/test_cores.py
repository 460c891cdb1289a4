"""A container's quota limits the cores that are counted."""

import os

import pytest
from support import command

from sightmill.inference import cores


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 16),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/pod/own", {"pod/cpu.max": "200000 100000", "pod/own/cpu.max": "max 100000", "other/cpu.max": "1 1"}, 2),
        ("4:cpu,cpuacct:/docker/a", {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        (None, {}, 16),
    ],
)
def test_usable_cores_are_the_least_of_the_affinity_and_the_quotas(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.usable(tmp_path) == expected


@pytest.mark.slow
def test_quota_sizes_the_pools_of_tensorflow_that_the_user_has_not():
    script = """
import os
from sightmill.core.params.schema import RuntimeParams
from sightmill.inference import cores
from sightmill.training import devices
cores._allowed, cores._quotas = lambda: 16, lambda root: [2.5]
os.environ.pop("TF_NUM_INTRAOP_THREADS", None)
devices.claim(runtime := RuntimeParams(inter_op_threads=5), [])
config = devices.session_config(runtime, devices.place(runtime, 0))
print(config.intra_op_parallelism_threads, config.inter_op_parallelism_threads)
"""
    assert command("python", "-c", script).stdout.split() == ["3", "5"]
