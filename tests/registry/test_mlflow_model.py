import base64
import csv
import json
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from PIL import Image
from sklearn.metrics import accuracy_score, f1_score
from support import COLOURS, command, read_json, run_stages, write_classes, write_image

from sightmill.artifacts import Examples
from sightmill.core import storage
from sightmill.inference.classifier import Classifier
from sightmill.workspace.versions.models import open_store

BARE = """
import json, sys
import tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
answer = serve(image=tf.constant([open(path, "rb").read() for path in sys.argv[2:]]))
assert not [name for name in sys.modules if name.startswith(("sightmill", "tensorflow_transform"))]
print(json.dumps({name: value.numpy().tolist() for name, value in answer.items()}, default=bytes.decode))
"""


@pytest.fixture(scope="module")
def classifier(trained):
    return Classifier(trained.export)


@pytest.mark.slow
def test_saved_model_answers_encoded_images_without_sightmill(trained, classifier, tmp_path):
    files = [
        write_image(tmp_path / "a.jpg", COLOURS["red"], (24, 20)),
        write_image(tmp_path / "b.png", COLOURS["green"], (16, 16)),
        write_image(tmp_path / "c.png", COLOURS["blue"], (9, 30)),
    ]
    answer = json.loads(command("python", "-c", BARE, trained.export / "servo", *files).stdout)
    assert answer["label"] == ["red", "green", "blue"]
    assert answer["familiar"][1] is True
    assert answer["classes"] == [classifier.classes] * 3
    assert np.allclose(answer["probabilities"], [row.probabilities for row in classifier.answers(files)], atol=0.01)


def test_answers_stay_in_order_across_batches_and_bad_files(classifier, tmp_path):
    red, blue = (write_image(tmp_path / f"{name}.png", COLOURS[name]).read_bytes() for name in ("red", "blue"))
    answers = classifier.answers([red, b"text", blue] * 200)
    labels = ["bad" if isinstance(answer, str) else classifier.describe(answer)["label"] for answer in answers]
    assert labels == ["red", "bad", "blue"] * 200


def test_mlflow_model_agrees_and_names_a_bad_image(trained, classifier, tmp_path):
    with open_store(trained).as_default():
        model = mlflow.pyfunc.load_model("models:/classifier@champion")
    # A format that only the model's own normalising code can read.
    Image.new("RGB", (20, 20), COLOURS["green"]).save(path := tmp_path / "green.tiff")
    encoded = base64.b64encode(path.read_bytes()).decode()
    [row] = model.predict(pd.DataFrame({"image": [encoded]})).to_dict("records")
    [expected] = classifier.answers([path])
    assert row["label"] == "green"
    assert row["familiar"] == classifier.describe(expected)["familiar"]
    assert row["probabilities"] == dict(zip(classifier.classes, expected.probabilities.tolist(), strict=True))
    with pytest.raises(MlflowException, match="Image 1 cannot be read"):
        model.predict(pd.DataFrame({"image": [encoded, "dGV4dA=="]}))


@pytest.mark.slow
def test_predict_reproduces_the_metrics_and_passes_over_a_bad_file(copied, tmp_path):
    # Some test images look like another class, so that a wrong formula would not also come to 100%.
    shutil.rmtree(images := tmp_path / "images")
    for example in Examples.read(copied.examples).examples:
        storage.write_bytes(images / example.split / example.path, (copied.images / example.path).read_bytes())
    write_classes(images / "test", 5, {"red": COLOURS["blue"], "green": COLOURS["green"]}, "odd")
    run_stages(copied, last="convert")
    run_stages(copied, "evaluate", "evaluate")
    with (copied.reports / "predictions.csv").open() as file:
        expected = list(csv.DictReader(file))
    (tmp_path := tmp_path / "other").mkdir()
    (tmp_path / "notes.jpg").write_text("not a photo")
    files = [copied.images / row["path"] for row in expected]
    result = command("sightmill", "predict", tmp_path, *files, "-w", copied.root, "--format", "json")
    rows = json.loads(result.stdout)
    assert "notes.jpg" in result.stderr
    assert [row["path"] for row in rows] == list(map(str, files))
    confidences = [max(row["probabilities"].values()) for row in rows]
    assert confidences == pytest.approx([float(row["confidence"]) for row in expected], abs=1e-5)
    labels, predicted = [file.parent.name for file in files], [row["label"] for row in rows]
    metrics = read_json(copied.reports / "metrics.json")
    assert metrics["accuracy"] == accuracy_score(labels, predicted) == 23 / 28
    assert metrics["balanced_accuracy"] == pytest.approx((6 / 11 + 1 + 1) / 3)
    assert metrics["macro_f1"] == f1_score(labels, predicted, average="macro") == pytest.approx((2 * 12 / 17 + 1) / 3)
    assert metrics["examples"] == len(rows) == 28


@pytest.mark.slow
def test_models_lists_the_champion(trained):
    [version] = json.loads(command("sightmill", "models", "--json", cwd=trained.root).stdout)
    assert version["version"] == 1
    assert version["accuracy"] == 1.0
    assert version["champion"] is True
    assert "1 champion" in command("sightmill", "models", cwd=trained.root).stdout


@pytest.mark.cold
def test_absent_version_is_one_line_with_no_word_from_the_libraries(trained):
    result = command("sightmill", "predict", trained.images, "--model", "7", cwd=trained.root, check=False)
    assert result.returncode == 2
    assert result.stderr == "Error: There is no version 7. The versions are 1.\n"
