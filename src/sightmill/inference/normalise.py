"""The one path from a file's bytes to the pixels that a model sees.

Every exported model carries a copy of this file, so it imports nothing from Sightmill.
"""

import io
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageFile, PngImagePlugin, UnidentifiedImageError

# Pillow opens more, but some of those formats run other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF")
MOST_PIXELS = 300_000_000
MOST_BYTES = 2 << 30
TOO_LARGE = "larger than the limit of 2 GiB"
_TOO_MANY_PIXELS = f"more than the limit of {MOST_PIXELS // 10**6} megapixels"
# A JPEG is decoded at a half, quarter or eighth of its size while this many times the target remains.
_HEADROOM = 1.5
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pi_heif.register_heif_opener(thumbnails=False)
# Pillow's own limit refuses a 200-megapixel photo.
Image.MAX_IMAGE_PIXELS = MOST_PIXELS
# It also refuses a PNG with over 1 MB of ICC or XMP data, which editors do write.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
# Pillow warns of odd metadata in images that it reads well, and raises for those that it cannot.
warnings.filterwarnings("ignore", module=r"PIL\.")


class UnreadableImage(ValueError):
    """The message is the reason."""


def normalise(source: Path | bytes, height: int, width: int, bits: int = 16, compress: bool = True) -> bytes:
    """The whole frame, upright, in 8-bit RGB at the given size, as a PNG. `bits` are those used in a 16-bit file."""
    with _opened(source) as image:
        side = round(_HEADROOM * max(height, width))
        image.draft(None, (side, side))
        flat = _eight_bit(image, source, bits)
        flat = _rgb(flat.convert("RGB") if _has_extra_channel(image) else flat)
        # Read after decoding, since Pillow turns a TIFF itself and then drops the tag.
        if (turn := _turn(image)) is not None:
            flat = flat.transpose(turn)
        resized = flat.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=4)
    resized.info.clear()
    encoded = io.BytesIO()
    # Looking only for runs is both quicker and, on photos, tighter than zlib's quickest level.
    resized.save(encoded, "PNG", compress_level=int(compress), compress_type=zlib.Z_RLE)
    return encoded.getvalue()


def describe(source: Path | bytes) -> tuple[int, int, bool]:
    """Height, width and whether it is in colour, from the header alone."""
    with _opened(source) as image:
        return image.height, image.width, Image.getmodebase(image.mode) != "L"


def peak(source: Path | bytes) -> int | None:
    """The brightest value of a 16-bit image. None for any other."""
    with _opened(source) as image:
        return int(_samples(image, source)[..., :3].max()) if _is_deep(image) else None


def has_extra_channel(source: Path | bytes) -> bool:
    """Whether it is a colour TIFF with a channel, such as near infrared, that is not used."""
    with _opened(source) as image:
        return _has_extra_channel(image)


def _has_extra_channel(image: Image.Image) -> bool:
    """Pillow takes a fourth channel for transparency even where the file does not say that it is."""
    tags = getattr(image, "tag_v2", {})
    is_colour = tags.get(ExifTags.Base.PhotometricInterpretation) == 2
    is_alpha = any(tags.get(ExifTags.Base.ExtraSamples, ()))
    return is_colour and tags.get(ExifTags.Base.SamplesPerPixel, 3) > 3 and not is_alpha


