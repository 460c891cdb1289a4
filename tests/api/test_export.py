import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from support import command

from sightmill.api.exports import export
from sightmill.artifacts import Exported
from sightmill.core import Failure, InputError
from sightmill.exporting import folder, onnx_model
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
    example = (tmp_path / "out/README.md").read_text().partition("```python")[2].partition("```")[0]
    assert (
        "'label': 'red'"
        in command("python", "-c", example.replace("photo.jpg", "../0.png"), cwd=tmp_path / "out").stdout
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
