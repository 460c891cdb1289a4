"""Make Keras layers by name, and keep track of their weights and updates."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

# From this many channels on, the maps are small beside the kernel.
_WIDE = 512
# The default of 0.99 leaves the statistics far behind in a training of a few hundred steps.
_NORM_MOMENTUM = 0.9


class Convolution(tf.keras.layers.Conv2D):
    """In bfloat16, a CPU gets a kernel's gradient two to three times sooner from a matrix product."""

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        kernel = tf.cast(kernel, inputs.dtype)
        if inputs.dtype != tf.bfloat16 or self.filters < _WIDE:
            return super().convolution_op(inputs, kernel)
        if self.kernel_size != (1, 1):
            return tf.custom_gradient(self._through_patches)(inputs, kernel)
        cells = inputs[:, :: self.strides[0], :: self.strides[1]]
        return tf.reshape(_rows(cells) @ _rows(kernel), [-1, *cells.shape[1:3], self.filters])

    def _through_patches(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[..., object]]:
        strides, padding = [1, *self.strides, 1], self.padding.upper()

        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            patches = tf.image.extract_patches(inputs, [1, *self.kernel_size, 1], strides, [1] * 4, padding)
            of_kernel = tf.matmul(_rows(patches), _rows(upstream), transpose_a=True)
            of_inputs = tf.nn.conv2d_transpose(upstream, kernel, tf.shape(inputs), strides, padding)
            return of_inputs, tf.reshape(of_kernel, kernel.shape)

        return tf.nn.conv2d(inputs, kernel, strides, padding), gradients


def _rows(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [-1, x.shape[-1]])


class Layers:
    """Names follow timm's, so that a weight has one name in files, checkpoints and exports.

    A name that is used again has the same weights, which are float32. Layers compute in the type of their input.
    """

    def __init__(self, *, training: bool, seed: int = 0) -> None:
        self.training, self._seed = training, seed
        self._made: dict[str, tf.keras.layers.Layer] = {}
        self._own: dict[str, tf.Variable] = {}
        self.values_per_image = 0
        # Tensors within the network that explain its answer, by the names in spec.py.
        self.taps: dict[str, tf.Tensor] = {}

    def tap(self, name: str, x: tf.Tensor) -> tf.Tensor:
        self.taps[name] = x
        return x

    def conv(self, name: str, norm_name: str, x: tf.Tensor, filters: int, size: int, stride: int = 1) -> tf.Tensor:
        """A convolution and its BatchNorm."""
        # With a stride, "same" pads only the far side; the pretrained weights expect both.
        if stride > 1 and size > 1:
            x = self.pad(x, size // 2)
        convolution = Convolution(
            filters,
            size,
            stride,
            padding="valid" if stride > 1 else "same",
            use_bias=False,
            kernel_initializer=tf.keras.initializers.HeNormal(self._seed_for(name)),
            name=name,
            autocast=False,
        )
        norm = _batch_norm(norm_name)
        # In float32 TensorFlow fuses the two by itself.
        if not self.training and x.dtype == tf.bfloat16:
            return self._folded(convolution, norm, x)
        return self._call(norm, self._call(convolution, x), training=self.training)

    def norm(self, name: str, x: tf.Tensor) -> tf.Tensor:
        return self._call(_batch_norm(name), x, training=self.training)

    def weight(
        self, name: str, shape: Sequence[int], mean: float = 0, deviation: float = 0, *, trainable: bool = True
    ) -> tf.Variable:
        """For a layer that is written out in plain operations. `name` is LAYER/KIND, such as conv1/kernel."""

        def initial() -> tf.Tensor:
            if not deviation:
                return tf.fill(shape, float(mean))
            return tf.random.stateless_truncated_normal(shape, [self._seed_for(name), 0], mean, deviation)

        if name not in self._own:
            self._own[name] = tf.Variable(initial, trainable, name=name)
        return self._own[name]

    def dense(self, name: str, x: tf.Tensor, units: int) -> tf.Tensor:
        initializer = tf.keras.initializers.VarianceScaling(1 / 3, seed=self._seed_for(name))
        return self._call(tf.keras.layers.Dense(units, kernel_initializer=initializer, name=name), x)

    @staticmethod
    def pad(x: tf.Tensor, amount: int) -> tf.Tensor:
        return tf.pad(x, [[0, 0], [amount, amount], [amount, amount], [0, 0]])

    @property
    def weights(self) -> dict[str, tf.Variable]:
        return self._own | {
            f"{layer.name}/{weight.name.rpartition('/')[2].partition(':')[0]}": weight
            for layer in self._made.values()
            for weight in layer.weights
        }

    @property
    def trainable(self) -> dict[str, tf.Variable]:
        return {name: weight for name, weight in self.weights.items() if weight.trainable}

    @property
    def updates(self) -> list[tf.Operation]:
        """BatchNorm's moving averages, which Keras does not add to UPDATE_OPS."""
        return [update for layer in self._made.values() for update in layer.updates]

    def _call(self, layer: tf.keras.layers.Layer, x: tf.Tensor, **options: Any) -> tf.Tensor:
        output = self._made.setdefault(layer.name, layer)(x, **options)
        self.values_per_image += output.shape[1:].num_elements()
        return output

    def _folded(self, convolution: Convolution, norm: tf.keras.layers.Layer, x: tf.Tensor) -> tf.Tensor:
        """BatchNorm's fixed scale goes into the kernel, and its shift becomes a bias."""
        convolution, norm = (self._made.setdefault(layer.name, layer) for layer in (convolution, norm))
        for layer, shape in ((convolution, x.shape), (norm, convolution.compute_output_shape(x.shape))):
            if not layer.built:
                with tf.name_scope(layer.name):
                    layer.build(shape)
        scale = norm.gamma * tf.math.rsqrt(norm.moving_variance + norm.epsilon)
        kernel, bias = (tf.cast(v, x.dtype) for v in (convolution.kernel * scale, norm.beta - norm.moving_mean * scale))
        return tf.nn.bias_add(tf.nn.conv2d(x, kernel, convolution.strides, convolution.padding.upper()), bias)

    def _seed_for(self, name: str) -> int:
        return zlib.crc32(f"{self._seed} {name}".encode()) >> 1


def _batch_norm(name: str) -> tf.keras.layers.Layer:
    return tf.keras.layers.BatchNormalization(momentum=_NORM_MOMENTUM, epsilon=1e-5, name=name, autocast=False)
