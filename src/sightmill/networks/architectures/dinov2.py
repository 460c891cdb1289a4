"""DINOv2-small (Oquab et al., 2023), a vision transformer, with a head that learns which patches to look at."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from sightmill.networks.spec import EMBEDDING, HEAD, QUERIES, Arrays, Layers, Network, Preset, tf

_WIDTH, _HEADS, _PATCH = 384, 6, 14
# The head reads the tokens that each of these gives: those of the tenth block and of the twelfth.
_STAGES = {"early": range(10), "last": range(10, 12)}
# A block's weights. The gains and biases of its two LayerNorms are folded into the kernels that follow them.
_SHAPES = {
    **{"qkv/kernel": [_WIDTH, 3 * _WIDTH], "qkv/bias": [3 * _WIDTH]},
    **{"mix/kernel": [_WIDTH, _WIDTH], "mix/bias": [_WIDTH], "mix/gamma": [_WIDTH]},
    **{"widen/kernel": [_WIDTH, 4 * _WIDTH], "widen/bias": [4 * _WIDTH]},
    **{"narrow/kernel": [4 * _WIDTH, _WIDTH], "narrow/bias": [_WIDTH], "narrow/gamma": [_WIDTH]},
}
# The side of the grid for which the position embeddings were trained.
_GRID = 37
_ATTENTION = "attention"
_MEAN, _DEVIATION = f"{HEAD}_tokens/mean", f"{HEAD}_tokens/deviation"
# Keeps a feature that hardly varies in the training images from being blown up in later ones.
_LEAST_DEVIATION = 0.1
# A class's own query learns at this share of the head's rate. At the full rate it overfits the few images
# that each class has.
_QUERY_RATE = 0.05
# The power of its probability by which a class shares in the attention of the whole image.
_CONTRAST = 4


class Dinov2(Network):
    """Each stage's blocks keep their weights stacked, since TensorFlow takes seconds to set up 200 variables."""

    def convert(self, arrays: Arrays) -> Arrays:
        """From the names that `transformers` gives them."""
        converted = {
            name: value for name, value in arrays.items() if name.startswith("embeddings") and "mask" not in name
        }
        for stage, numbers in _STAGES.items():
            blocks = [_read_block(arrays, f"encoder.layer.{number}") for number in numbers]
            converted |= {f"{stage}.{name}": np.stack(values) for name, *values in zip(_SHAPES, *blocks, strict=True)}
        return converted

    def early(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        return _stage(layers, "early", _embed(layers, x))

    def last_stage(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        return tf.concat([_normalise(x), _normalise(_stage(layers, "last", x))], -1)

    def pool(self, x: tf.Tensor) -> tf.Tensor:
        return x

    def head_start(self, sample: Callable[[], np.ndarray]) -> Arrays:
        features = sample()
        tokens = (features[:, ::8] if features.ndim == 3 else features).reshape(-1, 2 * _WIDTH).astype(np.float32)
        return {_MEAN: tokens.mean(0), _DEVIATION: np.maximum(tokens.std(0), _LEAST_DEVIATION)}

    def head(self, layers: Layers, x: tf.Tensor, classes: int) -> tf.Tensor:
        """It starts as the average of the standardised tokens.

        Softmax ignores a shift, so it is enough to scale the query and to standardise what has been pooled.
        """
        tokens, mean, deviation = _tokens(layers, x)
        query = layers.weight(f"{HEAD}_query/kernel", [2 * _WIDTH, 1]) / tf.expand_dims(deviation, 1)
        scores = tf.reshape(tf.reshape(tokens, [-1, 2 * _WIDTH]) @ query, [-1, 1, tokens.shape[1]])
        attention = layers.tap(_ATTENTION, tf.nn.softmax(scores))
        pooled = layers.tap(EMBEDDING, (tf.squeeze(attention @ tokens, 1) - mean) / deviation)
        return _affine(
            pooled, layers.weight(f"{HEAD}/kernel", [2 * _WIDTH, classes]), layers.weight(f"{HEAD}/bias", [classes])
        )

    def heads(self, layers: Layers, x: tf.Tensor, classes: int, count: int) -> tf.Tensor:
        tokens, mean, deviation = _tokens(layers, x)
        queries = layers.weight(f"{HEAD}_query/kernel", [2 * _WIDTH, count]) / tf.expand_dims(deviation, 1)
        scores = tf.reshape(tf.reshape(tokens, [-1, 2 * _WIDTH]) @ queries, [-1, tokens.shape[1], count])
        pooled = (tf.nn.softmax(tf.transpose(scores, [0, 2, 1])) @ tokens - mean) / deviation
        logits = tf.transpose(pooled, [1, 0, 2]) @ layers.weight(f"{HEAD}/kernel", [count, 2 * _WIDTH, classes])
        return tf.transpose(logits, [1, 0, 2]) + layers.weight(f"{HEAD}/bias", [count, classes])

    def several_labels_head(self, layers: Layers, x: tf.Tensor, classes: int) -> tf.Tensor:
        """Each class has a query of its own, since two things in one picture are in different places.

        Every token is scored before it is pooled, which gives the same logits without a pooled vector for each class.
        """
        tokens, mean, deviation = _tokens(layers, x)
        queries, kernel = (
            layers.weight(name, [2 * _WIDTH, classes]) / tf.expand_dims(deviation, 1)
            for name in (QUERIES, f"{HEAD}/kernel")
        )
        both = tf.reshape(tokens, [-1, 2 * _WIDTH]) @ tf.concat([_QUERY_RATE * queries, kernel], 1)
        scores, evidence = tf.split(tf.transpose(tf.reshape(both, [-1, tokens.shape[1], 2 * classes]), [0, 2, 1]), 2, 1)
        looks = tf.nn.softmax(scores)
        bias = layers.weight(f"{HEAD}/bias", [classes], -math.log(classes))
        logits = tf.reduce_sum(looks * evidence, 2) - tf.reduce_sum(tf.expand_dims(mean, 1) * kernel, 0) + bias
        # To explain the image as a whole, the classes that it shows share the attention, and the others have none.
        shown = tf.nn.softmax(_CONTRAST * tf.math.log(tf.sigmoid(logits) + 1e-9))
        attention = layers.tap(_ATTENTION, shown[:, None] @ looks)
        layers.tap(EMBEDDING, (tf.squeeze(attention @ tokens, 1) - mean) / deviation)
        return logits

    def patches(self, x: tf.Tensor) -> tf.Tensor:
        return x[:, 1:] if x.shape.rank == 3 else x[:, None]

    def grid(self, x: tf.Tensor, height: int, width: int) -> tuple[int, ...]:
        return (height // _PATCH, width // _PATCH) if x.shape.rank == 3 else (1, 1)

    def heat(self, layers: Layers, score: tf.Tensor, height: int, width: int) -> tf.Tensor:
        """Where the head looks, unless max pooling has left it one token. The first token is of no one place."""
        attention = layers.taps[_ATTENTION][:, 0]
        tokens = attention if attention.shape[1] > 1 else super().heat(layers, score, height, width)
        return tf.reshape(tokens[:, 1:], [-1, height // _PATCH, width // _PATCH])


def _tokens(layers: Layers, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """With the mean and deviation that a head standardises them by."""
    mean = layers.weight(_MEAN, [2 * _WIDTH], trainable=False)
    deviation = layers.weight(_DEVIATION, [2 * _WIDTH], 1, trainable=False)
    return x if x.shape.rank == 3 else x[:, None], mean, deviation


def _embed(layers: Layers, x: tf.Tensor) -> tf.Tensor:
    rows, columns = (side // _PATCH for side in x.shape[1:3])
    patches = tf.transpose(tf.reshape(x, [-1, _PATCH, columns, _PATCH * 3]), [0, 2, 1, 3])
    kernel = layers.weight("embeddings.patch_embeddings.projection/kernel", [_PATCH, _PATCH, 3, _WIDTH], 0, 0.02)
    bias = layers.weight("embeddings.patch_embeddings.projection/bias", [_WIDTH])
    tokens = _affine(tf.reshape(patches, [-1, 3 * _PATCH**2]), tf.reshape(kernel, [-1, _WIDTH]), bias)
    positions = layers.weight("embeddings/position_embeddings", [1, 1 + _GRID**2, _WIDTH], 0, 0.02)
    grid = tf.reshape(_bicubic(rows) @ tf.reshape(positions[0, 1:], [_GRID, -1]), [rows, _GRID, _WIDTH])
    grid = tf.reshape(tf.matmul(_bicubic(columns)[None], grid), [-1, _WIDTH])
    first = tf.cast(layers.weight("embeddings/cls_token", [1, 1, _WIDTH], 0, 0.02) + positions[:, :1], x.dtype)
    tokens = tf.reshape(tokens, [-1, rows * columns, _WIDTH]) + tf.cast(grid, x.dtype)
    return tf.concat([tf.tile(first, [tf.shape(tokens)[0], 1, 1]), tokens], 1)


def _bicubic(cells: int) -> tf.Tensor:
    """The matrix that resizes one side of the position grid as PyTorch does. TensorFlow's bicubic is another curve."""
    centres, matrix = (np.arange(cells) + 0.5) * _GRID / cells - 0.5, np.zeros([cells, _GRID], np.float32)
    for offset in range(-1, 3):
        d = np.abs(np.floor(centres) + offset - centres)
        weight = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
        matrix[np.arange(cells), np.clip(np.floor(centres).astype(int) + offset, 0, _GRID - 1)] += weight
    return tf.constant(matrix)


def _stage(layers: Layers, stage: str, x: tf.Tensor) -> tf.Tensor:
    count, tokens = len(_STAGES[stage]), x.shape[1]
    layers.values_per_image += count * tokens * (20 * _WIDTH + 2 * _HEADS * tokens)
    stacks = [
        layers.weight(f"{stage}.{name}", [count, *shape], name.endswith("gamma"), 0.02 * name.endswith("kernel"))
        for name, shape in _SHAPES.items()
    ]
    block = tf.function(_block, autograph=False)
    for weights in zip(*map(tf.unstack, stacks), strict=True):
        x = block(x, dict(zip(_SHAPES, weights, strict=True)))
    return x


def _block(x: tf.Tensor, weights: dict[str, tf.Tensor]) -> tf.Tensor:
    def dense(name: str, y: tf.Tensor) -> tf.Tensor:
        y = _affine(y, weights[f"{name}/kernel"], weights[f"{name}/bias"])
        return y * tf.cast(weights[f"{name}/gamma"], y.dtype) if f"{name}/gamma" in weights else y

    tokens, x = x.shape[1], tf.reshape(x, [-1, _WIDTH])
    joined = tf.reshape(dense("qkv", _normalise(x)), [-1, tokens, 3, _HEADS, _WIDTH // _HEADS])
    query, key, value = tf.unstack(tf.transpose(joined, [2, 0, 3, 1, 4]))
    y = tf.nn.softmax(tf.matmul(query, key, transpose_b=True)) @ value
    x += dense("mix", tf.reshape(tf.transpose(y, [0, 2, 1, 3]), [-1, _WIDTH]))
    x += dense("narrow", tf.nn.gelu(dense("widen", _normalise(x))))
    return tf.reshape(x, [-1, tokens, _WIDTH])


def _read_block(arrays: Arrays, block: str) -> list[np.ndarray]:
    """In the order of _SHAPES."""

    def pair(layer: str) -> list[np.ndarray]:
        return [arrays[f"{block}.{layer}/{kind}"] for kind in ("kernel", "bias")]

    def after(norm: str, layer: str, scale: float = 1) -> list[np.ndarray]:
        (gain, shift), (kernel, bias) = pair(norm), pair(layer)
        # Not a matrix product, whose last digits would depend on the processor.
        return [scale * gain[:, None] * kernel, scale * ((shift[:, None] * kernel).sum(0) + bias)]

    scales = {"query": (_WIDTH / _HEADS) ** -0.5, "key": 1, "value": 1}
    kernels, biases = zip(*(after("norm1", f"attention.attention.{n}", s) for n, s in scales.items()), strict=True)
    return [
        *(np.hstack(kernels), np.hstack(biases)),
        *(*pair("attention.output.dense"), arrays[f"{block}.layer_scale1/lambda1"]),
        *after("norm2", "mlp.fc1"),
        *(*pair("mlp.fc2"), arrays[f"{block}.layer_scale2/lambda1"]),
    ]


def _affine(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(x @ tf.cast(kernel, x.dtype), tf.cast(bias, x.dtype))


def _normalise(x: tf.Tensor) -> tf.Tensor:
    y = tf.cast(x, tf.float32)
    y -= tf.reduce_mean(y, -1, keepdims=True)
    return tf.cast(y * tf.math.rsqrt(tf.reduce_mean(tf.square(y), -1, keepdims=True) + 1e-6), x.dtype)


NETWORKS = [
    Dinov2(
        name="dinov2_small",
        megabytes=90,
        licence="Apache-2.0",
        hub=("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
        presets={
            "head": Preset(10, 32, 0.005, 0.01, crop=True, flip=False, least_steps=1000, folds=5),
            "last_stage": Preset(6, 32, 0.005, 0.01, crop=True, flip=False, least_steps=300),
            "all": Preset(4, 16, 0.003, 0.01, crop=True, flip=False, least_steps=300),
        },
        side=224,
        least_side=2 * _PATCH,
        patch=_PATCH,
        crop_margin=32,
        map_crop=0.5,
        bfloat16=True,
        backbone_rate=0.01,
        retrains_in_full=("head",),
    )
]
