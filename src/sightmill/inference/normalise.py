"""The one path from a file's bytes to the pixels that a model sees.

Every exported model carries a copy of this file, so it imports nothing from Sightmill. Only a DICOM file needs pydicom.
"""

import io
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageFile, PngImagePlugin, UnidentifiedImageError

if TYPE_CHECKING:
    from pydicom import Dataset

# Pillow opens more, but some of those formats run other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF", "PPM")
MOST_PIXELS = 300_000_000
MOST_BYTES = 2 << 30
TOO_LARGE = "larger than the limit of 2 GiB"
_TOO_MANY_PIXELS = f"more than the limit of {MOST_PIXELS // 10**6} megapixels"
# A JPEG is decoded at a half, quarter or eighth of its size while this many times the target remains.
_HEADROOM = 1.5
# After the preamble. An old file has none, and begins with one of the first few tags.
_DICOM = re.compile(rb".{128}DICM|\x02\0[\0\x01]\0(UL|OB)|\x08\0[\0\x05\x08\x16]\0([A-Z]{2}|.\0\0\0)", re.DOTALL)
_NO_PYDICOM = "a DICOM file, which needs pydicom; run `pip install pydicom`, or install Sightmill as sightmill[dicom]"
_UNPACK_DICOM = "run `pip install python-gdcm`, or save it uncompressed, as `gdcmconv --raw` does"
_PATIENT_ID, _PIXELS, _LAST_TAG = 0x0010_0020, 0x7FE0_0008, 0x7FE0_0010
_MOST_HEADER_BYTES = 16 << 20
# A 16-bit image may have one hot pixel, and one more for each so many pixels.
_PIXELS_PER_HOT = 100_000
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
# Both warn of odd metadata in images that they read well, and raise for those that they cannot.
warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\.")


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


def format_of(source: Path | bytes) -> str:
    """One of `FORMATS`, or DICOM."""
    with _opened(source) as image:
        return str(image.format)


def patient(start: bytes) -> str | None:
    """The PatientID in the first bytes of a DICOM file. None for another file, a blank ID, or without pydicom."""
    if not _DICOM.match(start):
        return None
    # pydicom reports damage with many kinds of exception.
    with suppress(Exception):
        header = _dicom_elements(start, _PATIENT_ID)
        # Part of an ID could be another patient's.
        if len((raw := header.get_item(_PATIENT_ID)).value) == raw.length:  # type: ignore[attr-defined]
            return str(header.PatientID).strip() or None
    return None


def uses_bits(source: Path | bytes) -> bool:
    """Whether it is a 16-bit file that does not say how many bits it uses, from the header alone."""
    with _opened(source) as image:
        return _is_deep(image) and not _stated_white(image)


def peaks(source: Path | bytes) -> tuple[int, int] | None:
    """The brightest value apart from hot pixels, and with them. None unless some number of `bits` would read it."""
    with _opened(source) as image:
        if not _is_deep(image) or _stated_white(image):
            return None
        colour = _samples(image, source)[..., :3]
    if colour.min() < 0 or (top := int(colour.max())) >> 16:
        return None
    rest = _without_hot_pixels(colour)
    return rest if top > 2 * rest else top, top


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
        with _file(source) as file:
            # Before Pillow is asked, since a DICOM file's preamble may be a TIFF's header.
            is_dicom = _DICOM.match(file.read(132))
        content = io.BytesIO(source) if isinstance(source, bytes) else source
        with _Dicom(content) if is_dicom else Image.open(content, formats=FORMATS) as image:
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


