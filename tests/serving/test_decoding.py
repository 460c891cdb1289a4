"""The helper processes that decode for the server, and the memory that they share."""

import asyncio
import io
import os
import signal
import struct
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from dicoms import dicom
from PIL import Image
from pydicom.uid import RLELossless

from sightmill.inference import normalise
from sightmill.serving import decoding
from sightmill.serving.decoding import Memory, may_need_more

SIDE = 1000
SETTINGS = {"height": 16, "width": 16, "bits": 12}
CODE = Path(normalise.__file__).read_text()


@pytest.fixture(scope="module")
def decode():
    """With the whole memory. There is one event loop, so that the tests share a helper."""

    def decode(file, code=CODE):
        return runner.run(Memory().decode(SimpleNamespace(normalise_code=code, image=SETTINGS), file, whole=True))

    with asyncio.Runner() as runner:
        yield decode


def doing(statement):
    """A copy of normalise.py that does this in place of decoding, and answers with its process's id."""
    return f"{CODE}\nimport os\ndef normalise(*_, **__):\n    {statement}\n    return b'%d' % os.getpid()"


def saved(mode, kind, size=(SIDE, SIDE), **options):
    """On its side, since turning it takes a copy."""
    (exif := Image.Exif())[274] = 6
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8))
    noise.convert(mode).resize(size).save(file := io.BytesIO(), kind, exif=exif, **options)
    return file.getvalue()


def png(side, depth, colour_type, pixels, after=()):
    header = struct.pack(">IIBBBBB", side, side, depth, colour_type, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(pixels, 1), *after, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


def jpeg_claiming(width, height, **options):
    """The decoder takes the memory for that size, and makes up the pixels that are missing."""
    small = saved("RGB", options.pop("kind", "JPEG"), (123, 123), **options)
    return small.replace(struct.pack(">BHH", 8, 123, 123), struct.pack(">BHH", 8, height, width))


KINDS = {
    "one pixel wide": lambda: saved("RGB", "PNG", (1, SIDE * SIDE // 2)),
    "transparent": lambda: saved("RGBA", "PNG"),
    "transparent, said late": lambda: png(SIDE, 8, 2, bytes(SIDE * (3 * SIDE + 1)), [b"tRNS" + bytes(6)]),
    "16-bit": lambda: png(SIDE, 16, 6, bytes(SIDE * (8 * SIDE + 1))),
    "packed text": lambda: png(1, 8, 0, bytes(2), [b"zTXta\0\0" + zlib.compress(bytes(10**7))]),
    "12-bit PPM": lambda: b"P6 %d %d 4095\n" % (SIDE, SIDE) + bytes(6 * SIDE * SIDE),
    "DICOM": lambda: dicom(np.arange(SIDE * SIDE).reshape(SIDE, SIDE).astype(np.uint16)),
    "packed DICOM": lambda: dicom(np.zeros((SIDE, SIDE, 3), np.uint8), "RGB", RLELossless),
    "GIF": lambda: saved("P", "GIF", transparency=0, disposal=2),
    "BMP": lambda: saved("RGB", "BMP"),
    "TIFF of one strip": lambda: saved("RGB", "TIFF", compression="tiff_lzw", strip_size=1 << 30),
    "WebP": lambda: saved("RGBA", "WEBP", lossless=True, method=0),
    "AVIF": lambda: saved("RGBA", "AVIF", speed=10),
    "progressive JPEG": lambda: saved("CMYK", "JPEG", progressive=True),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_short_of_memory_an_image_is_refused_and_never_read_wrongly(decode, monkeypatch, kind):
    file, outcomes = KINDS[kind](), []
    for megabytes in (1, 4, 8, 16, 640):
        monkeypatch.setattr(decoding, "MOST_MEMORY", megabytes * 10**6)
        outcomes.append(decode(file))
    assert isinstance(outcomes[0], str)
    read = {each for each in outcomes if isinstance(each, bytes) or not may_need_more(each)}
    assert read == {normalise.normalise(file, **SETTINGS, compress=False)}


@pytest.mark.parametrize("options", [{}, {"subsampling": "4:4:4"}, {"progressive": True}], ids=str)
def test_photo_of_200_megapixels_fits(decode, options):
    assert isinstance(decode(jpeg_claiming(16_320, 12_240, **options)), bytes)


def test_progressive_photo_of_200_megapixels_in_full_colour_is_refused(decode):
    file = jpeg_claiming(16_320, 12_240, progressive=True, subsampling="4:4:4")
    assert "more than the limit of 640 MB" in decode(file)


def test_file_that_is_no_image_is_not_said_to_be_too_large(decode):
    assert decode(b"text") == "not an image in a supported format"


def test_small_file_that_is_cut_short_is_only_said_to_be_damaged(decode):
    reason = decode(saved("RGB", "BMP", (300, 300))[:1000])
    assert reason.startswith("damaged image")
    assert not may_need_more(reason)


def test_each_version_is_decoded_by_its_own_code(decode):
    assert decode(b"text", doing("return b'one'")) == b"one"
    assert decode(b"text", doing("return b'two'")) == b"two"


def test_helper_outlasts_a_signal_to_stop_and_a_decoder_that_complains(decode):
    helper = decode(b"", doing("os.write(2, bytes(10**6))"))
    os.kill(int(helper), signal.SIGINT)
    os.kill(int(helper), signal.SIGTERM)
    assert decode(b"", doing("pass")) == helper


def test_idle_helper_keeps_nothing_of_its_last_image(decode):
    helper = psutil.Process(int(decode(b"", doing("pass"))))
    before = helper.memory_info().rss
    assert isinstance(decode(saved("RGB", "BMP", (3000, 3000))), bytes)
    assert helper.memory_info().rss < before + 10**7


def test_helper_that_dies_is_replaced(decode):
    assert "it stopped the decoder" in decode(b"", doing("os._exit(1)"))
    assert isinstance(decode(saved("RGB", "PNG", (8, 8))), bytes)


def test_memory_is_shared_up_to_its_total_and_a_large_need_keeps_its_place():
    memory, held, totals, order = Memory(), [], [], []

    async def use(whole):
        async with memory.using(whole) as size:
            held.append(size)
            totals.append(sum(held))
            order.append(whole)
            await asyncio.sleep(0)
            held.remove(size)

    async def use_all():
        await asyncio.gather(*map(use, needs))

    needs = [False] * 6 + [True] + [False] * 6
    asyncio.run(use_all())
    assert totals[3] == max(totals) == decoding.MOST_MEMORY
    assert order == needs
