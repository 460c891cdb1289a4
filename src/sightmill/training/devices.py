"""From the runtime params and the hardware to a strategy, a ConfigProto and a RunConfig."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from sightmill.core import InputError
from sightmill.core.params.schema import RuntimeParams
from sightmill.inference import cores
from sightmill.networks.spec import Network
from sightmill.training import tf_config

_DEFAULT_REPLICAS = 2
# The NVIDIA driver lists cards here, and WSL 2 passes them through a device of its own.
_CARD_SIGNS = ("proc/driver/nvidia/gpus/*", "dev/dxg")
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16"}
_GPU_FIX = "Install Sightmill with its `gpu` extra; `sightmill doctor` shows what TensorFlow sees."


@dataclass(frozen=True)
class Placement:
    strategy: str
    # Processes under multi_worker; devices otherwise.
    replicas: int
    # Card numbers. TensorFlow renumbers these from /gpu:0.
    gpus: tuple[int, ...]

    @property
    def alone(self) -> "Placement":
        return Placement("single", 1, self.gpus)

    @property
    def devices(self) -> list[str]:
        """Those of this process."""
        if self.gpus:
            return [f"/gpu:{number}" for number in range(len(self.gpus))]
        return [f"/cpu:{number}" for number in range(self.replicas if self.strategy == "mirrored" else 1)]

    def __str__(self) -> str:
        hardware = f"GPU {', '.join(map(str, self.gpus))}" if self.gpus else "the CPU"
        return f"{self.strategy}, {self.replicas} replica{'s' * (self.replicas > 1)} on {hardware}"


def usable_gpus() -> list[str]:
    cards = tf.config.list_physical_devices("GPU")
    return [tf.config.experimental.get_device_details(card).get("device_name", card.name) for card in cards]


def cuda_build() -> str | None:
    return f"yes, {tf.sysconfig.get_build_info()['cuda_version']}" if tf.test.is_built_with_cuda() else None


def unusable_card_warning(usable: int, root: Path = Path("/")) -> str | None:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if usable or hidden or not any(next(root.glob(sign), None) for sign in _CARD_SIGNS):
        return None
    return f"This machine has a GPU that TensorFlow cannot use, so training runs on the CPU. {_GPU_FIX}"


def place(runtime: RuntimeParams, usable: int) -> Placement:
    """Decide what to train on, given the number of GPUs that TensorFlow can use."""
    gpus = _cards(runtime, usable)
    asked = None if runtime.replicas == "auto" else int(runtime.replicas)
    strategy: str = runtime.strategy
    if member := tf_config.member():
        if strategy != "multi_worker":
            raise InputError(
                f"TF_CONFIG is set, but runtime.strategy is {strategy}. Set it to multi_worker, or unset TF_CONFIG."
            )
        return Placement(strategy, member.size, gpus)
    if strategy == "auto":
        strategy = "mirrored" if (asked or len(gpus)) > 1 else "single"
    if strategy == "single":
        return Placement(strategy, 1, gpus[:1])
    replicas = asked or len(gpus) or _DEFAULT_REPLICAS
    if 0 < len(gpus) < replicas:
        raise InputError(
            f"runtime.replicas is {replicas}, but only {len(gpus)} of the GPUs can be used. "
            "Lower it, or set runtime.gpus=[] to train on the CPU."
        )
    return Placement(strategy, replicas, gpus[:replicas])


def precision(asked: str, network: Network, placement: Placement, root: Path = Path("/")) -> str:
    """`auto` keeps a cluster in float32, since other hosts may lack bfloat16."""
    able = not placement.gpus and not _BFLOAT16_FLAGS.isdisjoint((root / "proc/cpuinfo").read_text().split())
    if asked == "bfloat16" and not able:
        raise InputError(
            "runtime.precision is bfloat16, which is for training on a CPU with AVX512-BF16 or AMX. Set it to auto."
        )
    if asked != "auto":
        return asked
    return "bfloat16" if able and network.bfloat16 and placement.strategy == "single" else "float32"


def _cards(runtime: RuntimeParams, usable: int) -> tuple[int, ...]:
    if runtime.device:
        setting, asked = "runtime.device", [int(runtime.device[5:])] if "gpu" in runtime.device else []
    elif runtime.gpus == "auto":
        return tuple(range(usable))
    else:
        setting, asked = "runtime.gpus", list(runtime.gpus)
    if absent := [card for card in asked if card >= usable]:
        seen = f"only {usable}, numbered from 0" if usable else "no GPU"
        fix = "Choose one of those." if usable else f"Remove that setting to use the CPU. Or: {_GPU_FIX}"
        raise InputError(f"{setting} asks for GPU {absent[0]}, but TensorFlow sees {seen}. {fix}")
    # TensorFlow's eager side numbers the cards in this order whatever it is given, and sessions must agree with it.
    return tuple(sorted(set(asked)))


def claim(runtime: RuntimeParams, gpus: Sequence[int]) -> None:
    """Give TensorFlow's eager side the sessions' settings. Whichever starts first fixes them for the process."""
    if runtime.inter_op_threads:
        tf.config.threading.set_inter_op_parallelism_threads(runtime.inter_op_threads)
    if runtime.intra_op_threads:
        tf.config.threading.set_intra_op_parallelism_threads(runtime.intra_op_threads)
    cores.limit_tensorflow()
    # Features that a GPU caches must be those that the export makes on a CPU.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    if cards := tf.config.list_physical_devices("GPU"):
        tf.config.set_visible_devices([cards[number] for number in gpus], "GPU")
        for number in gpus:
            if runtime.gpu_memory_fraction is None:
                tf.config.experimental.set_memory_growth(cards[number], True)
    if gpus and runtime.gpu_memory_fraction is not None:
        # The eager side has no setting for a share, and making a strategy starts it. So a session goes first.
        tf.compat.v1.Session(
            graph=tf.Graph(), config=session_config(runtime, Placement("single", 1, tuple(gpus)))
        ).close()


def session_config(runtime: RuntimeParams, placement: Placement) -> tf.compat.v1.ConfigProto:
    return tf.compat.v1.ConfigProto(
        device_count={"CPU": 1 if placement.gpus else len(placement.devices), "GPU": len(placement.gpus)},
        inter_op_parallelism_threads=runtime.inter_op_threads or tf.config.threading.get_inter_op_parallelism_threads(),
        intra_op_parallelism_threads=runtime.intra_op_threads or tf.config.threading.get_intra_op_parallelism_threads(),
        allow_soft_placement=runtime.soft_placement,
        log_device_placement=runtime.log_placement,
        gpu_options=tf.compat.v1.GPUOptions(
            visible_device_list=",".join(map(str, placement.gpus)),
            allow_growth=runtime.gpu_memory_fraction is None,
            per_process_gpu_memory_fraction=runtime.gpu_memory_fraction or 0,
        ),
    )


def strategy(placement: Placement) -> tf.distribute.Strategy | None:
    distribute = tf.compat.v1.distribute
    if placement.strategy == "multi_worker":
        return distribute.experimental.MultiWorkerMirroredStrategy()
    if placement.strategy == "single":
        # The session sees one device. A strategy's iterator would add a tuner, which can hold up its end by a minute.
        return None
    return distribute.MirroredStrategy(
        placement.devices,
        # The default is NCCL, which is for GPUs alone.
        cross_device_ops=None if placement.gpus else tf.distribute.ReductionToOneDevice(),
    )


def run_config(runtime: RuntimeParams, placement: Placement, folder: Path, seed: int) -> tf.estimator.RunConfig:
    # Made eagerly, a strategy would look for devices and start servers that belong to the Estimator's sessions.
    with tf.Graph().as_default():
        distribution = strategy(placement)
    return tf.estimator.RunConfig(
        model_dir=str(folder),
        tf_random_seed=seed,
        train_distribute=distribution,
        session_config=session_config(runtime, placement),
        save_checkpoints_secs=runtime.checkpoint_seconds,
        keep_checkpoint_max=2,
        checkpoint_save_graph_def=False,
        save_summary_steps=25,
        log_step_count_steps=None,
    )
