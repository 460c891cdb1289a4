"""Convert a graph from pixels for TensorFlow Lite."""

from typing import Any

import tensorflow as tf

from sightmill.training import pixel_graph


def convert(graph: Any, int8: bool) -> bytes:
    """With `int8`, the range of each layer's input is taken as it runs, so nothing is calibrated."""
    # It has no cast to float16, which is there only to round as the feature cache does.
    for node in graph.node:
        for side in ("SrcT", "DstT", "T"):
            if side in node.attr and node.attr[side].type == tf.float16.as_datatype_enum:
                node.attr[side].type = tf.float32.as_datatype_enum
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        names = [f"{name}:0" for name in ("pixels", *pixel_graph.outputs(graph))]
        pixels, *outputs = tf.graph_util.import_graph_def(graph, None, names, "")
        converter = tf.compat.v1.lite.TFLiteConverter.from_session(session, [pixels], outputs)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] * int8
        return converter.convert()