def _file(source: Path | bytes) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _turn(image: Image.Image) -> Image.Transpose | None:
    # A viewer shows a photo whose metadata is damaged, so it is no reason to skip one.
    with suppress(SyntaxError, ValueError, TypeError, OSError):
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _eight_bit(image: ImageFile.ImageFile, source: Path | bytes, bits: int) -> Image.Image:
    """Pillow's own conversion clips 16 bits to white."""
    if isinstance(image, _Dicom):
        return _dicom_picture(source)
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
    is_high_byte_enough = bits == 16 and clear is None and not image.mode.startswith("I") and image.format != "PPM"
    if not _is_deep(image) or is_high_byte_enough:
        # Pillow widens 2-bit and 4-bit grey, but not the value that marks it transparent.
        if clear is not None and (step := {"L;2": 85, "L;4": 17}.get(_packing(image))) and clear < step:
            image.info["transparency"] = clear * step
        return image
    white, values = _stated_white(image), _samples(image, source)
    colour = values[..., :3]
    if white:
        bits = max(8, white.bit_length())
        if white + 1 != 1 << bits:
            colour = (np.arange(white + 1) * ((1 << bits) - 1) / white).round().astype(np.uint16)[colour]
    elif colour.min() < 0 or colour.max() >> bits:
        if colour.min() < 0 or colour.max() >> 16 or _without_hot_pixels(colour) >> bits:
            raise UnreadableImage(f"values from {colour.min()} to {colour.max()}, {does_not_fit(bits)}")
        colour = np.minimum(colour, (1 << bits) - 1)
    # Zero is white in some X-rays. Pillow allows for that only up to 8 bits.
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:
        colour = (1 << bits) - 1 - colour
    planes = list((colour >> (bits - 8)).astype(np.uint8).transpose(2, 0, 1))
    if values.shape[2] == 4:
        planes.append((values[..., 3] >> 8).astype(np.uint8))
    elif clear is not None:
        planes.append((values != clear).any(axis=2).astype(np.uint8) * 255)
    return Image.merge(("L", "LA", "RGB", "RGBA")[len(planes) - 1], [Image.fromarray(plane) for plane in planes])


def does_not_fit(bits: int) -> str:
    """How the reason ends for an image that is too bright."""
    return f"which do not fit image.bits={bits}"


