"""EfficientNet-B0 (Tan and Le, 2019) as timm builds it, for models that must predict on a small device."""

from __future__ import annotations

from sightmill.networks.spec import Layers, Network, Preset, tf

# For each stage: its blocks, their expansion, kernel size, first stride and output channels.
_STAGES = (
    *((1, 1, 3, 1, 16), (2, 6, 3, 2, 24), (2, 6, 5, 2, 40), (3, 6, 3, 2, 80), (3, 6, 5, 1, 112)),
    *((4, 6, 5, 2, 192), (1, 6, 3, 1, 320)),
)
# The stages up to the last whose maps are 14x14 at the usual input size.
_EARLY = 5


class EfficientNet(Network):
    def early(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        return _stages(layers, _silu(layers.conv("conv_stem", "bn1", x, 32, 3, 2)), range(_EARLY))

    def last_stage(self, layers: Layers, x: tf.Tensor) -> tf.Tensor:
        x = _stages(layers, x, range(_EARLY, len(_STAGES)))
        return _silu(layers.conv("conv_head", "bn2", x, 1280, 1))


def _stages(layers: Layers, x: tf.Tensor, numbers: range) -> tf.Tensor:
    for number in numbers:
        blocks, expansion, size, stride, width = _STAGES[number]
        for block in range(blocks):
            x = _block(layers, f"blocks.{number}.{block}", x, expansion, size, 1 if block else stride, width)
    return x


def _block(layers: Layers, name: str, x: tf.Tensor, expansion: int, size: int, stride: int, width: int) -> tf.Tensor:
    norms, y = (f"{name}.bn{number}" for number in (1, 2, 3)), x
    if expansion > 1:
        y = _silu(layers.conv(f"{name}.conv_pw", next(norms), y, expansion * x.shape[-1], 1))
    kernel = layers.weight(f"{name}.conv_dw/kernel", [size, size, 1, y.shape[-1]], 0, 1 / size)
    kernel = tf.cast(tf.reshape(kernel, [size, size, -1, 1]), y.dtype)
    # With a stride, "SAME" pads only the far side; the pretrained weights expect both.
    y, padding = (layers.pad(y, size // 2), "VALID") if stride > 1 else (y, "SAME")
    y = _silu(layers.norm(next(norms), tf.nn.depthwise_conv2d(y, kernel, [1, stride, stride, 1], padding)))
    squeezed = _silu(_dense(layers, f"{name}.se.conv_reduce", tf.reduce_mean(y, [1, 2]), x.shape[-1] // 4))
    y *= tf.sigmoid(_dense(layers, f"{name}.se.conv_expand", squeezed, y.shape[-1]))[:, None, None]
    y = layers.conv(f"{name}.{'conv_pwl' if expansion > 1 else 'conv_pw'}", next(norms), y, width, 1)
    return x + y if stride == 1 and x.shape[-1] == width else y


def _dense(layers: Layers, name: str, x: tf.Tensor, units: int) -> tf.Tensor:
    """timm stores it as a 1x1 convolution."""
    kernel = layers.weight(f"{name}/kernel", [1, 1, x.shape[-1], units], 0, x.shape[-1] ** -0.5)
    bias = layers.weight(f"{name}/bias", [units])
    return tf.nn.bias_add(x @ tf.cast(tf.reshape(kernel, [-1, units]), x.dtype), tf.cast(bias, x.dtype))


def _silu(x: tf.Tensor) -> tf.Tensor:
    """tf.nn.silu has a gradient of its own, which a SavedModel cannot hold without a warning on every load."""
    return x * tf.sigmoid(x)


NETWORKS = [
    EfficientNet(
        name="efficientnet_b0",
        megabytes=20,
        licence="Apache-2.0",
        hub=("timm/efficientnet_b0.ra_in1k", "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a"),
        file_head="classifier",
        presets={
            "last_stage": Preset(10, 32, 0.003, 0.05, crop=True, flip=False, least_steps=500),
            "head": Preset(15, 32, 0.01, 0.0, crop=False, flip=False, least_steps=400),
            "all": Preset(8, 16, 0.001, 0.01, crop=True, flip=True, least_steps=300),
        },
        side=224,
        least_side=32,
        crop_margin=32,
        map_crop=10 / 14,
    )
]
