"""The server's estimate of the memory that an image needs, against what it does need."""

import base64
import io
import json
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from support import command

from sightmill.serving.answers import DECODING_BYTES
from sightmill.serving.decoding_cost import estimate
from sightmill.serving.memory import Budget

SIDE = 700
# In a new process, in which every large block comes from the system and goes back to it.
PEAKS = """
import base64, json, pathlib, re, sys
from sightmill.inference.normalise import normalise
def used(kind):
    return int(re.search(kind + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
for name, text in json.load(open(sys.argv[1])).items():
    file = base64.b64decode(text)
    # The first time also loads the decoder.
    normalise(file, 16, 16, bits=12)
    pathlib.Path("/proc/self/clear_refs").write_text("5")
    before = used("VmRSS")
    normalise(file, 16, 16, bits=12)
    print(used("VmHWM") - before)
"""


def cost(file, side=224):
    return estimate(file, side, Budget(DECODING_BYTES)).bytes


def saved(mode, kind, size=(SIDE, SIDE), **options):
    """On its side, since turning it takes a copy."""
    (exif := Image.Exif())[274] = 6
    Image.new(mode, size).save(file := io.BytesIO(), kind, exif=exif, **options)
    return file.getvalue()


def png(side, depth, colour_type, pixels=b"", after=()):
    header = struct.pack(">IIBBBBB", side, side, depth, colour_type, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(pixels), *after, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


def phone_header(**options):
    small = saved("RGB", options.pop("kind", "JPEG"), (123, 123), **options)
    return small.replace(struct.pack(">BHH", 8, 123, 123), struct.pack(">BHH", 8, 12_240, 16_320))


def test_estimate_covers_what_decoding_takes(tmp_path):
    files = {
        "colour": saved("RGB", "PNG"),
        "one pixel wide": saved("RGB", "PNG", (1, SIDE * SIDE // 4)),
        "transparent": saved("RGBA", "PNG"),
        "transparent, said after the pixels": png(SIDE, 8, 2, bytes(SIDE * (3 * SIDE + 1)), [b"tRNS" + bytes(6)]),
        "16-bit": png(SIDE, 16, 6, bytes(SIDE * (8 * SIDE + 1))),
        "packed text": png(1, 8, 0, bytes(2), [b"zTXta\0\0" + zlib.compress(bytes(4 * 10**6))]),
        "GIF": saved("P", "GIF", transparency=0, disposal=2),
        "BMP": saved("RGB", "BMP"),
        "TIFF of one strip": saved("RGB", "TIFF", compression="tiff_lzw", strip_size=1 << 30),
        "floating-point TIFF": saved("F", "TIFF"),
        "WebP": saved("RGB", "WEBP", method=0),
        "transparent WebP": saved("RGBA", "WEBP", lossless=True, method=0),
        "transparent AVIF": saved("RGBA", "AVIF", speed=10, subsampling="4:4:4"),
        "progressive": saved("RGB", "JPEG", (2 * SIDE, 2 * SIDE), progressive=True),
        "progressive CMYK": saved("CMYK", "JPEG", progressive=True),
    }
    (listed := tmp_path / "files.json").write_text(
        json.dumps({k: base64.b64encode(v).decode() for k, v in files.items()})
    )
    peaks = command("python", "-c", PEAKS, listed, env={"MALLOC_MMAP_THRESHOLD_": "65536"}).stdout.split()
    taken = dict(zip(files, map(int, peaks), strict=True))
    # A decoder's own tables and threads take a little, whatever the image.
    assert {name: peak for name, peak in taken.items() if peak > cost(files[name], 16) + 1e6} == {}
    assert np.median([peak / cost(files[name], 16) for name, peak in taken.items()]) > 0.5


@pytest.mark.parametrize(
    ("file", "fits"),
    [
        (phone_header(), True),
        (phone_header(subsampling="4:4:4"), True),
        (phone_header(kind="MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))]), True),
        (phone_header(progressive=True), True),
        (phone_header(progressive=True, subsampling="4:4:4"), False),
        # Not progressive, but with a pass for each colour.
        (phone_header(subsampling="4:4:4").replace(b"\xff\xda\x00\x0c\x03", b"\xff\xda\x00\x0c\x01"), False),
        (png(17_000, 1, 0), False),
        (png(7900, 8, 2), True),
        (png(7900, 8, 6), False),
        (png(5900, 8, 6), True),
        (png(4400, 16, 6), True),
    ],
    ids=range(11),
)
def test_limit_lets_in_what_the_manual_says(file, fits):
    assert cost(file) > 0
    assert (cost(file) <= DECODING_BYTES) == fits


def test_budget_is_shared_up_to_its_total_and_no_further():
    budget, held, peaks, pair = Budget(100), [], [], threading.Barrier(2, timeout=60)

    def use(amount):
        with budget.using(amount):
            held.append(amount)
            pair.wait()
            peaks.append(sum(held))
            pair.wait()
            held.remove(amount)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(use, [40] * 32))
    assert set(peaks) == {80}
