"""Whatever holds an image in Python, as a file or its bytes."""

import io
import os
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image

from sightmill.core import InputError

ImageLike = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray


def as_file(image: ImageLike, title: str, bits: int = 16) -> Path | bytes:
    """So that every kind of image goes the same way from here."""
    if isinstance(image, str | os.PathLike):
        return Path(os.path.expanduser(image))  # noqa: PTH111, since Path's own raises for an unknown user.
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, io.IOBase) and isinstance(content := image.read(), bytes):
        return content
    if isinstance(image, np.ndarray):
        return _encoded(_on_scale(_from_array(image, title), title, bits))
    if not isinstance(image, Image.Image):
        raise InputError(
            f"{title} is of the type {type(image).__name__}. Give a path, a file's bytes, a PIL image or an array."
        )
    try:
        return _original(image) or _encoded(_on_scale(image, title, bits))
    except InputError:
        raise
    # Pillow reports a closed or damaged file with many kinds of exception.
    except Exception as error:
        raise InputError(f"{title} cannot be read: {error or 'its file is closed'}.") from None


def _on_scale(image: Image.Image, title: str, bits: int) -> Image.Image:
    """Pixels in memory do not say what their range is. Some that would be read as nearly black are on another."""
    if image.mode in ("1", "P", "CMYK"):
        return image
    is_deep, values = image.mode.startswith("I"), np.asarray(image)
    peak = (values[..., :3] if image.mode == "RGBA" else values).max() * (255 if image.mode == "F" else 1)
    if 0 < peak <= (max(255 * (bits > 8), 1 << bits - 4) if is_deep else 1):
        white = (1 << bits) - 1 if is_deep else 255
        raise InputError(
            f"{title} would be read as nearly black: its brightest value is {peak:g}, and white is {white:,}. "
            "Scale it to uint8 from 0 to 255, or give its file."
        )
    return image


def _original(image: Image.Image) -> bytes | None:
    """The file of an image that is as it was opened. Pillow's own decoding loses 16-bit colour, among other things."""
    file = getattr(image, "fp", None)
    if file and getattr(image, "tile", None) and not image.tell() and not getattr(image, "decoderconfig", ()):
        position = file.tell()
        file.seek(0)
        content = file.read()
        file.seek(position)
        return content
    if not (name := getattr(image, "filename", None)) or not (path := Path(os.fsdecode(name))).is_file():
        return None
    with Image.open(path) as again:
        same = again.convert("RGBA").tobytes() == image.convert("RGBA").tobytes() and again.size == image.size
        return path.read_bytes() if same and again.tobytes() == image.tobytes() else None


def _from_array(array: np.ndarray, title: str) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise InputError(
            f"{title} has the shape {array.shape}. It must be height x width, or that x 3 (RGB) or 4 (RGBA)."
        )
    if array.dtype == np.uint16 and array.ndim == 2:
        return Image.fromarray(array)
    kind, top = array.dtype.kind, 1 if array.dtype.kind in "fb" else 255
    if kind not in "fbiu" or array.dtype == np.uint16 or not 0 <= array.min() <= array.max() <= top:
        raise InputError(
            f"{title} is an array of {array.dtype} that Sightmill cannot take for pixels. Give uint8, floats from 0 "
            "to 1, or uint16 with one channel."
        )
    return Image.fromarray(array if array.dtype == np.uint8 else (array * (255 / top)).round().astype(np.uint8))


def _encoded(image: Image.Image) -> bytes:
    """With its orientation, colour profile and transparency."""
    file = io.BytesIO()
    if image.mode in ("CMYK", "F", "I"):
        image.save(file, "TIFF", compression=None, exif=_orientation(image), icc_profile=image.info.get("icc_profile"))
    else:
        plain = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
        (image if plain else image.convert("RGBA")).save(file, "PNG", compress_level=0, exif=_orientation(image))
    return file.getvalue()


def _orientation(image: Image.Image) -> Image.Exif:
    image.load()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    return exif
