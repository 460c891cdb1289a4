"""Bring stored things into the graph that is being built: weights, and the transform graph."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from sightmill.networks.weight_files import fitting


def load(session: tf.compat.v1.Session, variables: Mapping[str, tf.Variable], arrays: Mapping[str, np.ndarray]) -> None:
    """The arrays are fed to the initializers: as constants they would be copied into every saved graph."""
    feeds = {
        copy.initializer: value
        for name, value in fitting(arrays, variables).items()
        # A mirrored variable has a copy on each device.
        for copy in getattr(variables[name], "values", [variables[name]])
    }
    session.run(list(feeds), {initializer.inputs[1]: value for initializer, value in feeds.items()})


def transform_layer(folder: Path) -> Callable[[Mapping[str, tf.Tensor]], dict[str, tf.Tensor]]:
    layer = tft.TFTransformOutput(str(folder)).transform_features_layer()
    # It must live as long as the graph. Its lookup table adds an op to the graph when it is collected,
    # which deadlocks if the collector happens to run while another op is being added.
    # A collection whose key is not a string is left out of saved graphs.
    tf.compat.v1.add_to_collection(("transform layers",), layer)
    # It has no Python control flow on tensors, and AutoGraph would take over a second to find that out.
    return tf.autograph.experimental.do_not_convert(lambda inputs: layer(inputs))
