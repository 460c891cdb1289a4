"""The type and range of each param. The defaults and their meanings are in params.yaml alone."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(str(error)) from None
    return pattern


# Each param's description completes the sentence "It must be ...".
def _whole(low: int, high: int, alternative: str = "") -> Any:
    return Field(description=f"a whole number from {low:,} to {high:,}{alternative}")


def _is(description: str) -> Any:
    return Field(description=description)


_number = BeforeValidator(_not_a_flag)
_any_case = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Count = Annotated[int, _number, Field(ge=1, le=10**9)]
Share = Annotated[float, _number, Field(ge=0, lt=1)]
Fraction = Annotated[float, _number, Field(ge=0, le=1), _is("a number from 0 to 1 (0.9 is 90%)")]
Threads = Annotated[int, _number, Field(ge=0, le=1024), _whole(0, 1024)]
Side = Annotated[int, _number, Field(ge=8, le=2048), _whole(8, 2048)]
Flag = Annotated[bool, _is("true or false")]
Text = Annotated[str, Field(min_length=1)]
Auto = Literal["auto"]
Metric = Literal["accuracy", "balanced_accuracy"]
SHARE = "a number from 0 up to, but not including, 1"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class DataParams(Section):
    path: Annotated[str, Field(min_length=1), _is("the path of the images")]
    path_column: Annotated[Text, _is("a column's name, or auto")]
    label_column: Annotated[Text, _is("a column's name, or auto")]
    split_column: Annotated[Text | None, _is("a column's name, auto or null")]
    group_column: Annotated[Text | None, _is("a column's name, auto or null")]
    images: Annotated[Text | None, _is("a folder, or null")]
    group_pattern: Annotated[
        Annotated[Text, AfterValidator(_compiles)] | None, _is("a regular expression such as '^(.+?)_', or null")
    ]
    max_skipped: Fraction


class SplitParams(Section):
    val: Annotated[float, _number, Field(gt=0, le=0.45), _is("above 0 and at most 0.45")]
    test: Annotated[float, _number, Field(gt=0, le=0.45), _is("above 0 and at most 0.45")]


class ImageParams(Section):
    height: Side
    width: Side
    bits: Annotated[int, _number, Field(ge=8, le=16), _whole(8, 16)]


class PreprocessParams(Section):
    beam_options: Annotated[list[Annotated[str, Field(pattern=r"^--\w")]], _is("a list such as [--runner=FnApiRunner]")]


class ModelParams(Section):
    name: Annotated[Literal["resnet50", "resnet18", "resnet20", "cnn"], _any_case]
    trainable: Annotated[Literal["head", "last_stage", "all"], _any_case]
    weights: Annotated[str, Field(min_length=1), _is("auto, none, a .safetensors file or version:N")]
    pooling: Annotated[Literal["auto", "max"], _any_case]


class TrainParams(Section):
    epochs: Annotated[int, _number, Field(ge=1, le=10_000), _whole(1, 10_000)]
    batch_size: Annotated[int, _number, Field(ge=2, le=65_536), _whole(2, 65_536)]
    learning_rate: Annotated[float, _number, Field(gt=0, le=10), _is("above 0 and at most 10")]
    optimizer: Annotated[Literal["adamw", "sgd"], _any_case]
    schedule: Annotated[Literal["cosine", "constant", "steps"], _any_case]
    warmup: Annotated[Share, _is(SHARE)]
    weight_decay: Annotated[Share, _is(SHARE)]
    label_smoothing: Annotated[Share, _is(SHARE)]
    metric: Annotated[Literal["auto", "accuracy", "balanced_accuracy"], _any_case]
    class_weights: Annotated[Auto | bool, _any_case, _is("true, false or auto")]
    crop: Flag
    flip: Flag
    max_steps: Annotated[Count | None, _is("a whole number above 0, or null")]
    patience: Annotated[Count | None, _is("a whole number above 0, or null")]
    seed: Annotated[int, _number, Field(ge=0, lt=2**31), _whole(0, 2**31 - 1)]


class RuntimeParams(Section):
    strategy: Annotated[Literal["auto", "single", "mirrored", "multi_worker"], _any_case]
    replicas: Annotated[Auto | Annotated[int, _number, Field(ge=1, le=64)], _any_case, _whole(1, 64, ", or auto")]
    gpus: Annotated[Auto | list[Annotated[int, _number, Field(ge=0)]], _any_case, _is("auto, or a list such as [0, 2]")]
    gpu_memory_fraction: Annotated[
        Annotated[float, _number, Field(gt=0, le=1)] | None, _is("above 0 and at most 1, or null")
    ]
    device: Annotated[
        Annotated[str, Field(pattern=r"^/(cpu:0|gpu:\d+)$")] | None, _any_case, _is("/cpu:0, /gpu:N or null")
    ]
    precision: Annotated[Literal["auto", "float32", "bfloat16"], _any_case]
    inter_op_threads: Threads
    intra_op_threads: Threads
    soft_placement: Flag
    log_placement: Flag
    checkpoint_seconds: Annotated[Count, _is("a whole number above 0")]


class ExportParams(Section):
    recall_class: Annotated[Text | None, _is("a class's name, or null")]
    target_recall: Annotated[float, _number, Field(gt=0, le=1), _is("above 0 and at most 1 (0.95 is 95%)")]
    tflite: Flag


class GateParams(Section):
    min_accuracy: Fraction
    margin: Annotated[Share, _is(f"{SHARE} (0.01 is one point)")]
    max_class_fall: Fraction
    new_class_recall: Fraction
    manual_approval: Flag


class RetrainParams(Section):
    quiet_seconds: Annotated[int, _number, Field(ge=0, le=86_400), _whole(0, 86_400)]
    max_removed: Fraction
    warm_start: Flag
    base: Annotated[Count | None, _is("a version's number, or null")]


class PruneParams(Section):
    keep: Annotated[Count, _is("a whole number above 0")]


class NotifyParams(Section):
    block: Annotated[
        Annotated[str, Field(pattern=r"^[a-z0-9-]+/[a-z0-9-]+$")] | None,
        _any_case,
        _is("a block's type and name, such as slack-webhook/alerts, or null"),
    ]


class RegistryParams(Section):
    # It is also part of git tags and of models:/ addresses.
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$"), _is("letters, digits, - and _")]


class Params(Section):
    data: DataParams
    split: SplitParams
    image: ImageParams
    preprocess: PreprocessParams
    model: ModelParams
    train: TrainParams
    runtime: RuntimeParams
    export: ExportParams
    gate: GateParams
    retrain: RetrainParams
    prune: PruneParams
    notify: NotifyParams
    registry: RegistryParams

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        model, train, runtime = self.model, self.train, self.runtime
        if runtime.strategy == "multi_worker" and train.patience is not None:
            raise ValueError(
                "train.patience cannot work with runtime.strategy multi_worker, which validates the epochs "
                "after the workers finish. Set train.patience=null; the best epoch is still the one exported"
            )
        if runtime.strategy == "single" and runtime.replicas not in ("auto", 1):
            raise ValueError("runtime.strategy single has one replica. Set runtime.replicas=auto, or another strategy")
        if runtime.device and (runtime.strategy not in ("auto", "single") or runtime.replicas not in ("auto", 1)):
            raise ValueError("runtime.device is for one replica. Set it to null, or runtime.strategy=single")
        if model.name in ("resnet50", "resnet18") and min(self.image.height, self.image.width) < 32:
            raise ValueError(
                f"{model.name} needs images of at least 32x32, and was pretrained at 224x224. "
                "Set image.height=224 and image.width=224"
            )
        return self

    def flat(self) -> dict[str, Any]:
        return {
            f"{section}.{name}": value
            for section, values in self.model_dump().items()
            for name, value in values.items()
        }
