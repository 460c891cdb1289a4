"""Turn a JPEG or PNG upright by its EXIF orientation, within the graph that a SavedModel serves."""

import tensorflow as tf

from sightmill.preprocessing.transform import decode_file

_TAG, _ENTRY_BYTES = 0x112, 12
_START_OF_SCAN = 0xDA


def upright(files: tf.Tensor) -> tf.Tensor:
    """A file that needs no turning stays as it is."""
    return tf.function(lambda given: tf.map_fn(_upright, given), autograph=False)(files)


def _upright(file: tf.Tensor) -> tf.Tensor:
    exif = tf.cond(tf.io.is_jpeg(file), lambda: _of_jpeg(file), lambda: _of_png(file))
    orientation = _orientation(exif)

    def turned() -> tf.Tensor:
        def where(orientations: list[int], image: tf.Tensor, changed: tf.Tensor) -> tf.Tensor:
            return tf.cond(
                tf.reduce_any(tf.equal(tf.cast(orientation, tf.int32), orientations)), changed, lambda: image
            )

        stored = decode_file(file)
        swapped = where([5, 6, 7, 8], stored, lambda: tf.transpose(stored, [1, 0, 2]))
        mirrored = where([2, 3, 6, 7], swapped, lambda: tf.reverse(swapped, [1]))
        return tf.io.encode_png(where([3, 4, 7, 8], mirrored, lambda: tf.reverse(mirrored, [0])), compression=0)

    return tf.cond((orientation > 1) & (orientation <= 8), turned, lambda: file)


def _part(content: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """It is shorter, or empty, past the end."""
    size = tf.cast(tf.strings.length(content), tf.int64)
    return tf.strings.substr(content, tf.minimum(tf.cast(start, tf.int64), size), tf.cast(length, tf.int64))


def _number(content: tf.Tensor, start: tf.Tensor | int, length: int, is_little: tf.Tensor | bool = False) -> tf.Tensor:
    digits = tf.cast(tf.io.decode_raw(_part(content, start, length), tf.uint8, fixed_length=length), tf.int64)
    places = tf.constant([256**place for place in range(length)], tf.int64)
    return tf.reduce_sum(digits * tf.where(is_little, places, places[::-1]))


def _of_jpeg(file: tf.Tensor) -> tf.Tensor:
    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return tf.equal(_number(file, at + 1, 1), 0xE1) & tf.equal(_part(file, at + 4, 6), b"Exif\0\0")

    def goes_on(at: tf.Tensor) -> tf.Tensor:
        is_segment = tf.equal(_number(file, at, 1), 0xFF) & tf.not_equal(_number(file, at + 1, 1), _START_OF_SCAN)
        return is_segment & ~is_exif(at)

    def step(at: tf.Tensor) -> list[tf.Tensor]:
        # A marker may be padded with more of its first byte.
        return [tf.where(tf.equal(_number(file, at + 1, 1), 0xFF), at + 1, at + 2 + _number(file, at + 2, 2))]

    [at] = tf.while_loop(goes_on, step, [tf.constant(2, tf.int64)])
    return tf.where(is_exif(at), _part(file, at + 10, _number(file, at + 2, 2)), b"")


def _of_png(file: tf.Tensor) -> tf.Tensor:
    def goes_on(at: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all(tf.not_equal(_part(file, at + 4, 4), [b"eXIf", b""]))

    [at] = tf.while_loop(goes_on, lambda at: [at + 12 + _number(file, at, 4)], [tf.constant(8, tf.int64)])
    return _part(file, at + 8, _number(file, at, 4))


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    """From the first directory of a TIFF header. It is 0 where there is none."""
    is_little = tf.equal(_part(exif, 0, 2), b"II")
    directory = _number(exif, 4, 4, is_little)
    end = directory + 2 + _ENTRY_BYTES * _number(exif, directory, 2, is_little)

    def goes_on(at: tf.Tensor) -> tf.Tensor:
        return (at < end) & tf.not_equal(_number(exif, at, 2, is_little), _TAG)

    [at] = tf.while_loop(goes_on, lambda at: [at + _ENTRY_BYTES], [directory + 2])
    # Some programs write it in four bytes.
    is_long = tf.equal(_number(exif, at + 2, 2, is_little), 4)
    value = tf.where(is_long, _number(exif, at + 8, 4, is_little), _number(exif, at + 8, 2, is_little))
    return value * tf.cast(at < end, tf.int64)