def _without_hot_pixels(colour: np.ndarray) -> int:
    """The brightest value, once the few brightest pixels are set aside."""
    brightness = colour.max(axis=2).ravel()
    brightness.partition(place := max(0, brightness.size - 2 - brightness.size // _PIXELS_PER_HOT))
    return int(brightness[place])


def _maxval(image: ImageFile.ImageFile) -> int | None:
    """Of a PGM or PPM that is not yet decoded, unless it is the usual 255."""
    if image.format != "PPM" or image.mode not in ("L", "I", "RGB"):
        return None
    arguments = image.tile[0].args
    maxval = int(arguments[1]) if isinstance(arguments, tuple) else 65535 if image.mode == "I" else 255
    return None if maxval == 255 else maxval


def _stated_white(image: ImageFile.ImageFile) -> int | None:
    """A file that states its range needs no setting. Cameras write a maxval of 65535 whatever their sensor."""
    white = 4095 if _packing(image) == "I;12" else _maxval(image)
    return None if white == 65535 else white


def _packing(image: ImageFile.ImageFile) -> str:
    """How a PNG or TIFF that is not yet decoded stores its pixels, such as RGB;16B."""
    arguments = image.tile[0].args if image.tile and image.format in ("PNG", "TIFF") else None
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _is_deep(image: ImageFile.ImageFile) -> bool:
    """Whether it is read through `_samples`."""
    return image.mode.startswith("I") or bool(
        _maxval(image) or re.fullmatch("RGB[AX]?;16[BLN]|LA;16B", _packing(image))
    )


def _samples(image: ImageFile.ImageFile, source: Path | bytes) -> np.ndarray:
    """Height x width x channels, at full depth."""
    packing = _packing(image)
    if maxval := _maxval(image):
        return _netpbm_samples(image, source, maxval)
    if image.mode.startswith("I"):
        return np.asarray(image)[..., None]
    if packing == "LA;16B":
        # Its four bytes a pixel all survive if they are taken for four channels.
        image.tile = [tile._replace(args="RGBA") for tile in image.tile]
        return np.asarray(image).view(">u2")[..., [0, 0, 0, 1]]
    high = np.asarray(image).astype(np.uint16) << 8
    # Pillow keeps only the high byte of 16-bit colour. Told the opposite byte order, it keeps the low one.
    opposite = packing[:-1] + ("L" if packing.endswith("B") else "B")
    with _opened(source) as again:
        again.tile = [
            tile._replace(args=(opposite, *tile.args[1:]) if isinstance(tile.args, tuple) else opposite)
            for tile in again.tile
        ]
        return high | np.asarray(again)


def _netpbm_samples(image: ImageFile.ImageFile, source: Path | bytes, maxval: int) -> np.ndarray:
    """Pillow rescales these one value at a time, in Python, and keeps only 8 bits of a colour."""
    count, kind = image.height * image.width * len(image.getbands()), np.dtype(">u2" if maxval > 255 else "u1")
    with _file(source) as file:
        file.seek(image.tile[0].offset)
        if image.tile[0].codec_name == "ppm_plain":
            values = np.fromstring(re.sub(rb"#[^\r\n]*", b"", file.read()), np.int64, sep=" ")[:count]
        else:
            values = np.frombuffer(file.read(count * kind.itemsize), kind)
    if values.size < count:
        raise ValueError("image file is truncated")
    if not 0 <= values.min() <= values.max() <= maxval:
        raise ValueError(f"it has values outside 0 to {maxval}, the range that its header gives")
    return values.astype(np.uint16).reshape(image.height, image.width, -1)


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


class _Dicom(ImageFile.ImageFile):
    """Only the header. It is not registered with Pillow, where one model's copy would replace another's."""

    format = "DICOM"

    def _open(self) -> None:
        assert self.fp
        with _dicom_errors():
            header = _dicom_elements(self.fp.read(_MOST_HEADER_BYTES), _PIXELS - 1)
            if not (header.get("Rows") and header.get("Columns")):
                raise UnreadableImage("a DICOM file with no image in it, such as a report or an index; leave it out")
            if (frames := int(header.get("NumberOfFrames") or 1)) > 1:
                raise UnreadableImage(f"a DICOM file of {frames:,} frames; save each frame as a file of its own")
            _require_decoder(header)
            self._size = int(header.Columns), int(header.Rows)
            self._mode = "L" if header.PhotometricInterpretation.startswith("MONOCHROME") else "RGB"


@contextmanager
def _dicom_errors() -> Iterator[None]:
    try:
        yield
    except (UnreadableImage, MemoryError):
        raise
    except ImportError:
        raise UnreadableImage(_NO_PYDICOM) from None
    except Exception as error:
        raise UnreadableImage(f"damaged DICOM file: {' '.join(str(error).split())[:200]}") from None


def _dicom_elements(source: Path | bytes, last_tag: int) -> "Dataset":
    """As `dcmread`, which would unpack a deflated file to any size, and cannot read only the start of one."""
    from pydicom import FileMetaDataset, filereader, uid

    with _file(source) as file:
        filereader.read_preamble(file, force=True)
        meta = FileMetaDataset(filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2))
        syntax, body = meta.get("TransferSyntaxUID"), file
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            most = MOST_BYTES if last_tag >= _PIXELS else _MOST_HEADER_BYTES
            body = io.BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), most))
        is_implicit, is_little = syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian
        elements = filereader.read_dataset(body, is_implicit, is_little, stop_when=lambda tag, *_: tag > last_tag)
    meta.TransferSyntaxUID = syntax or uid.ImplicitVRLittleEndian
    elements.file_meta = meta
    return elements


def _require_decoder(header: "Dataset") -> None:
    from pydicom.pixels import get_decoder

    syntax = header.file_meta.TransferSyntaxUID
    try:
        remedy = None if get_decoder(syntax).is_available else _UNPACK_DICOM
    except NotImplementedError:
        remedy = "save it uncompressed from the program that made it"
    if remedy:
        raise UnreadableImage(f"a DICOM file stored as {syntax.name}, for which there is no decoder here; {remedy}")


