"""GPU settings are tested as far as the configuration that TensorFlow receives."""

import io
import json

import pytest
import tensorflow as tf
from support import command
from tensorflow.python.eager import context

from sightmill.core import InputError, storage
from sightmill.core.params import file as params_file
from sightmill.networks import catalogue
from sightmill.training import devices
from sightmill.training.devices import Placement


def runtime(**settings):
    return params_file.check({f"runtime.{name}": value for name, value in settings.items()}).runtime


@pytest.mark.parametrize(
    ("settings", "usable", "expected"),
    [
        ({}, 0, Placement("single", 1, ())),
        ({}, 1, Placement("single", 1, (0,))),
        ({}, 3, Placement("mirrored", 3, (0, 1, 2))),
        ({"gpus": [0, 2]}, 3, Placement("mirrored", 2, (0, 2))),
        ({"gpus": [2, 0]}, 3, Placement("mirrored", 2, (0, 2))),
        ({"gpus": []}, 3, Placement("single", 1, ())),
        ({"device": "/GPU:1"}, 3, Placement("single", 1, (1,))),
        ({"device": "/cpu:0"}, 3, Placement("single", 1, ())),
        ({"strategy": "mirrored"}, 0, Placement("mirrored", 2, ())),
        ({"replicas": 4}, 0, Placement("mirrored", 4, ())),
        ({"strategy": "multi_worker", "replicas": 2}, 3, Placement("multi_worker", 2, (0, 1))),
    ],
)
def test_placement_follows_params_and_hardware(settings, usable, expected):
    assert devices.place(runtime(**settings), usable) == expected


@pytest.mark.parametrize(
    ("settings", "usable", "message"),
    [
        ({"gpus": [0]}, 0, "runtime.gpus asks for GPU 0, but TensorFlow sees no GPU"),
        ({"device": "/gpu:2"}, 2, "runtime.device asks for GPU 2, but TensorFlow sees only 2"),
        ({"replicas": 4}, 2, "only 2 of the GPUs"),
    ],
)
def test_absent_gpu_is_an_error(settings, usable, message):
    with pytest.raises(InputError, match=message):
        devices.place(runtime(**settings), usable)


@pytest.mark.parametrize(
    ("flags", "settings", "usable", "expected"),
    [
        ("avx2 avx512_bf16", {}, 0, "bfloat16"),
        ("amx_bf16", {"model.name": "cnn", "runtime.precision": "bfloat16"}, 0, "bfloat16"),
        ("avx2", {}, 0, "float32"),
        ("avx512_bf16", {}, 1, "float32"),
        ("avx512_bf16", {"model.name": "resnet20"}, 0, "float32"),
        ("avx512_bf16", {"runtime.strategy": "multi_worker"}, 0, "float32"),
        ("avx512_bf16", {"runtime.precision": "float32"}, 0, "float32"),
    ],
)
def test_precision_follows_params_and_hardware(tmp_path, flags, settings, usable, expected):
    storage.write_bytes(tmp_path / "proc/cpuinfo", f"flags : {flags}\n".encode())
    params = params_file.check({"model.name": "resnet50", "image.height": 32, "image.width": 32} | settings)
    assert (
        devices.precision(
            params.runtime.precision, catalogue.find(params.model.name), devices.place(params.runtime, usable), tmp_path
        )
        == expected
    )


def test_bfloat16_is_refused_on_a_cpu_without_it(tmp_path):
    storage.write_bytes(tmp_path / "proc/cpuinfo", b"flags : avx2\n")
    with pytest.raises(InputError, match="AVX512-BF16 or AMX"):
        devices.precision("bfloat16", catalogue.find("cnn"), Placement("single", 1, ()), tmp_path)


def test_card_that_tensorflow_cannot_use_is_warned_of(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert devices.unusable_card_warning(0, tmp_path) is None
    (tmp_path / "proc/driver/nvidia/gpus/0000:01:00.0").mkdir(parents=True)
    assert "`gpu` extra" in devices.unusable_card_warning(0, tmp_path)
    assert devices.unusable_card_warning(1, tmp_path) is None


def test_settings_reach_the_run_config(tmp_path):
    settings = runtime(
        gpu_memory_fraction=0.3, inter_op_threads=3, intra_op_threads=5, soft_placement=False, log_placement=True
    )
    config = devices.run_config(settings, Placement("single", 1, (2,)), tmp_path, seed=7)
    session, gpu = config.session_config, config.session_config.gpu_options
    assert gpu.visible_device_list == "2"
    assert gpu.allow_growth is False
    assert gpu.per_process_gpu_memory_fraction == 0.3
    assert session.inter_op_parallelism_threads == 3
    assert session.intra_op_parallelism_threads == 5
    assert session.allow_soft_placement is False
    assert session.log_device_placement is True
    assert config.tf_random_seed == 7
    assert config.save_checkpoints_secs == 120
    assert config.train_distribute is None
    assert session.device_count["GPU"] == 1


@pytest.mark.parametrize("strategy", ["mirrored", "multi_worker"])
@pytest.mark.parametrize("share", [None, 0.3])
def test_whatever_reaches_the_cards_first_has_the_settings(monkeypatch, tmp_path, strategy, share):
    """A new eager context with three pretended cards. It, and each session, is traced in place of starting."""
    starts, eager = [], context.Context()

    class Started(Exception):
        pass

    def start_eagerly():
        starts.append(eager.config.gpu_options)
        raise Started

    def session(graph, config):
        starts.append(config.gpu_options)
        return io.StringIO()

    with monkeypatch.context() as patch:
        names = [b"/physical_device:CPU:0", *(b"/physical_device:GPU:%d" % number for number in range(3))]
        patch.setattr(context.pywrap_tfe, "TF_ListPhysicalDevices", lambda: names)
        patch.setattr(context, "_context", eager)
        patch.setattr(eager, "ensure_initialized", start_eagerly)
        patch.setattr(tf.compat.v1, "Session", session)
        settings = runtime(strategy=strategy, gpus=[2, 0], gpu_memory_fraction=share)
        devices.claim(settings, (placement := devices.place(settings, 3)).gpus)
        with pytest.raises(Started):
            devices.run_config(settings, placement, tmp_path, seed=0)
    wanted = devices.session_config(settings, placement).gpu_options
    assert {options.visible_device_list for options in (*starts, wanted)} == {"0,2"}
    assert starts[0].allow_growth == (share is None)
    assert starts[0].per_process_gpu_memory_fraction == (share or 0)


def test_gpu_memory_grows_by_default():
    assert devices.session_config(runtime(), Placement("single", 1, (0,))).gpu_options.allow_growth


@pytest.mark.parametrize(
    ("config", "strategy", "message"),
    [
        ({"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 0}}, "auto", "Set it to multi_worker"),
        ({"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 1}}, "multi_worker", "must look like"),
        ({"cluster": {"ps": ["a:1"]}, "task": {"type": "ps", "index": 0}}, "multi_worker", "must look like"),
    ],
)
def test_unusable_tf_config_is_explained(monkeypatch, config, strategy, message):
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    with pytest.raises(InputError, match=message):
        devices.place(runtime(strategy=strategy), 0)


@pytest.mark.slow
def test_doctor_says_what_would_be_used(workspace):
    params_file.write(workspace.params, {"runtime.strategy": "mirrored", "runtime.gpus": []})
    lines = [" ".join(line.split()) for line in command("sightmill", "doctor", cwd=workspace.root).stdout.splitlines()]
    assert {"tensorflow 2.15.1", "training would use mirrored, 2 replicas on the CPU"} <= set(lines)
    assert any(line.startswith("built with CUDA yes") for line in lines)
