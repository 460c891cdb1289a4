import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from PIL import Image
from support import make_workspace, run_stages, set_params, write_classes

from sightmill.artifacts import Analysis
from sightmill.core import InputError, errors
from sightmill.preprocessing.job import pipeline_for


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    """Dark, lopsided training images and bright held-out ones."""
    folder = tmp_path_factory.mktemp("analysed")
    write_classes(folder / "images/train", 12, {"ä b": (60, 30, 90)})
    write_classes(folder / "images/train", 4, {"007": (30, 60, 30)})
    for split in ("val", "test"):
        write_classes(folder / "images" / split, 5, {"ä b": (250,) * 3, "007": (240,) * 3, "new": (230,) * 3}, split)
    workspace = make_workspace(folder / "ws", folder / "images")
    run_stages(workspace, last="preprocess")
    return workspace


def test_pixel_statistics_come_from_the_training_split_alone(analysed):
    pixels = np.stack([np.asarray(Image.open(path)) / 255 for path in analysed.images.glob("train/*/*")])
    found = Analysis.read(analysed.transform).pixels
    assert found.mean == pytest.approx(pixels.mean(axis=(0, 1, 2)), abs=1e-4)
    assert found.deviation == pytest.approx(pixels.std(axis=(0, 1, 2)), abs=1e-4)


def test_classes_and_their_weights_come_from_the_training_split_alone(analysed):
    assert Analysis.read(analysed.transform).classes == ["ä b", "007"]
    png = next(analysed.images.rglob("*.png")).read_bytes()
    graph = tft.TFTransformOutput(str(analysed.transform))
    transformed = graph.transform_raw_features(
        {"label": tf.constant(["007", "ä b", "new"]), "image": tf.constant([png] * 3)}
    )
    assert transformed["class_id"].numpy().tolist() == [1, 0, -1]
    assert transformed["class_weight"].numpy() == pytest.approx([2, 2 / 3, 0])


@pytest.mark.soak
def test_multi_process_runner_finds_the_same(prepared):
    expected = Analysis.read(prepared.transform)
    options = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]
    set_params(prepared, {"preprocess.beam_options": options})
    run_stages(prepared, "preprocess", "preprocess")
    assert Analysis.read(prepared.transform) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--runner=DataflowRunner", "cannot read or write the workspace's files"),
        ("--runner=apache_beam.runners.dask.dask_runner.DaskRunner", "cannot run tf.Transform"),
        ("--direct_num_workers=many", "not of the right kind"),
        ("--runner=no.such.Runner", "No module named 'no'"),
        ("--runner=FlinkRunner --environment_type=PROCESS", "validations errors: .*process_command"),
    ],
)
def test_runner_that_cannot_work_is_refused_with_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        pipeline_for(options.split())


@pytest.mark.parametrize(
    "options",
    [
        "--runner=FlinkRunner",
        "--runner=SparkRunner",
        "--runner=FlinkRunner --flink_master=cluster:8081 --environment_type=EXTERNAL --environment_config=pool:50000",
        "--runner=PortableRunner --job_endpoint=cluster:8099 --environment_type=LOOPBACK",
    ],
)
def test_runner_whose_workers_can_have_sightmill_is_accepted(options):
    assert type(pipeline_for(options.split()).runner).__name__ in options


@pytest.mark.parametrize("options", ["", "--direct_num_workers=2", "--runner=DirectRunner", "--runner=direct"])
def test_beam_is_never_left_to_pick_a_runner(options):
    assert type(pipeline_for(options.split()).runner).__name__ == "FnApiRunner"


def test_error_of_a_beam_worker_is_given_without_its_traceback():
    said = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    g()\nOSError: no such shard\n'
    assert str(errors.explain(RuntimeError(said))) == "RuntimeError: OSError: no such shard"
