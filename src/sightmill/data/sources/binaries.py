"""Read the CIFAR-10, CIFAR-100 and IDX formats, which hold many images in one file."""

import gzip
import io
import math
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from PIL import Image

from sightmill.core import InputError
from sightmill.data.files import trees
from sightmill.data.files.trees import Tree
from sightmill.data.sources.listing import Listing, SourceFile, class_name
from sightmill.inference.normalise import MOST_BYTES

_CIFAR_PIXELS = 3 * 32 * 32
_CIFAR_10 = re.compile(r"(data_batch_\d+|test_batch)\.bin")
_CIFAR_100 = re.compile(r"(train|test)\.bin")
_IDX_IMAGES = re.compile(r"([^/]*)images([-._])idx3-ubyte(?:\.gz)?")


@dataclass(frozen=True, slots=True)
class _Record:
    images: Callable[[], np.ndarray]
    number: int
    version: str
    position: int

    def stamp(self) -> str:
        return self.version

    def chunks(self) -> Iterator[bytes]:
        # BMP has no compressor whose next version could change the bytes, and so the image's identity.
        encoded = io.BytesIO()
        Image.fromarray(self.images()[self.number]).save(encoded, "BMP")
        yield encoded.getvalue()


def is_binary(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (_CIFAR_10, _CIFAR_100, _IDX_IMAGES))


def read(tree: Tree) -> Listing | None:
    names = sorted(filter(is_binary, tree.files), key=lambda name: tree.files[name].position)
    if batches := list(filter(_CIFAR_10.fullmatch, names)):
        return _read_cifar(tree, batches, "CIFAR-10", 1, "batches.meta.txt")
    if batches := list(filter(_CIFAR_100.fullmatch, names)):
        return _read_cifar(tree, batches, "CIFAR-100", 2, "fine_label_names.txt")
    if not names and "batches.meta" in tree.files:
        raise InputError(f"{tree.name()} is CIFAR's Python version, whose files can run code. Use its binary version.")
    return _read_idx(tree, names) if names else None


def _read_cifar(tree: Tree, batches: Sequence[str], kind: str, label_bytes: int, names_file: str) -> Listing:
    @lru_cache(maxsize=1)
    def rows(name: str) -> np.ndarray:
        data, size = trees.read(tree, name), label_bytes + _CIFAR_PIXELS
        if not data or len(data) % size:
            raise InputError(f"{tree.name(name)} is not whole {kind} records of {size:,} bytes. Download it again.")
        return np.frombuffer(data, np.uint8).reshape(-1, size)

    def images(name: str) -> np.ndarray:
        return rows(name)[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)

    classes = [str(number) for number in range(10**label_bytes)]
    if names_file in tree.files:
        lines = trees.read(tree, names_file).decode("utf-8-sig", errors="replace").splitlines()
        classes = [class_name(line, tree.name(names_file)) for line in lines if line.strip()]
    listing = Listing(layout=f"{kind} binary files")
    for name in batches:
        # CIFAR-100 has the coarse label first, then the fine one.
        labels = rows(name)[:, label_bytes - 1].tolist()
        if max(labels) >= len(classes):
            raise InputError(
                f"{tree.name(name)} has the label {max(labels)}, and there are {len(classes)} classes. "
                f"List every class in {names_file}, one a line."
            )
        _add(listing, tree, name, [classes[label] for label in labels], partial(images, name))
    return listing


def _read_idx(tree: Tree, names: Sequence[str]) -> Listing:
    images = lru_cache(maxsize=1)(partial(_idx_array, tree, dimensions=3))
    listing = Listing(layout="IDX files")
    # A folder often holds a file both compressed and not.
    for name in {name.partition("images")[0]: name for name in names}.values():
        plain = _IDX_IMAGES.sub(r"\1labels\2idx1-ubyte", name)
        labels_name = f"{plain}.gz" if f"{plain}.gz" in tree.files else plain
        labels = _idx_array(tree, labels_name, dimensions=1)
        if len(labels) != len(images(name)):
            raise InputError(
                f"{tree.name(name)} has {len(images(name)):,} images, and {labels_name} has {len(labels):,} labels. "
                "Download both again."
            )
        _add(listing, tree, name, [str(label) for label in labels.tolist()], partial(images, name))
    return listing


def _idx_array(tree: Tree, name: str, dimensions: int) -> np.ndarray:
    packed = io.BytesIO(trees.read(tree, name))
    file = gzip.GzipFile(fileobj=packed) if name.endswith(".gz") else packed
    try:
        if file.read(4) != bytes([0, 0, 8, dimensions]):
            raise ValueError("it does not start as one")
        shape = np.frombuffer(file.read(4 * dimensions), ">u4").tolist()
        if not 0 < math.prod(shape) <= MOST_BYTES:
            raise ValueError("it is empty, or expands past the limit of 2 GiB")
        data = file.read(math.prod(shape) + 1)
        if len(shape) != dimensions or len(data) != math.prod(shape):
            raise ValueError("its length is not what its header says")
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{tree.name(name)} is not an IDX file of bytes: {error}. Download it again.") from None
    return np.frombuffer(data, np.uint8).reshape(shape)


def _add(listing: Listing, tree: Tree, name: str, labels: Sequence[str], images: Callable[[], np.ndarray]) -> None:
    split = "test" if re.search("test|t10k", name) else "train"
    folder, version = re.sub(r"\.(bin|gz)$", "", name), tree.files[name].stamp()
    for number, label in enumerate(labels):
        record = _Record(images, number, version, len(listing.files))
        listing.files.append(SourceFile(record, f"{folder}/{number:05d}.bmp", label, split))
