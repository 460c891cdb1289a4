import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from sightmill.preprocessing.transform import decode_file
from sightmill.training import orientation

pytestmark = pytest.mark.slow


def encoded(kind, number, endian=">"):
    (exif := Image.Exif())[0x112], exif[0x10F], exif.endian = number, "maker", endian
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 3), np.uint8)
    Image.fromarray(pixels).resize((24, 16), Image.BICUBIC).save(file := io.BytesIO(), kind, exif=exif)
    return file.getvalue()


def test_every_orientation_is_turned_as_pillow_turns_it_and_damaged_metadata_is_passed_over():
    files = [encoded(kind, number, endian) for kind in ("JPEG", "PNG") for number in range(10) for endian in "<>"]
    damaged = [encoded("JPEG", 6).replace(b"MM\0*\0\0\0\x08", b"MM\0*\xff\xff\xff\xff"), b"", b"\xff\xd8\xff\xe1"]
    turned = orientation.upright(tf.constant(files + damaged)).numpy().tolist()
    assert turned[len(files) :] == damaged
    for file, result in zip(files, turned, strict=False):
        expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
        assert decode_file(result).numpy() == pytest.approx(expected.astype(int), abs=2)


def test_saved_model_answers_a_turned_photo_as_the_upright_one(trained):
    serve = tf.saved_model.load(str(trained.export / "servo")).signatures["serving_default"]
    ImageOps.exif_transpose(Image.open(io.BytesIO(lying := encoded("PNG", 6)))).save(upright := io.BytesIO(), "PNG")
    turned, same, other = serve(image=tf.constant([lying, upright.getvalue(), encoded("PNG", 1)]))["probabilities"]
    assert turned.numpy() == pytest.approx(same.numpy(), abs=1e-6)
    assert turned.numpy() != pytest.approx(other.numpy(), abs=1e-6)
