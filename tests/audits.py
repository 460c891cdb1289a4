"""Short ways to list and audit a dataset with no workspace."""

import json
import os
import re
import shlex
import zlib

import numpy as np
import pytest
from PIL import Image

from sightmill.api import audit
from sightmill.core import InputError
from sightmill.core.params import file as params_file
from sightmill.data.sources import readers


def listed(source, **data):
    return readers.read(
        source, params_file.check_part({f"data.{key}": value for key, value in data.items()}, "data.").data
    )


def rows(listing):
    return sorted((file.path, file.label, file.split) for file in listing.files)


def audited(source, settings=None):
    with audit.examples(source, None, settings or {}) as table:
        return table.findings


def touch(folder, *names):
    """Files that are listed but never decoded. Each holds its own name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def write(folder, name, *lines, encoding="utf-8"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes("".join(f"{line}\n" for line in lines).encode(encoding))
    return folder / name


def labels(listing):
    return {file.path: file.label for file in listing.files}


def said(listing):
    return "\n".join([listing.description(), *listing.warnings])


def photo(path, seed=None):
    """A small picture that is like no other, unless it has another's seed."""
    seed = zlib.crc32(os.fsencode("/".join(path.parts[-4:]))) if seed is None else seed
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    Image.fromarray(cells).resize((32, 32), Image.Resampling.BICUBIC).save(path)
    return path


def mask(path, seed=0):
    pixels = np.zeros((32, 32), np.uint8)
    pixels[4 : 12 + seed % 16, 8 : 14 + seed % 11] = 255
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def offered(read):
    """It must be refused. Returns, for each reading in the message, its settings as they would be typed."""
    with pytest.raises(InputError) as refusal:
        read()
    readings = (re.findall(r"-S ('[^']*'|\S+?)[.,]?(?: |$)", part) for part in str(refusal.value).split(" If ")[1:])
    pairs = ([shlex.split(setting)[0].removeprefix("data.").split("=", 1) for setting in found] for found in readings)
    return [{key: _value(key, text) for key, text in found} for found in pairs if found]


def _value(key, text):
    return json.loads(text) if key in ("ignore", "split_names") or text in ("true", "false", "null") else text
