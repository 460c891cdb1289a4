"""Tiny photos of parts, for learning from good images alone."""

import numpy as np
from PIL import Image
from support import COLOURS, write_image

from sightmill.artifacts import ANOMALY, Answer

SMALL = {"model.name": "resnet18", "model.trainable": "last_stage", "image.height": 32, "image.width": 48}


def write_part(path, label):
    """A defect is a bar at the left. One that is named as wrongly labelled is a smaller mark, and hides no bar."""
    pixels = np.array(Image.open(write_image(path, COLOURS["red"], (32, 48))))
    if label != "red" and "wrong" in path.name:
        pixels[20:24, 36:40] //= 3
    elif label != "red":
        pixels[:, 2:14] = 255
    Image.fromarray(pixels).save(path)
    return path


def write_parts(folder, label, count, prefix=""):
    return [write_part(folder / label / f"{prefix}{number}.png", label) for number in range(count)]


def alarms_on(good, false_alarms, defects=0, found=0):
    """The first `false_alarms` of the good images are answered as anomalies, and the first `found` of the defects."""
    rows = [("good", n < false_alarms) for n in range(good)] + [(ANOMALY, n < found) for n in range(defects)]
    return [
        Answer(f"{n}.png", str(n), label, ANOMALY if is_raised else "good", 0.9, anomaly_score=0.5 + is_raised)
        for n, (label, is_raised) in enumerate(rows)
    ]
