"""Print the images a second of a workspace's trained layers, in a tf.function loop on one constant batch."""

import sys
import time
from pathlib import Path

import tensorflow as tf

from sightmill.artifacts import Analysis
from sightmill.core.params import file as params_file
from sightmill.networks import catalogue
from sightmill.networks.layers import Layers
from sightmill.training import augment, devices
from sightmill.workspace.layout import Workspace

SECONDS = 15


def main() -> None:
    workspace = Workspace.open(Path(sys.argv[1]))
    params, classes = params_file.load(workspace.params), len(Analysis.read(workspace.transform).classes)
    network, size = catalogue.find(params.model.name), params.train.batch_size
    x = network.frozen(
        params.model, Layers(training=False), tf.random.normal([size, params.image.height, params.image.width, 3])
    )
    if params.model.trainable == "last_stage" and x.shape.rank == 3 and network.map_crop:
        x = tf.gather(x, augment.crop_tokens(x.shape[1], network.map_crop, tf.constant([0, 0])), axis=1)
    elif params.model.trainable == "last_stage":
        x = augment.crop_maps(x, network.map_crop, tf.constant([0, 0]))
    x = tf.cast(x, devices.precision(params.runtime.precision, network, devices.place(params.runtime, 0)))
    labels = tf.range(size) % classes
    inputs = tf.keras.Input(x.shape[1:], dtype=x.dtype)
    model = tf.keras.Model(inputs, network.logits(params.model, Layers(training=True), inputs, classes))
    # The fused one, which is the quicker on a CPU.
    optimizer = tf.keras.optimizers.legacy.Adam()

    @tf.function
    def step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(x, training=True)))
        optimizer.minimize(loss, model.trainable_variables, tape=tape)
        return loss

    for _ in range(3):
        step()
    started, steps = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < SECONDS:
        step().numpy()
        steps += 1
    print(steps * size / seconds)


if __name__ == "__main__":
    main()
