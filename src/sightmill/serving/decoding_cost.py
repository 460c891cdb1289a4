"""How much memory `normalise` will take on a file, judged without decoding it.

It is here and not in `normalise`, because each version runs the copy of that file that it was trained with.
"""

import io
import struct
from collections import Counter
from dataclasses import dataclass

from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from sightmill.inference import normalise
from sightmill.serving.memory import Budget

# Bytes for each pixel, at the peak of `normalise`. A test holds these to what it really takes.
_OPAQUE, _TRANSPARENT, _DEEP = 10, 18, 32
# These decoders have buffers of their own, besides Pillow's.
_BUFFERS = {"TIFF": 2, "HEIF": 2, "AVIF": 10, "WEBP": 10}
# Each row and column also costs something, which counts in an image that is one pixel wide.
_MARGIN = 8
_PNG = b"\x89PNG\r\n\x1a\n"
_MOST_INFLATION = 1032


@dataclass(frozen=True)
class Cost:
    width: int
    height: int
    bytes: int


def estimate(file: bytes, side: int, budget: Budget) -> Cost:
    """For a model whose input's longer side is `side`. A file with no readable header costs nothing."""
    try:
        if file.startswith(_PNG):
            return _png(file)
        # Pillow may fill a GIF's whole canvas as it reads the header.
        with (
            budget.using(budget.total if file.startswith(b"GIF") else len(file)),
            Image.open(io.BytesIO(file), formats=normalise.FORMATS) as image,
        ):
            width, height = image.size
            cost = _jpeg(image, file, side) if isinstance(image, JpegImagePlugin.JpegImageFile) else _other(image)
            return Cost(width, height, cost)
    except MemoryError:
        raise
    # `normalise` fails in the same place, and gives the reason.
    except Exception:
        return Cost(0, 0, 0)


def _area(width: int, height: int) -> int:
    return (width + _MARGIN) * (height + _MARGIN)


def _png(file: bytes) -> Cost:
    """Not through Pillow, which unpacks metadata as it opens a PNG, and sees the chunks after the pixels only later."""
    lengths: Counter[bytes] = Counter()
    position, chunks, headers = len(_PNG), 0, []
    while position + 8 <= len(file):
        length, kind = struct.unpack_from(">I4s", file, position)
        if kind == b"IHDR" and length >= 13 and position + 21 <= len(file):
            headers.append(struct.unpack_from(">IIBB", file, position + 8))
        if kind in (b"tRNS", b"acTL", b"iCCP", b"zTXt", b"iTXt"):
            lengths[kind] += length
        position, chunks = position + length + 12, chunks + 1
    width, height, depth, colour_type = map(max, zip(*headers, strict=True))
    transparent = colour_type >= 4 or b"tRNS" in lengths
    # An animation has a second canvas.
    each = (_DEEP if depth > 8 else _TRANSPARENT if transparent else _OPAQUE) + 4 * (b"acTL" in lengths)
    metadata = min(lengths.total() * _MOST_INFLATION, PngImagePlugin.MAX_TEXT_MEMORY)
    return Cost(width, height, each * _area(width, height) + 3 * metadata + 200 * chunks)


def _jpeg(image: JpegImagePlugin.JpegImageFile, file: bytes, side: int) -> int:
    coefficients = 0
    # Decoded in several passes, it is held whole, at two bytes a sample, however small the result.
    if image.info.get("progressive") or _first_scan_components(file) != len(image.layer):
        _, across, down, _ = zip(*image.layer, strict=True)
        samples = sum(a * d for a, d in zip(across, down, strict=True)) / (max(across) * max(down))
        coefficients = round(2 * samples * _area(*image.size))
    # `normalise` asks for no more than this.
    image.draft(None, (2 * side, 2 * side))
    return coefficients + (_TRANSPARENT if image.mode == "CMYK" else _OPAQUE) * _area(*image.size)


def _first_scan_components(file: bytes) -> int | None:
    position = 2
    while len(marker := file[position : position + 5]) == 5 and marker[0] == 0xFF:
        if marker[1] == 0xDA:
            return marker[4]
        position += 1 if marker[1] == 0xFF else 2 + int.from_bytes(marker[2:4])
    return None


def _other(image: Image.Image) -> int:
    tags = getattr(image, "tag_v2", {})
    depth = max(image.info.get("bit_depth", 8), *tags.get(ExifTags.Base.BitsPerSample, [8]))
    each = _DEEP if depth > 8 else _TRANSPARENT if image.has_transparency_data or image.mode == "CMYK" else _OPAQUE
    # A TIFF's tile may be larger than its image.
    width = max(image.width, tags.get(ExifTags.Base.TileWidth, 0))
    height = max(image.height, tags.get(ExifTags.Base.TileLength, 0))
    return (each + _BUFFERS.get(image.format or "", 0)) * _area(width, height)
