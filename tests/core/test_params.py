import pytest
from ruamel.yaml import YAML
from support import CHECKOUT, make_workspace, write_classes

from sightmill.core import InputError
from sightmill.core.params import file as params_file
from sightmill.networks import catalogue
from sightmill.workspace import presets
from sightmill.workspace.survey import SAMPLE_SURVEY, Survey

DEFAULTS = (CHECKOUT / "params.yaml").read_text()


def load(tmp_path, content):
    path = tmp_path / "params.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return params_file.load(path)


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("train.epoch", "train.epochs"),
        ("trian.epochs", "train.epochs"),
        ("epochs", "train.epochs"),
        ("Train.Epochs", "train.epochs"),
        ("model.epochs", "train.epochs"),
        ("train.lr", "train.learning_rate"),
        ("train.batchsize", "train.batch_size"),
    ],
)
def test_unknown_param_suggests_the_nearest(key, meant):
    with pytest.raises(InputError, match=rf"no param {key}\. Did you mean {meant}\?"):
        params_file.check({key: 1})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epochs=0", "train.epochs is 0. It must be a whole number from 1"),
        ("train.epochs=2.5", "train.epochs is 2.5"),
        ("train.epochs=true", "train.epochs is True"),
        ("train.epochs=", "train.epochs is empty"),
        ("train.learning_rate=.nan", "train.learning_rate is nan"),
        ("train.learning_rate=0,001", "train.learning_rate is '0,001'"),
        ("gate.margin=1", "0.01 is one point"),
        ("train.optimizer=adam", "one of adamw, sgd. Did you mean adamw"),
        ("runtime.gpus=first", "auto, or a list"),
        ("runtime.cluster=http://host:8787/status", "a Dask scheduler's address"),
        ("registry.name=a' or '1", "letters, digits"),
        ("train=3", "is a section"),
        ("train.epochs", "key=value"),
    ],
)
def test_bad_value_is_named_with_what_it_must_be(override, message):
    with pytest.raises(InputError, match=message):
        params_file.check(params_file.parse_overrides([override]))


@pytest.mark.parametrize(
    ("name", "message"),
    [("resnet51", "one of cnn, .*resnet50. Did you mean resnet50"), ("resnet50", "Set image.height=224")],
)
def test_what_only_a_network_knows_is_checked_too(name, message):
    with pytest.raises(InputError, match=message):
        catalogue.check_size(catalogue.find(name), params_file.check({}).image)


def test_params_yaml_explains_every_param_and_shows_its_default():
    assert params_file.read(CHECKOUT / "params.yaml") == params_file.defaults()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("export:\n  # Its own.\n  tflite: 1  # Too.\n  # Kept.\n  b: 2\n", "export:\n  # Kept.\n  b: 2\n"),
        (
            "export:\n  b: 2  # Kept.\n  # Its own.\n  tflite:\n\n# Kept.\nc:\n",
            "export:\n  b: 2  # Kept.\n\n# Kept.\nc:\n",
        ),
        ("export:\n  tflite:\n  - 1\n  - [2,\n     3]\n  b: 2\n", "export:\n  b: 2\n"),
        ("# Kept.\nexport: {tflite: 1, b: null}\n", "# Kept.\nexport: {b: null}\n"),
        ("export:\n  b: 2\nc:\n  tflite: 1\n", "export:\n  b: 2\nc:\n  tflite: 1\n"),
    ],
    ids=["first", "last", "lines", "braces", "absent"],
)
def test_dropping_a_param_takes_only_its_own_comment(tmp_path, before, after):
    (path := tmp_path / "params.yaml").write_text(before)
    params_file.drop_retired(path)
    assert path.read_text() == after


def test_retired_param_in_an_old_file_is_passed_over_and_a_command_that_sets_it_is_told_what_to_use(tmp_path):
    (path := tmp_path / "params.yaml").write_text("export:\n  tflite: true\n")
    assert params_file.load(path) == params_file.check({})
    with pytest.raises(InputError, match="sightmill export OUT --format tflite"):
        params_file.check({"export.tflite": True})


def test_early_stopping_is_refused_under_multi_worker():
    with pytest.raises(InputError, match=r"train\.patience=null"):
        params_file.check({"runtime.strategy": "multi_worker", "train.patience": 2})


