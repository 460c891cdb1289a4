import json
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageOps
from pydantic import TypeAdapter
from support import command, copy_workspace

from sightmill.api.exports import Result, export
from sightmill.artifacts import Exported, Results
from sightmill.core import Failure, InputError
from sightmill.exporting import agreement, example, folder, lite_model, onnx_model, rounding
from sightmill.inference.classifier import OneLabel, Scores
from sightmill.inference.normalise import normalise
from sightmill.training import pixel_graph


def test_export_replaces_only_its_own_files_and_one_that_disagrees_leaves_nothing(trained, tmp_path, monkeypatch):
    for _ in "12":
        export(trained, "1", out := tmp_path / "out", "savedmodel", int8=False)
    (out / "servo/notes.txt").write_text("mine")
    for target, cause in ((out, "such as servo/notes.txt"), (trained.reports / "out", "runs overwrite")):
        with pytest.raises(InputError, match=cause):
            export(trained, "1", target, "onnx", int8=False)
    (out / "servo/notes.txt").unlink()

    standardise, before = pixel_graph.standardise, folder.contents(tmp_path)
    monkeypatch.setattr(pixel_graph, "standardise", lambda *given: -standardise(*given))
    for target, int8 in ((out, False), (tmp_path / "new/out", True)):
        with pytest.raises(Failure, match="disagrees with the original"):
            export(trained, "1", target, "tflite", int8)
    assert folder.contents(tmp_path) == before
    assert list(tmp_path.iterdir()) == [out]


def test_large_products_are_computed_in_8_bits(tmp_path):
    generator = np.random.default_rng(0)
    with tf.Graph().as_default() as graph:
        x = tf.reshape(tf.cast(tf.compat.v1.placeholder(tf.uint8, [None, 16, 16, 3], "pixels"), tf.float32), [-1, 768])
        for shape in ((768, 256), (256, 3)):
            x = tf.nn.gelu(tf.tanh(x / 100)) @ generator.normal(0, 1, shape).astype(np.float32)
        tf.argmax(tf.nn.softmax(x, name="probabilities"), 1, name="label")
    pixels, answers = {"pixels": generator.integers(0, 256, (1, 16, 16, 3), np.uint8)}, []
    for int8 in (False, True):
        onnx_model.convert(graph.as_graph_def(), ["probabilities", "label"], path := tmp_path / f"{int8}.onnx", int8)
        assert [node.op_type for node in onnx.load(path).graph.node].count("MatMulInteger") == int8
        (options := onnxruntime.SessionOptions()).optimized_model_filepath = str(tmp_path / "optimised.onnx")
        answers.append(onnxruntime.InferenceSession(path, options).run(["probabilities"], pixels)[0])
        assert "Erf" not in [node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node]
    assert answers[1] == pytest.approx(answers[0], abs=0.03)


@pytest.mark.parametrize("interpreter", [Interpreter, tf.lite.Interpreter])
def test_small_rows_survive_8_bits_in_old_and_new_runtimes(interpreter):
    generator = np.random.default_rng(0)

    def weights(*shape):
        return generator.normal(0, shape[-2] ** -0.5, shape).astype(np.float32)

    # As a transformer's learned scale on each branch, which the converter folds into the matrix.
    sizes = np.geomspace(0.005, 1, 128, dtype=np.float32)
    with tf.Graph().as_default() as graph:
        x = tf.cast(tf.compat.v1.placeholder(tf.uint8, [1, 4, 4, 512], "pixels"), tf.float32) / 128 - 1
        x = tf.nn.depthwise_conv2d(x, weights(3, 3, 512, 1) / 50, [1] * 4, "SAME")
        x = tf.reshape(tf.nn.conv2d(x, weights(1, 1, 512, 64), 1, "SAME"), [16, 64])
        x = tf.nn.relu(tf.nn.bias_add(x @ (weights(64, 128) * sizes), sizes / 2))
        tf.identity(tf.reshape(x, [1, -1]) @ weights(2048, 32), "heat")
        tf.identity(x, "probabilities")
    whole, pixels = pixel_graph.to_tflite(graph.as_graph_def()), generator.integers(0, 256, (1, 4, 4, 512), np.uint8)
    answers = []
    for content in (whole, small := lite_model.quantised(whole)):
        (model := interpreter(model_content=content)).allocate_tensors()
        model.set_tensor(model.get_input_details()[0]["index"], pixels)
        model.invoke()
        answers.append([model.get_tensor(output["index"]) for output in model.get_output_details()])
    (rows, head), (rounded_rows, rounded_head) = answers
    assert np.abs((rounded_rows - rows) / sizes).max() < 0.05 * (rows / sizes).max()
    assert np.abs(rounded_head - head).max() < 0.05 * np.abs(head).max()
    assert len(small) < 0.3 * len(whole)


def test_rounding_errors_cancel_in_each_kernel_and_each_channel():
    weights = np.random.default_rng(0).normal(0, 1, (8, 3, 3, 64)).astype(np.float32)
    weights[0] = 0
    values, scales = rounding.rounded(weights, outputs=0, inputs=3)
    errors = values - weights / scales[:, None, None, None]
    assert np.abs(values[1:]).max((1, 2, 3)).min() >= 126
    assert max(np.abs(errors).max(), np.abs(errors.sum((1, 2))).max()) < 1
    assert np.abs(errors.sum((1, 2, 3))).max() < 0.501


