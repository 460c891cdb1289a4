"""The type, range and default of each param. Their meanings are in the comments of params.yaml."""

import re
import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _is_a_codec(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError("no text encoding has that name") from None
    return name


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(str(error)) from None
    return pattern


def _as_class_name(text: str) -> str:
    """In the spelling that a source's names are brought to."""
    name = unicodedata.normalize("NFC", text).strip()
    if not name or min(name) < " ":
        raise ValueError("it is blank or has a control character")
    return name


# Each param's description completes the sentence "It must be ...".
def _whole(low: int, high: int, alternative: str = "") -> Any:
    return Field(description=f"a whole number from {low:,} to {high:,}{alternative}")


def _is(description: str) -> Any:
    return Field(description=description)


_number = BeforeValidator(_not_a_flag)
_any_case = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_as_list = BeforeValidator(lambda value: [] if value is None else value if isinstance(value, list) else [value])
_as_mapping = BeforeValidator(lambda value: {} if value is None else value)
Count = Annotated[int, _number, Field(ge=1, le=10**9)]
Share = Annotated[float, _number, Field(ge=0, lt=1)]
Fraction = Annotated[float, _number, Field(ge=0, le=1), _is("a number from 0 to 1 (0.9 is 90%)")]
Threads = Annotated[int, _number, Field(ge=0, le=1024), _whole(0, 1024)]
Side = Annotated[int, _number, Field(ge=8, le=2048), _whole(8, 2048)]
Flag = Annotated[bool, _is("true or false")]
Text = Annotated[str, Field(min_length=1)]
ClassName = Annotated[str, AfterValidator(_as_class_name)]
Grades = Annotated[list[ClassName], Field(min_length=2)]
BeamOption = Annotated[str, Field(pattern=r"^--\w")]
Pattern = Annotated[Text, AfterValidator(_compiles)]
Encoding = Annotated[Text, AfterValidator(_is_a_codec)]
Portion = Annotated[float, _number, Field(gt=0, le=1)]
_Limit = Annotated[float, _number, Field(gt=0, le=0.5)]
GpuNumber = Annotated[int, _number, Field(ge=0)]
Device = Annotated[str, Field(pattern=r"^/(cpu:0|gpu:\d+)$")]
Address = Annotated[str, Field(pattern=r"^((tcp|tls)://)?[^\s/@]+:\d{1,5}$")]
Block = Annotated[str, Field(pattern=r"^[a-z0-9-]+/[a-z0-9-]+$")]
# It is also part of git tags and of models:/ addresses.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$")]
Auto = Literal["auto"]
Split = Literal["train", "val", "test", "none"]
Metric = Literal["accuracy", "balanced_accuracy", "mean_average_precision"]
SHARE = "a number from 0 up to, but not including, 1"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class DataParams(Section):
    path: Annotated[str, Field(min_length=1), _is("the path of the images")] = "sample:digits"
    path_column: Annotated[Text, _is("a column's name, or auto")] = "auto"
    label_column: Annotated[Text, _is("a column's name, or auto")] = "auto"
    split_column: Annotated[Text | None, _is("a column's name, auto or null")] = "auto"
    group_column: Annotated[Text | None, _is("a column's name, auto or null")] = "auto"
    slice_columns: Annotated[Auto | Annotated[list[Text], _as_list], _is("a list such as [camera], [] or auto")] = (
        "auto"
    )
    split_names: Annotated[dict[Text, Split], _as_mapping, _is("a mapping such as {lernen: train, pruefen: test}")] = {}
    ignore: Annotated[list[Text], _as_list, _is("a list of files or folders such as [old, notes.csv]")] = []
    images: Annotated[Text | None, _is("a folder, or null")] = None
    group_pattern: Annotated[Pattern | None, _is("a regular expression such as '^(.+?)_', or null")] = None
    label_pattern: Annotated[Pattern | None, _is(r"a regular expression such as '^(.+?)\.', or null")] = None
    exclude_labels: Annotated[list[Text], _as_list, _is("a list such as [Not sure, other]")] = []
    rename_labels: Annotated[
        dict[ClassName, ClassName], _as_mapping, _is("a mapping of old names to new, such as {nick: dent, ding: dent}")
    ] = {}
    label_order: Annotated[Grades | None, _is("a list of two or more labels such as [low, medium, high], or null")] = (
        None
    )
    multi_label: Annotated[Auto | bool, _any_case, _is("true, false or auto")] = "auto"
    unlabelled: Flag = False
    good_label: Annotated[Text | None, _is("a class's name, auto or null")] = "auto"
    encoding: Annotated[Encoding | None, _is("an encoding such as cp1252, gbk or shift_jis, or null")] = None
    max_skipped: Fraction = 0.2

    @property
    def renames(self) -> dict[str, str]:
        """Those that change a name. No new name is also an old one, so applying them twice does no harm."""
        return {old: new for old, new in self.rename_labels.items() if old != new}


class SplitParams(Section):
    val: Annotated[float, _number, Field(gt=0, le=0.45), _is("above 0 and at most 0.45")] = 0.1
    test: Annotated[float, _number, Field(gt=0, le=0.45), _is("above 0 and at most 0.45")] = 0.2


class ImageParams(Section):
    height: Side = 16
    width: Side = 16
    bits: Annotated[int, _number, Field(ge=8, le=16), _whole(8, 16)] = 16


class PreprocessParams(Section):
    beam_options: Annotated[list[BeamOption], _is("a list such as [--runner=FnApiRunner]")] = ["--runner=FnApiRunner"]


class ModelParams(Section):
    # It is checked against the networks' files, which are a layer above.
    name: Annotated[Text, _any_case, _is("a network's name, such as resnet50")] = "cnn"
    trainable: Annotated[Literal["head", "last_stage", "all"], _any_case] = "all"
    weights: Annotated[str, Field(min_length=1), _is("auto, none, a .safetensors file or version:N")] = "auto"
    pooling: Annotated[Literal["auto", "max"], _any_case] = "auto"


class TrainParams(Section):
    epochs: Annotated[int, _number, Field(ge=1, le=10_000), _whole(1, 10_000)] = 10
    batch_size: Annotated[int, _number, Field(ge=2, le=65_536), _whole(2, 65_536)] = 32
    learning_rate: Annotated[float, _number, Field(gt=0, le=10), _is("above 0 and at most 10")] = 0.004
    optimizer: Annotated[Literal["adamw", "sgd"], _any_case] = "adamw"
    schedule: Annotated[Literal["cosine", "constant", "steps"], _any_case] = "cosine"
    warmup: Annotated[Share, _is(SHARE)] = 0.2
    weight_decay: Annotated[Share, _is(SHARE)] = 0.05
    label_smoothing: Annotated[Share, _is(SHARE)] = 0.1
    metric: Annotated[Literal[Auto, Metric], _any_case] = "auto"
    class_weights: Annotated[Auto | bool, _any_case, _is("true, false or auto")] = "auto"
    crop: Flag = False
    flip: Flag = False
    refit: Flag = False
    folds: Annotated[int, _number, Field(ge=1, le=20), _whole(1, 20)] = 1
    max_steps: Annotated[Count | None, _is("a whole number above 0, or null")] = None
    patience: Annotated[Count | None, _is("a whole number above 0, or null")] = None
    seed: Annotated[int, _number, Field(ge=0, lt=2**31), _whole(0, 2**31 - 1)] = 0


class RuntimeParams(Section):
    cluster: Annotated[Address | None, _is("a Dask scheduler's address, such as tls://host:8786, or null")] = None
    strategy: Annotated[Literal["auto", "single", "mirrored", "multi_worker"], _any_case] = "auto"
    replicas: Annotated[Auto | Annotated[Count, Field(le=64)], _any_case, _whole(1, 64, ", or auto")] = "auto"
    gpus: Annotated[Auto | list[GpuNumber], _any_case, _is("auto, or a list such as [0, 2]")] = "auto"
    gpu_memory_fraction: Annotated[Portion | None, _is("above 0 and at most 1, or null")] = None
    device: Annotated[Device | None, _any_case, _is("/cpu:0, /gpu:N or null")] = None
    precision: Annotated[Literal["auto", "float32", "bfloat16"], _any_case] = "auto"
    inter_op_threads: Threads = 0
    intra_op_threads: Threads = 0
    soft_placement: Flag = True
    log_placement: Flag = False
    checkpoint_seconds: Annotated[Count, _is("a whole number above 0")] = 120


class ExportParams(Section):
    recall_class: Annotated[Text | None, _is("a class's name, or null")] = None
    target_recall: Annotated[Portion, _is("above 0 and at most 1 (0.95 is 95%)")] = 0.95
    max_error: Annotated[_Limit | None, _is("above 0 and at most 0.5 (0.01 is 1%), or null")] = None
    false_alarms: Annotated[_Limit, _is("above 0 and at most 0.5 (0.05 is 5%)")] = 0.05


class GateParams(Section):
    min_accuracy: Fraction = 0
    margin: Annotated[Share, _is(f"{SHARE} (0.01 is one point)")] = 0.01
    max_class_fall: Fraction = 0.1
    new_class_recall: Fraction = 0.7
    manual_approval: Flag = False


class RetrainParams(Section):
    quiet_seconds: Annotated[int, _number, Field(ge=0, le=86_400), _whole(0, 86_400)] = 60
    max_removed: Fraction = 0.2
    warm_start: Flag = True
    base: Annotated[Count | None, _is("a version's number, or null")] = None


class RaceParams(Section):
    choose: Annotated[
        list[Annotated[Literal["size", "crop"], _any_case]], _is("a list such as [size, crop], or []")
    ] = []


class MonitorParams(Section):
    record: Flag = True
    window: Annotated[int, _number, Field(ge=30, le=100_000), _whole(30, 100_000)] = 1000
    keep_images: Flag = False
    unsure_below: Fraction = 0.8
    max_megabytes: Annotated[Count, _is("a whole number above 0")] = 500


class PruneParams(Section):
    keep: Annotated[Count, _is("a whole number above 0")] = 3


class NotifyParams(Section):
    block: Annotated[Block | None, _any_case, _is("a block's type/name, such as slack-webhook/alerts, or null")] = None


class RegistryParams(Section):
    name: Annotated[Name, _is("letters, digits, - and _")] = "classifier"


class Params(Section):
    data: DataParams = DataParams()
    split: SplitParams = SplitParams()
    image: ImageParams = ImageParams()
    preprocess: PreprocessParams = PreprocessParams()
    model: ModelParams = ModelParams()
    train: TrainParams = TrainParams()
    race: RaceParams = RaceParams()
    runtime: RuntimeParams = RuntimeParams()
    export: ExportParams = ExportParams()
    gate: GateParams = GateParams()
    retrain: RetrainParams = RetrainParams()
    monitor: MonitorParams = MonitorParams()
    prune: PruneParams = PruneParams()
    notify: NotifyParams = NotifyParams()
    registry: RegistryParams = RegistryParams()

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        train, runtime = self.train, self.runtime
        if runtime.strategy == "multi_worker" and train.patience is not None:
            raise ValueError(
                "train.patience cannot work with runtime.strategy multi_worker, which validates the epochs "
                "after the workers finish. Set train.patience=null; the best epoch is still the one exported"
            )
        if runtime.strategy == "single" and runtime.replicas not in ("auto", 1):
            raise ValueError("runtime.strategy single has one replica. Set runtime.replicas=auto, or another strategy")
        if runtime.device and (runtime.strategy not in ("auto", "single") or runtime.replicas not in ("auto", 1)):
            raise ValueError("runtime.device is for one replica. Set it to null, or runtime.strategy=single")
        return self

    @model_validator(mode="after")
    def _labels_agree(self) -> Self:
        renames, order = self.data.renames, self.data.label_order or []
        for old, new in renames.items():
            if new in renames:
                raise ValueError(
                    f"data.rename_labels renames {old} to {new}, and {new} to {renames[new]}, so a label of {new} "
                    "could mean either. Give each old name its final name, and use no old name as a new one"
                )
        for key, names in (("data.label_order", order), ("export.recall_class", [self.export.recall_class])):
            if stale := [name for name in renames if name in names]:
                raise ValueError(
                    f"{key} has {stale[0]}, which data.rename_labels renames to {renames[stale[0]]}. Use the new name"
                )
        if repeated := [name for name in order if order.count(name) > 1]:
            raise ValueError(f"data.label_order has {repeated[0]} more than once. List each grade once, lowest first")
        return self

    def flat(self) -> dict[str, Any]:
        return {f"{section}.{name}": value for section, values in self for name, value in values.model_dump().items()}
