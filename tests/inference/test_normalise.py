import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from audits import audited
from PIL import ExifTags, Image

from sightmill.inference.normalise import UnreadableImage, describe, has_extra_channel, normalise, peaks

# Red at the top left, green below it, and blue on the right.
PICTURE = np.full((64, 64, 3), (40, 40, 200), np.uint8)
PICTURE[:32, :32], PICTURE[32:, :32] = (200, 40, 40), (40, 200, 40)


def seen(source, side=64, **settings):
    return np.asarray(Image.open(io.BytesIO(normalise(source, side, side, **settings)))).astype(int)


def saved(image, kind, **options):
    encoded = io.BytesIO()
    image.save(encoded, kind, **options)
    return encoded.getvalue()


def png(width, height, depth, colour_type, rows):
    """Pillow cannot write 16-bit colour, or a header that promises more than follows."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF"])
def test_format_is_read_by_content(tmp_path, kind):
    (tmp_path / "photo.txt").write_bytes(saved(Image.fromarray(PICTURE), kind))
    assert abs(seen(tmp_path / "photo.txt") - PICTURE).mean() < 4


def test_heic_is_read_upright():
    # PICTURE, stored on its side with both HEIF's rotation and EXIF's, as phones do.
    assert abs(seen(Path(__file__).with_name("quadrants.heic").read_bytes()) - PICTURE).mean() < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, np.fliplr(PICTURE)),
        (3, np.rot90(PICTURE, 2)),
        (5, PICTURE.swapaxes(0, 1)),
        (6, np.rot90(PICTURE)),
        (8, np.rot90(PICTURE, -1)),
    ],
)
def test_orientation_is_applied_once(kind, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert abs(seen(saved(Image.fromarray(stored), kind, exif=exif)) - PICTURE).mean() < 4


def test_damaged_metadata_does_not_hide_a_photo():
    for kind in ("JPEG", "PNG", "WEBP"):
        assert abs(seen(saved(Image.fromarray(PICTURE), kind, exif=b"Exif\0\0nonsense")) - PICTURE).mean() < 4


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG")])
def test_colour_modes_keep_their_colours(mode, kind):
    image = Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert abs(seen(saved(image, kind)) - PICTURE).mean() < 4


def test_transparent_pixels_are_white_whatever_is_under_them():
    assert (seen(saved(Image.new("RGBA", (8, 8), (255, 0, 0, 0)), "PNG")) == 255).all()
    assert (seen(saved(Image.new("P", (8, 8)), "GIF", transparency=0)) == 255).all()


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_deep_grey_is_scaled_by_its_bits(kind):
    file = saved(Image.fromarray(np.full((8, 8), 3000, np.uint16)), kind)
    assert peaks(file) == (3000, 3000)
    assert seen(file).max() == 11
    assert seen(file, bits=12).min() == 187
    with pytest.raises(UnreadableImage, match=r"do not fit image\.bits=10"):
        seen(file, bits=10)


def test_deep_tiff_in_which_zero_is_white_is_not_a_negative():
    file = saved(Image.fromarray(np.zeros((8, 8), np.uint16)), "TIFF")
    black_is_zero, white_is_zero = (struct.pack("<HHII", 262, 3, 1, value) for value in (1, 0))
    assert (seen(file.replace(black_is_zero, white_is_zero)) == 255).all()


def test_deep_tiff_with_separate_planes_is_refused_rather_than_misread():
    # 4x4, written by tifffile with planarconfig="separate".
    with pytest.raises(UnreadableImage, match="a plane for each colour"):
        seen(Path(__file__).with_name("planar.tif"))


def four_channel_tiff(values, extra_samples):
    """Pillow writes only a fourth channel that is transparency."""
    tags = {256: 64, 257: 64, 258: 8 * values.itemsize, 262: 2, 273: 8, 277: 4, 279: values.nbytes, 338: extra_samples}
    entries = [struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items() if value is not None]
    start = b"II*\0" + struct.pack("<I", 8 + values.nbytes)
    return start + values.tobytes() + struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)


@pytest.mark.parametrize("extra_samples", [None, 0])
@pytest.mark.parametrize(("kind", "scale", "bits"), [("u1", 1, 16), ("<u2", 256, 16), ("<u2", 16, 12)])
def test_fourth_channel_that_is_not_transparency_is_dropped(extra_samples, kind, scale, bits):
    values = (np.dstack([PICTURE, np.zeros((64, 64), int)]) * scale).astype(kind)
    assert np.array_equal(seen(file := four_channel_tiff(values, extra_samples), bits=bits), PICTURE)
    assert has_extra_channel(file)
    assert (seen(transparent := four_channel_tiff(values, 2), bits=bits) == 255).all()
    assert not has_extra_channel(transparent)


def test_audit_says_once_that_a_fourth_channel_is_not_used(images):
    for number in range(3):
        values = np.dstack([PICTURE + number, PICTURE[..., 0]])
        (images / f"red/{number}.tif").write_bytes(four_channel_tiff(values, None))
    assert sum("fourth channel" in warning for warning in audited(images).warnings) == 1


def test_twelve_bit_colour_keeps_eight_bits():
    file = png(64, 64, 16, 2, [row.tobytes() for row in (PICTURE.astype(int) * 16).astype(">u2")])
    assert np.array_equal(seen(file, bits=12), PICTURE)


def test_twelve_bit_grey_with_transparency_keeps_eight_bits():
    values = np.dstack([PICTURE[..., 0].astype(int) * 16, np.full((64, 64), 65535)])
    values[0, 0, 1] = 0
    expected = PICTURE[..., 0].copy()
    expected[0, 0] = 255
    file = png(64, 64, 16, 4, [row.tobytes() for row in values.astype(">u2")])
    assert np.array_equal(seen(file, bits=12)[..., 1], expected)


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_tiff_that_packs_twelve_bits_needs_no_setting(bits):
    tags = {256: 2, 257: 1, 258: 12, 262: 1, 273: 8, 279: 3}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    file = b"II*\0" + struct.pack("<I", 12) + bytes.fromhex("bb8bb800") + struct.pack("<H", 6) + entries + bytes(4)
    assert (seen(file, bits=bits) == 3000 // 16).all()
    assert peaks(file) is None


def test_one_hot_pixel_is_white_and_a_bright_spot_is_refused():
    values = np.full((64, 64), 3000, np.uint16)
    values[5, 5] = 65535
    assert peaks(file := saved(Image.fromarray(values), "PNG")) == (3000, 65535)
    assert np.array_equal(seen(file, bits=12)[..., 0], np.where(values > 3000, 255, 187))
    values[5, 6] = 65535
    file = saved(Image.fromarray(values), "PNG")
    assert peaks(file) == (65535, 65535)
    with pytest.raises(UnreadableImage, match=r"do not fit image\.bits=12"):
        seen(file, bits=12)


def netpbm(values, maxval, plain=False):
    magic = (2 if values.ndim == 2 else 3) + (0 if plain else 3)
    header = f"P{magic}\n# a camera\n{values.shape[1]} {values.shape[0]}\n{maxval}\n".encode()
    if plain:
        return header + "# a row\n".join(f"{' '.join(map(str, row.ravel()))}\n" for row in values).encode()
    return header + values.astype(">u2" if maxval > 255 else "u1").tobytes()


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("maxval", [100, 255, 256, 1000, 1023, 4095, 65535])
def test_netpbm_is_as_bright_as_its_maxval_says(maxval, colour, plain):
    picture = PICTURE if colour else PICTURE[..., 0]
    file = netpbm((picture / 255 * maxval).round().astype(int), maxval, plain)
    assert describe(file) == (64, 64, colour)
    for bits in (16,) if maxval == 65535 else (8, 12, 16):
        assert abs(seen(file, bits=bits) - np.atleast_3d(picture)).max() <= 1
    assert (peaks(file) is None) == (maxval != 65535)


@pytest.mark.parametrize("picture", [PICTURE, PICTURE[..., 0]], ids=["ppm", "pgm"])
def test_netpbm_with_the_largest_maxval_is_a_sixteen_bit_file(picture):
    file = netpbm(picture.astype(int) * 16, 65535)
    assert peaks(file) == (3200, 3200)
    assert (seen(file, bits=12) == np.atleast_3d(picture)).all()


@pytest.mark.parametrize("file", [b"P1 2 2 1 0 0 1", b"P4 2 2\n\x80\x40"])
def test_one_is_black_in_a_pbm(file):
    assert seen(file, 2)[..., 0].tolist() == [[0, 255], [255, 0]]


def test_bits_leave_eight_bit_files_alone():
    file = saved(Image.fromarray(PICTURE), "PNG")
    assert peaks(file) is None
    assert np.array_equal(seen(file, bits=12), PICTURE)


def test_reduced_decoding_of_a_large_jpeg_agrees_with_full_decoding():
    large = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)).resize((1600, 1200))
    file = saved(large, "JPEG", quality=95)
    assert abs(seen(file) - np.asarray(Image.open(io.BytesIO(file)).resize((64, 64)))).mean() < 2


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty file"),
        (b"<html>", "not an image"),
        (saved(Image.fromarray(PICTURE), "JPEG")[:-60], "damaged image"),
        (saved(Image.fromarray(PICTURE), "PNG")[:-60], "damaged image"),
        (netpbm(PICTURE, 1023)[:-60], "damaged image: image file is truncated"),
        (netpbm(PICTURE, 100), "values outside 0 to 100"),
        (b"P2 2 1 1023 7 seven", "damaged image"),
        (b"P5 20000 20000 4095 ", "limit of 300 megapixels"),
        (png(20_000, 20_000, 8, 0, []), "limit of 300 megapixels"),
        (png(90_000, 90_000, 8, 0, []), "limit of 300 megapixels"),
    ],
    ids=range(10),
)
def test_bad_file_gives_its_reason(content, reason):
    with pytest.raises(UnreadableImage, match=reason):
        seen(content)


def test_200_megapixel_photo_passes():
    file = saved(Image.new("L", (16_320, 12_240), 90), "JPEG")
    assert describe(file)[:2] == (12_240, 16_320)
    assert (seen(file) == 90).all()


def test_exif_samples_come_out_upright(shared):
    images = [seen(path) for path in sorted(shared("formats.tar").rglob("Landscape_*.jpg"))]
    upright = np.asarray(Image.open(next(shared("formats.tar").rglob("Landscape_1.jpg"))).resize((64, 64)))
    assert len(images) == 8
    assert max(abs(image - upright).mean() for image in images) < 2


def test_pngsuite_is_read_as_tensorflow_reads_it(shared):
    import tensorflow as tf

    paths = sorted(shared("formats.tar").rglob("[!x]*.png"))
    assert len(paths) > 150
    for path in paths:
        # libpng, as an independent decoder, then laid on white.
        rgba = tf.io.decode_png(path.read_bytes(), channels=4).numpy().astype(float)
        alpha = rgba[..., 3:] if Image.open(path).has_transparency_data else 255
        expected = rgba[..., :3] * alpha / 255 + 255 - alpha
        actual = np.asarray(Image.open(io.BytesIO(normalise(path, *expected.shape[:2]))))
        assert abs(actual - expected).max() <= 2, path.name


def test_corrupt_pngs_are_read_or_refused_and_never_crash(shared):
    generator, refused = np.random.default_rng(0), 0
    paths = sorted(shared("formats.tar").rglob("*.png"))
    for path in paths:
        content = bytearray(path.read_bytes())
        content[generator.integers(len(content))] ^= 0xFF
        try:
            assert seen(bytes(content), 8).shape == (8, 8, 3)
        except UnreadableImage:
            refused += 1
    assert refused > len(paths) / 2
