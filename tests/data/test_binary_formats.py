import gzip
import io
import shutil
import struct

import numpy as np
import pytest
from audits import listed
from PIL import Image

from sightmill.core import InputError

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)


def decoded(listing):
    return np.array([Image.open(io.BytesIO(b"".join(file.content.chunks()))) for file in listing.files])


def cifar(labels, images):
    return b"".join(
        bytes(label) + image.transpose(2, 0, 1).tobytes() for label, image in zip(labels, images, strict=True)
    )


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


@pytest.mark.parametrize(
    ("train", "test", "names", "prefix"),
    [
        ("data_batch_1.bin", "test_batch.bin", "batches.meta.txt", []),
        ("train.bin", "test.bin", "fine_label_names.txt", [2]),
    ],
)
def test_cifar_gives_its_pixels_names_and_splits(tmp_path, train, test, names, prefix):
    folder = tmp_path / "download/cifar"
    folder.mkdir(parents=True)
    (folder / train).write_bytes(cifar([[*prefix, 1], [*prefix, 0]], PIXELS[:2]))
    (folder / test).write_bytes(cifar([[*prefix, 1]], PIXELS[2:]))
    (folder / names).write_text("cat\ndog\nfrog\n\n")
    archive = shutil.make_archive(tmp_path / "cifar", "gztar", folder.parent)
    for source in (folder, tmp_path / archive):
        listing = listed(source)
        listing.files.sort(key=lambda file: file.split == "test")
        assert [(file.label, file.split) for file in listing.files] == [
            ("dog", "train"),
            ("cat", "train"),
            ("dog", "test"),
        ]
        assert np.array_equal(decoded(listing), PIXELS)
    (folder / test).write_bytes(bytes(3000))
    with pytest.raises(InputError, match="not whole CIFAR"):
        listed(folder)


def test_idx_gives_its_pixels_labels_and_splits(tmp_path):
    grey = PIXELS[:, :28, :26, 0]
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(idx(grey[:1]))
    (tmp_path / "t10k-labels.idx1-ubyte").write_bytes(idx(np.array([7])))
    (tmp_path / "train-images-idx3-ubyte").write_bytes(idx(grey[1:]))
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(grey[1:])))
    labels = tmp_path / "train-labels-idx1-ubyte.gz"
    labels.write_bytes(gzip.compress(idx(np.array([3, 7]))))
    listing = listed(tmp_path)
    assert [(file.label, file.split) for file in listing.files] == [("7", "test"), ("3", "train"), ("7", "train")]
    assert np.array_equal(decoded(listing), grey)

    labels.write_bytes(gzip.compress(idx(np.array([3]))))
    with pytest.raises(InputError, match=r"2 images, and .* has 1 labels"):
        listed(tmp_path)
    labels.write_bytes(gzip.compress(idx(np.array([3, 7])))[:15])
    with pytest.raises(InputError, match="not an IDX file"):
        listed(tmp_path)
