import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy.special import softmax
from support import COLOURS, answers, command, run_stages, set_params, verdict, write_image

from sightmill.api.exports import export
from sightmill.artifacts import Card
from sightmill.core import InputError
from sightmill.evaluation import calibration, metrics, task
from sightmill.inference.classifier import Classifier


def honest_logits(count, seed=0):
    """With labels drawn from the probabilities that they state."""
    generator = np.random.default_rng(seed)
    logits = generator.normal(0, 2, (count, 4))
    return logits, (logits + generator.gumbel(size=logits.shape)).argmax(1)


@pytest.mark.parametrize("distortion", [0.4, 1, 3])
def test_temperature_undoes_a_distortion(distortion):
    logits, labels = honest_logits(5000)
    assert calibration.temperature(logits * distortion, labels) == pytest.approx(distortion, rel=0.05)


def test_a_few_right_answers_do_not_make_a_model_certain():
    logits = np.eye(3)[labels := np.arange(18) % 3] * 2
    assert softmax(logits[0] / calibration.temperature(logits, labels)).max() == pytest.approx(18.5 / 19, abs=1e-3)


@pytest.mark.parametrize("target", [0.8, 0.95])
def test_threshold_catches_the_target_share_of_new_images(target):
    logits, labels = honest_logits(20_000)
    scores = softmax(logits, axis=1)[labels == 0, 0]
    samples = (honest_logits(400, seed) for seed in range(1, 100))
    recalls = [(scores >= calibration.threshold(softmax(x, axis=1)[y == 0, 0], target)).mean() for x, y in samples]
    assert target - 0.005 <= np.mean(recalls) <= target + 0.02


def test_threshold_that_cannot_change_an_answer_says_so():
    sentences = task.OneLabel().describe_thresholds({"a": 0.3, "b": 0.7})
    assert ["changes no answer" in sentence for sentence in sentences] == [False, True]


def test_calibration_error_and_coverage():
    given = answers("aaaa", "aaab", 0.95) + answers("aaaaaa", "aaabbb", 0.6)
    assert metrics.calibration_error(given) == pytest.approx(0.4 * 0.2 + 0.6 * 0.1)
    coverage = metrics.coverage(given)
    assert coverage[0].images == 10
    assert coverage[0.95].images == 4
    assert coverage[0.95].accuracy == 0.75
    assert coverage[0.99] is None


def test_metrics_count_a_class_that_the_model_never_answers():
    assert metrics.summarise(answers("aaab", "aaaa", 0.75), task.OneLabel.metrics) == pytest.approx(
        {"accuracy": 0.75, "balanced_accuracy": 0.5, "macro_f1": 3 / 7, "calibration_error": 0, "examples": 4}
    )


def test_unknown_recall_class_is_refused_before_training(prepared):
    set_params(prepared, {"export.recall_class": "Blue"})
    with pytest.raises(InputError, match="Did you mean blue"):
        run_stages(prepared, "train", "train")


def test_min_confidence_marks_the_doubtful_images(trained, tmp_path):
    files = [write_image(tmp_path / "clear.png", COLOURS["blue"]), write_image(tmp_path / "grey.png", (95, 95, 95))]
    least = np.mean([row.probabilities.max() for row in Classifier(trained.export).answers(files)])
    result = command("sightmill", "predict", tmp_path, "--min-confidence", least, "--format", "json", cwd=trained.root)
    assert [row["review"] for row in json.loads(result.stdout)] == [False, True]
    assert "1 of 2 images" in result.stderr


def test_threshold_and_temperature_travel_with_every_form_of_the_model(recalling, tmp_path):
    said, card = (recalling.root / "said.txt").read_text(), Card.read(recalling.export)
    assert "assure a recall of only 75%" in said
    assert "blue is answered from a probability of" in recalling.report.read_text()
    assert verdict(recalling)["version"] == 2
    assert card.temperature != 1

    files = [write_image(tmp_path / f"{blue}.png", (240 - blue, 40, blue)) for blue in range(40, 200, 5)]
    classifier = Classifier(recalling.export)
    rows = [classifier.describe(row) for row in classifier.answers(files)]
    labels = [row["label"] for row in rows]
    assert labels == ["blue" if row["probabilities"]["blue"] >= card.thresholds["blue"] else "red" for row in rows]
    assert any(row["label"] == "blue" and row["confidence"] < row["probabilities"]["red"] for row in rows)

    serve = tf.saved_model.load(str(recalling.export / "servo")).signatures["serving_default"]
    assert serve(image=tf.constant([f.read_bytes() for f in files]))["label"].numpy().astype(str).tolist() == labels

    export(recalling, "2", folder := tmp_path / "out", "tflite", int8=False)
    interpreter, names = tf.lite.Interpreter(str(folder / "model.tflite")), (folder / "labels.txt").read_text().split()
    interpreter.allocate_tensors()
    outputs = {output["name"]: output["index"] for output in interpreter.get_output_details()}
    for file, row in zip(files, rows, strict=True):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.array(Image.open(file))[None])
        interpreter.invoke()
        assert names[interpreter.get_tensor(outputs["label"])[0]] == row["label"]
        probabilities = dict(zip(names, interpreter.get_tensor(outputs["probabilities"])[0], strict=True))
        assert probabilities == pytest.approx(row["probabilities"], abs=1e-4)
