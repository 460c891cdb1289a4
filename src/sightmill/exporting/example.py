"""A test image for whoever ports a model. It is generated, since an export travels and a user's photos must not."""

import io
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from sightmill.core import storage
from sightmill.inference.classifier import Classifier

IMAGE, PIXELS, ANSWER = "example/image.jpg", "example/pixels.png", "example/answer.json"
# The mean difference from PIXELS, in levels of 255, that another decoder or another smoothing filter may make.
TOLERANCE = 3
# Red, green, blue and yellow, by row. No turn, mirror or exchange of channels leaves them as they are.
_QUARTERS = np.array([[(190, 70, 50), (70, 170, 60)], [(50, 80, 190), (200, 180, 60)]])
_STRIPES = 45


def write_image(folder: Path, model: Classifier) -> None:
    """And the pixels that the model's own code makes of it."""
    storage.write_bytes(folder / IMAGE, jpeg := _jpeg(model.height, model.width))
    png = model.normalise(jpeg)
    assert isinstance(png, bytes), png
    Image.open(io.BytesIO(png)).save(folder / PIXELS, optimize=True)


def write_answer(folder: Path, outputs: Mapping[str, object]) -> None:
    lines = (f"  {json.dumps(name)}: {json.dumps(values)}" for name, values in outputs.items())
    storage.write_bytes(folder / ANSWER, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _jpeg(height: int, width: int) -> bytes:
    """Of another shape than the model's input, and too small for a decoder to take a short cut."""
    rows, columns = np.indices((round(1.7 * height), round(2.7 * width)))
    down, across = rows / rows.shape[0], columns / rows.shape[1]
    # The quarters meet off centre, so that a crop moves their edges.
    colours = _QUARTERS[(down > 0.6).astype(int), (across > 0.3).astype(int)]
    # Stripes too fine for the input. A resize that does not smooth turns them into broad bands.
    shade = np.where(columns % 2, _STRIPES, -_STRIPES) * (down < 0.6) + 40 * (across - 0.5) * (down > 0.6)
    upright = Image.fromarray((colours + shade[..., None]).clip(0, 255).astype(np.uint8))
    # Stored on its side, as a phone does.
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    stored = upright.transpose(Image.Transpose.ROTATE_90)
    stored.save(encoded := io.BytesIO(), "JPEG", quality=90, subsampling=0, optimize=True, exif=exif)
    return encoded.getvalue()