def _dicom_picture(source: Path | bytes) -> Image.Image:
    """As a viewer first shows it."""
    with _dicom_errors():
        from pydicom import pixels

        elements = _dicom_elements(source, _LAST_TAG)
        try:
            values = pixels.pixel_array(elements, index=0)
        # pydicom says no more than that each decoder failed.
        except RuntimeError:
            raise UnreadableImage(
                f"damaged DICOM file, or a kind of {elements.file_meta.TransferSyntaxUID.name} that the decoders "
                "here cannot read; if it is sound, save it uncompressed, as `gdcmconv --raw` does"
            ) from None
        if elements.PhotometricInterpretation.startswith("MONOCHROME"):
            return Image.fromarray(_dicom_grey(values, elements))
        if elements.PhotometricInterpretation == "PALETTE COLOR":
            palette = pixels.apply_color_lut(np.arange(int(values.max()) + 1), elements)[:, :3]
            return Image.fromarray((palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[values])
        return Image.fromarray((values >> max(0, elements.BitsStored - 8)).astype(np.uint8))


def _dicom_grey(values: np.ndarray, elements: "Dataset") -> np.ndarray:
    from pydicom import pixels

    # An enhanced file keeps its rescaling and its window further down.
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in elements.get(groups) or ():
            for item in (*group.get("PixelValueTransformationSequence", ()), *group.get("FrameVOILUTSequence", ())):
                elements.update(item)
    for name in ("RescaleSlope", "RescaleIntercept"):
        if name in elements and elements.get(name) is None:
            delattr(elements, name)
    # pydicom works in 8 bytes a value, so it is given each level once, and not each pixel.
    levels = np.unique(values)
    measured = pixels.apply_modality_lut(levels.astype(np.int64) if levels.dtype.kind != "f" else levels, elements)
    shown = _dicom_window(measured, elements)
    if shown is None and elements.BitsAllocated <= 8 and np.array_equal(measured, levels) and levels[0] >= 0:
        shown = levels / ((1 << elements.BitsStored) - 1)
    elif shown is None:
        inside = measured[(levels != elements.get("PixelPaddingValue")) & np.isfinite(measured)]
        low, high = (float(inside.min()), float(inside.max())) if inside.size else (0, 0)
        shown = (measured - low) / (high - low or 1)
    grey = (np.nan_to_num(shown).clip(0, 1) * 255).round().astype(np.uint8)
    if elements.PhotometricInterpretation == "MONOCHROME1":
        grey = 255 - grey
    if levels.dtype.itemsize > 2:
        return grey[np.searchsorted(levels, values)]
    # A negative level counts from the end, in both places.
    (table := np.zeros(1 << 16, np.uint8))[levels] = grey
    return table[values]


def _dicom_window(measured: np.ndarray, elements: "Dataset") -> np.ndarray | None:
    """From 0 to 1, by the file's first VOI table or else its first window. None if it has neither."""
    from pydicom import Dataset, pixels

    if (tables := elements.get("VOILUTSequence")) and tables[0].get("LUTData"):
        count, first, _ = tables[0].LUTDescriptor
        # pydicom indexes a table with the type of its entries, and files overstate their depth.
        tables[0].LUTDescriptor = [count, first, 16]
        table = pixels.apply_voi(np.arange(count or 1 << 16) + first, elements)
        places = (measured.astype(float).round() - first).clip(0, len(table) - 1).astype(int)
        return table[places] / ((1 << max(8, int(table.max()).bit_length())) - 1)
    centre, width = (np.ravel(elements.get(name))[0] for name in ("WindowCenter", "WindowWidth"))
    if centre is None or width is None or width <= 0:
        return None
    # pydicom's output has the range that the dataset's pixels could have, so it is told of one bit.
    window = Dataset()
    window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 1, 0
    window.WindowCenter, window.WindowWidth = float(centre), float(width)
    window.VOILUTFunction = elements.get("VOILUTFunction") or ("LINEAR" if width > 1 else "LINEAR_EXACT")
    return pixels.apply_windowing(measured, window)
