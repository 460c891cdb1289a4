"""A convolution that computes in the type of its input."""

from collections.abc import Callable

import tensorflow as tf

# From this many channels on, the maps are small beside the kernel.
_WIDE = 512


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