def test_scores_in_8_bits_are_the_files_own_on_the_test_images_that_remain(trained, tmp_path, monkeypatch):
    standardise = pixel_graph.standardise
    monkeypatch.setattr(pixel_graph, "standardise", lambda *given: -standardise(*given))
    monkeypatch.setattr(agreement, "_MOST_CHANGED", 1)
    monkeypatch.setattr(agreement, "_MOST_MEAN_DIFFERENCE", 9)
    first, *others = Results.read(trained.results).answers
    workspace = copy_workspace(trained.root, tmp_path / "ws")
    (workspace.images / first.path).unlink()
    result = export(workspace, "1", tmp_path / "out", "tflite", int8=True)
    assert result.scores.original["accuracy"] == 1
    assert result.scores.exported["accuracy"] == result.agreement.same_labels / len(others) < 0.5
    assert f"on {len(others)} of the version's {len(others) + 1} test images" in str(result.scores)
    assert TypeAdapter(Result).validate_json(TypeAdapter(Result).dump_json(result)) == result


@pytest.mark.parametrize(("height", "width"), [(16, 16), (224, 224), (56, 448)])
def test_example_shows_each_usual_mistake_in_a_port(tmp_path, height, width):
    reader = partial(normalise, height=height, width=width)
    example.write_image(tmp_path, SimpleNamespace(height=height, width=width, normalise=reader))
    stored, expected = Image.open(tmp_path / example.IMAGE), np.array(Image.open(tmp_path / example.PIXELS), int)
    upright, size = ImageOps.exif_transpose(stored), (width, height)

    def passes(pixels):
        return np.abs(np.array(pixels) - expected).mean() < example.TOLERANCE

    right = upright.resize(size)
    assert passes(right)
    assert passes(upright.resize(size, Image.Resampling.LANCZOS))
    mistakes = {
        "blue first": np.array(right)[..., ::-1],
        "not turned": stored.resize(size),
        "turned the other way": right.rotate(180),
        "mirrored": ImageOps.mirror(right),
        "cropped": ImageOps.fit(upright, size),
        "padded": ImageOps.pad(upright, size),
        "nearest": upright.resize(size, Image.Resampling.NEAREST),
        "not smoothed": tf.image.resize(np.array(upright), (height, width), "bicubic"),
        "bilinear, not smoothed": tf.image.resize(np.array(upright), (height, width)),
    }
    assert [name for name, pixels in mistakes.items() if passes(pixels)] == []
    corners = expected[[0, 0, -1], [0, -1, 0]]
    assert corners.argmax(1).tolist() == [0, 1, 2]


def test_exported_folder_is_a_model_for_commands_and_shows_runners_up(trained, tmp_path):
    export(trained, "1", tmp_path / "out", "onnx", int8=False)
    shutil.copy(trained.images / "red/0.png", tmp_path)
    arguments = ["0.png", "--top", 2]
    table, csv, text = (
        command("sightmill", "predict", *arguments, "--model", "out", "--format", kind, cwd=tmp_path).stdout
        for kind in ("table", "csv", "json")
    )
    assert text == command("python", "out/predict.py", *arguments, cwd=tmp_path).stdout
    [row] = json.loads(text)
    code = (tmp_path / "out/README.md").read_text().partition("```python")[2].partition("```")[0]
    assert (
        "'label': 'red'" in command("python", "-c", code.replace("photo.jpg", "../0.png"), cwd=tmp_path / "out").stdout
    )
    ranked = sorted(row["probabilities"], key=row["probabilities"].get, reverse=True)[:2]
    assert [other["label"] for other in row["top"]] == [line.split()[0] for line in table.splitlines()[1:]] == ranked
    assert csv.splitlines()[0] == "path,label,confidence,label_2,confidence_2,familiar"


def test_edited_file_is_never_replaced_and_what_a_killed_export_left_is_cleared(tmp_path):
    def write(has_digests=True):
        with folder.replacing(out) as new:
            (new / "predict.py").write_text("exported")
            listed = folder.listed(Exported("classifier", 1, "onnx", False, []), new)
            (listed if has_digests else replace(listed, digests={})).write(new)

    out = tmp_path / "out"
    for place, has_digests in ((tmp_path, True), (out, False)):
        (place / ".partial-killed/new").mkdir(parents=True)
        write(has_digests)
        assert not list(tmp_path.rglob(".partial-*"))
        (out / "predict.py").write_text("mine")
        os.utime(out / "predict.py", (2e9, 2e9))
        with pytest.raises(InputError, match=r"predict\.py changed after it was exported"):
            write()
        assert (out / "predict.py").read_text() == "mine"
        (out / "predict.py").unlink()


@pytest.mark.slow
def test_exported_program_ends_quietly_when_its_reader_has_had_enough(trained, tmp_path):
    export(trained, "1", tmp_path, "onnx", int8=False)
    arguments = [sys.executable, tmp_path / "predict.py", trained.images]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_onnx_that_computes_badly_in_8_bits_only_stores_them(trained, tmp_path, monkeypatch, capsys):
    def spoiled(model):
        for tensor in (tensor for tensor in model.graph.initializer if len(tensor.dims) == 4):
            tensor.CopyFrom(onnx.numpy_helper.from_array(0 * onnx.numpy_helper.to_array(tensor), tensor.name))
        return model

    monkeypatch.setattr(onnx_model, "_computing_in_8_bits", spoiled)
    result = export(trained, "1", tmp_path / "out", "onnx", int8=True)
    assert result.agreement.same_labels == result.agreement.images
    assert "only stored in 8 bits" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("images", "changed", "passes"), [(30, 2, True), (30, 3, False), (200, 6, True), (200, 7, False)]
)
def test_quantising_may_change_a_few_labels(images, changed, passes):
    before = [Scores(np.array([0.52, 0.48]))] * images
    after = [Scores(np.array([0.48, 0.52]))] * changed + before[changed:]
    with nullcontext() if passes else pytest.raises(Failure, match="disagrees"):
        agreement.require(OneLabel(["a", "b"], {}), before, after, int8=True)