@contextmanager
def _opened(source: Path | bytes) -> Iterator[ImageFile.ImageFile]:
    try:
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        if not 0 < size <= MOST_BYTES:
            raise UnreadableImage(TOO_LARGE if size else "empty file")
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise UnreadableImage(_TOO_MANY_PIXELS)
            yield image
    except (UnreadableImage, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise UnreadableImage(_TOO_MANY_PIXELS) from None
    except UnidentifiedImageError:
        raise UnreadableImage("not an image in a supported format") from None
    # Pillow's decoders report damage with many kinds of exception.
    except Exception as error:
        reason = getattr(error, "strerror", None) or f"damaged image: {' '.join(str(error).split())}"
        raise UnreadableImage(reason) from None


def _turn(image: Image.Image) -> Image.Transpose | None:
    # A viewer shows a photo whose metadata is damaged, so it is no reason to skip one.
    with suppress(SyntaxError, ValueError, TypeError, OSError):
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _eight_bit(image: ImageFile.ImageFile, source: Path | bytes, bits: int) -> Image.Image:
    """Pillow's own conversion clips 16 bits to white."""
    clear, tags = image.info.get("transparency"), getattr(image, "tag_v2", {})
    depths = tags.get(ExifTags.Base.BitsPerSample, ())
    # Pillow would read it as noise, or lose its low bytes.
    if tags.get(ExifTags.Base.PlanarConfiguration) == 2 and len(depths) > 1 and max(depths) > 8:
        raise UnreadableImage("a 16-bit TIFF with a plane for each colour; save it with the colours interleaved")
    if image.mode == "F":
        values = np.asarray(image)
        if not 0 <= values.min() <= values.max() <= 1:
            raise UnreadableImage("floating-point values outside 0 to 1")
        return Image.fromarray((values * 255).round().astype(np.uint8))
    if not _is_deep(image) or (bits == 16 and clear is None and not image.mode.startswith("I")):
        # Pillow widens 2-bit and 4-bit grey, but not the value that marks it transparent.
        if clear is not None and (step := {"L;2": 85, "L;4": 17}.get(_packing(image))) and clear < step:
            image.info["transparency"] = clear * step
        return image
    values = _samples(image, source)
    colour = values[..., :3]
    if colour.min() < 0 or colour.max() >> bits:
        raise UnreadableImage(f"values from {colour.min()} to {colour.max()}, which do not fit image.bits={bits}")
    # Zero is white in some X-rays. Pillow allows for that only up to 8 bits.
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:
        colour = (1 << bits) - 1 - colour
    planes = list((colour >> (bits - 8)).astype(np.uint8).transpose(2, 0, 1))
    if values.shape[2] == 4:
        planes.append((values[..., 3] >> 8).astype(np.uint8))
    elif clear is not None:
        planes.append((values != clear).any(axis=2).astype(np.uint8) * 255)
    return Image.merge(("L", "LA", "RGB", "RGBA")[len(planes) - 1], [Image.fromarray(plane) for plane in planes])


def _packing(image: ImageFile.ImageFile) -> str:
    """How a PNG or TIFF that is not yet decoded stores its pixels, such as RGB;16B."""
    arguments = image.tile[0].args if image.tile and image.format in ("PNG", "TIFF") else None
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _is_deep(image: ImageFile.ImageFile) -> bool:
    return image.mode.startswith("I") or bool(re.fullmatch("(RGB[AX]?;16[BLN]|LA;16B)", _packing(image)))


def _samples(image: ImageFile.ImageFile, source: Path | bytes) -> np.ndarray:
    """Height x width x channels, at full depth."""
    packing = _packing(image)
    if image.mode.startswith("I"):
        # A TIFF that packs 12 bits a pixel says so itself, and needs no setting.
        return np.asarray(image)[..., None] << (4 if packing == "I;12" else 0)
    high = np.asarray(image).astype(np.uint16) << 8
    if packing == "LA;16B":
        return high
    # Pillow keeps only the high byte of 16-bit colour. Told the opposite byte order, it keeps the low one.
    opposite = packing[:-1] + ("L" if packing.endswith("B") else "B")
    with _opened(source) as again:
        again.tile = [
            tile._replace(args=(opposite, *tile.args[1:]) if isinstance(tile.args, tuple) else opposite)
            for tile in again.tile
        ]
        return high | np.asarray(again)


def _rgb(image: Image.Image) -> Image.Image:
    image.load()
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        # Without the profile that says what the inks look like, colours come out too vivid.
        with suppress(ImageCms.PyCMSError):
            screen = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB") or image
    # Pillow's own conversion shows the colour under transparent pixels.
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
