"""An export's network as one graph of constants, from pixels to the answer. Other formats are converted from it.

It is cut out of the SavedModel, and not built from today's network files, so it works for a version of any release.
"""

from pathlib import Path
from typing import Any

import tensorflow as tf

from sightmill.artifacts import SAVED_MODEL, Card
from sightmill.inference.classifier import rule_of
from sightmill.preprocessing.transform import standardise

_v1 = tf.compat.v1
_FROM_SIGNATURE = ("probabilities", "familiarity", "review", "anomaly_score", "heat")


def freeze(export: Path, batch: int | None) -> Any:
    """A GraphDef. Its input is `pixels`, in uint8, and its outputs are those that `outputs` names."""
    card = Card.read(export)
    shape = [card.image["height"], card.image["width"], 3]
    with tf.Graph().as_default() as graph, _v1.Session(config=_v1.ConfigProto(device_count={"GPU": 0})) as session:
        saved = _v1.saved_model.load(session, ["serve"], str(export / SAVED_MODEL))
        signature = saved.signature_def["serving_default"].outputs
        names = [name for name in _FROM_SIGNATURE if name in signature]
        kept = [graph.get_tensor_by_name(signature[name].name) for name in names]
        cut, definition = _transformed(kept[0], shape), graph.as_graph_def()
        # The transform graph decodes files, which no other runtime can, so what is behind it becomes an input.
        with tf.Graph().as_default():
            definition.node.append(_v1.placeholder(tf.float32, [batch, *shape], "standardised").op.node_def)
        for node in definition.node:
            node.input[:] = [
                "standardised" if name in (cut.name, cut.name.removesuffix(":0")) else name for name in node.input
            ]
        network = _v1.graph_util.convert_variables_to_constants(
            session, definition, [tensor.op.name for tensor in kept]
        )
    with tf.Graph().as_default() as graph:
        pixels = _v1.placeholder(tf.uint8, [batch, *shape], "pixels")
        given = {"standardised": standardise(pixels, card.pixels.mean, card.pixels.deviation)}
        imported = tf.graph_util.import_graph_def(network, given, [x.name for x in kept], "network")
        found = {name: tf.identity(tensor, name) for name, tensor in zip(names, imported, strict=True)}
        for name, answer in rule_of(vars(card)).outputs(found["probabilities"], tf).items():
            tf.identity(answer, name)
        if "familiarity" in found:
            tf.greater_equal(found["familiarity"], card.familiar_from, "familiar")
    return _v1.graph_util.extract_sub_graph(whole := graph.as_graph_def(), outputs(whole))


def outputs(graph: Any) -> list[str]:
    """It has `label` or `labels`. `review` needs export.max_error, and an earlier release had no `familiar`."""
    nodes = {node.name for node in graph.node}
    return [name for name in (_FROM_SIGNATURE[0], "label", "labels", "familiar", *_FROM_SIGNATURE[1:]) if name in nodes]


def _transformed(output: tf.Tensor, shape: list[int]) -> tf.Tensor:
    """The standardised pixels: what the network takes from the call to the transform graph."""
    pending, visited = [output], set()
    while pending:
        operation = (tensor := pending.pop()).op
        if tensor.shape.is_compatible_with([None, *shape]) and any(x.dtype == tf.string for x in operation.inputs):
            return tensor
        if operation not in visited:
            visited.add(operation)
            pending += operation.inputs
    raise ValueError("The SavedModel has no transform graph in front of its network")


def to_tflite(graph: Any) -> bytes:
    # It has no cast to float16, which is there only to round as the feature cache does.
    for node in graph.node:
        for side in ("SrcT", "DstT", "T"):
            if side in node.attr and node.attr[side].type == tf.float16.as_datatype_enum:
                node.attr[side].type = tf.float32.as_datatype_enum
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        names = [f"{name}:0" for name in ("pixels", *outputs(graph))]
        pixels, *results = tf.graph_util.import_graph_def(graph, None, names, "")
        return tf.compat.v1.lite.TFLiteConverter.from_session(session, [pixels], results).convert()