@pytest.mark.parametrize(
    "content",
    [
        DEFAULTS.replace("\n", "\r\n"),
        "\ufeff" + DEFAULTS,
        DEFAULTS.replace("name: cnn", "name: CNN"),
        DEFAULTS.replace("0.004", "4e-3"),
        DEFAULTS.replace("epochs: 10", 'epochs: "10"'),
        DEFAULTS.replace("flip: false", "flip: No"),
        DEFAULTS.replace("  seed: 0\n", ""),
    ],
    ids=["crlf", "bom", "capitals", "exponent", "quoted", "no", "omitted"],
)
def test_params_as_people_type_them_mean_the_same(tmp_path, content):
    assert content != DEFAULTS
    assert load(tmp_path, content) == params_file.check({})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("train:\n\tepochs: 3\n", "line 2"),
        ("train:\n  epochs: 3\n  epochs: 4\n", "duplicate key"),
        ("train.epochs: 3\n", "indented under `train:`"),
        ("", "no sections"),
        (DEFAULTS.encode("utf-16"), "UTF-8"),
    ],
    ids=["tab", "twice", "dotted", "empty", "utf-16"],
)
def test_unusable_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


def test_writing_a_param_changes_only_its_line(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text(DEFAULTS)
    params_file.write(path, {"train.epochs": 3})
    assert path.read_text() == DEFAULTS.replace("epochs: 10", "epochs: 3")


@pytest.mark.parametrize("name", ["007", "1.10", "1e3", "0x1F", "true", "2024-10-01", "1_000"])
def test_names_that_look_like_other_values_stay_as_typed(tmp_path, name):
    keys = ("export.recall_class", "data.path", "data.label_column")
    (typed := tmp_path / "typed.yaml").write_text(f"export:\n  recall_class: {name}\ndata:\n  path: {name}\n")
    params_file.write(typed, {"train.epochs": 3})
    (given := tmp_path / "given.yaml").write_text(DEFAULTS)
    params_file.write(given, params_file.parse_overrides(f"{key}={name}" for key in keys))
    assert [params_file.load(typed).flat()[key] for key in keys[:2]] == [name] * 2
    assert [params_file.load(given).flat()[key] for key in keys] == [name] * 3


def test_every_param_is_listed_by_a_stage_but_those_that_only_flows_read():
    stages = YAML(typ="safe").load(CHECKOUT / "dvc.yaml")["stages"].values()
    listed = {name for stage in stages for name in stage.get("params", ())}
    unlisted = [key for key in params_file.defaults() if not {key, key.partition(".")[0]} & listed]
    # It says only where the work is done.
    unlisted.remove("runtime.cluster")
    assert {key.partition(".")[0] for key in unlisted} == {"race", "retrain", "monitor", "prune", "notify"}


@pytest.mark.parametrize(
    ("survey", "chosen", "expected"),
    [
        (Survey(900, 3000, 4000, True), {}, ("dinov2_small", "head", 224)),
        (Survey(900, 3000, 4000, True), {"image.height": 448}, ("dinov2_small", "head", 224)),
        (Survey(900, 3000, 4000, True), {"model.trainable": "head"}, ("dinov2_small", "head", 224)),
        (Survey(900, 3000, 4000, True), {"model.name": "resnet50"}, ("resnet50", "last_stage", 224)),
        (Survey(50_000, 32, 32, True), {}, ("resnet20", "all", 32)),
        (Survey(60_000, 28, 28, False), {}, ("cnn", "all", 28)),
        (Survey(900, 100, 400, True), {"model.name": "cnn"}, ("cnn", "all", 16)),
        (Survey(900, 32, 32, True), {"model.name": "resnet18", "model.trainable": "head"}, ("resnet18", "head", 224)),
    ],
)
def test_preset_suits_the_images_and_the_chosen_network(survey, chosen, expected):
    params = params_file.check(presets.choose(survey, chosen).settings)
    name, trainable, height = expected
    assert params.model.name == name
    assert params.model.trainable == trainable
    assert params.image.height == height


def test_size_that_the_network_for_photos_cannot_take_is_refused(tmp_path):
    photos = write_classes(tmp_path / "photos", 3, size=(100, 100))
    with pytest.raises(InputError, match=r"dinov2_small needs .* multiples of 14.*image\.height=322"):
        make_workspace(tmp_path / "ws", photos, {"image.height": 320})


def test_small_dataset_gets_more_epochs():
    few, many = (presets.choose(Survey(n, 500, 500, True), {}).settings["train.epochs"] for n in (1000, 5000))
    assert few == 32
    assert many == 10


def test_sample_needs_no_download():
    assert presets.choose(SAMPLE_SURVEY, {}).settings["model.name"] == params_file.check({}).model.name == "cnn"
