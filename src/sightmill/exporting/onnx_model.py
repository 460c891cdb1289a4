"""Convert a graph from pixels to ONNX, and quantise it."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tf2onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

from sightmill.exporting.rounding import rounded, worth_storing

_OPSET = 17
# How many weights a layer needs for it to pay to compute in 8 bits.
_WORTH_COMPUTING = 100_000


def convert(graph: Any, outputs: Sequence[str], path: Path, int8: bool, only_stored: bool = False) -> None:
    names = {f"{name}:0": name for name in ("pixels", *outputs)}
    model, _ = tf2onnx.convert.from_graph_def(
        graph, "classifier", list(names)[:1], list(names)[1:], opset=_OPSET, tensors_to_rename=names
    )
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "images"
    _spell_gelu(model.graph)
    if int8:
        model = model if only_stored else _computing_in_8_bits(model)
        _store_in_8_bits(model.graph)
    onnx.save(model, path)


def _spell_gelu(graph: onnx.GraphProto) -> None:
    """ONNX Runtime has one quick operation for GELU, but knows it only with a division before the error function."""
    constants, makers = {tensor.name: tensor for tensor in graph.initializer}, {n.output[0]: n for n in graph.node}
    for number, node in enumerate(makers[erf.input[0]] for erf in graph.node if erf.op_type == "Erf"):
        if node.op_type == "Mul" and node.input[1] in constants:
            divisor = np.asarray(1 / numpy_helper.to_array(constants[node.input[1]]), np.float32)
            node.op_type, node.input[1] = "Div", f"gelu/{number}"
            graph.initializer.append(numpy_helper.from_array(divisor, node.input[1]))
    # ONNX Runtime would warn of each constant that is no longer used.
    for name in constants.keys() - {name for node in graph.node for name in node.input}:
        graph.initializer.remove(constants[name])


def _computing_in_8_bits(model: onnx.ModelProto) -> onnx.ModelProto:
    """Large matrix products compute in 8 bits, with a range that is taken from each input, so nothing is calibrated.

    Other weights are only stored in 8 bits: a convolution in 8 bits needs ranges that are fixed beforehand to be quick.
    """
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    # The head, and the comparison with the training images, are small and decide the answer.
    own = (node for node in model.graph.node if not node.name.startswith("network/reference"))
    *products, _head = [node for node in own if node.op_type == "MatMul" and node.input[1] in weights]
    if large := [node.name for node in products if math.prod(weights[node.input[1]].dims) >= _WORTH_COMPUTING]:
        with tempfile.TemporaryDirectory() as folder:
            quantize_dynamic(
                model,
                path := Path(folder, "model.onnx"),
                ["MatMul"],
                per_channel=True,
                # Only signed weights are quick with VNNI or AMX. With all 8 bits, other processors would overflow.
                weight_type=QuantType.QInt8,
                reduce_range=True,
                nodes_to_quantize=large,
            )
            model = onnx.load(path)
    return model


def _store_in_8_bits(graph: onnx.GraphProto) -> None:
    """With a scale for each output channel. ONNX Runtime multiplies them out once, as it loads the model."""
    channel_axes = {"Conv": (0, 1), "MatMul": (1, 0)}
    axes = {node.input[1]: channel_axes[node.op_type] for node in graph.node if node.op_type in channel_axes}
    least = worth_storing(sum(math.prod(tensor.dims) for tensor in graph.initializer))
    for tensor in [tensor for tensor in graph.initializer if tensor.name in axes and _is_large(tensor, least)]:
        name, (values, scales) = tensor.name, rounded(numpy_helper.to_array(tensor), *axes[tensor.name])
        scales = scales.reshape([-1 if axis == axes[name][0] else 1 for axis in range(values.ndim)])
        tensor.CopyFrom(numpy_helper.from_array(values, f"{name}/int8"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}/scale"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}/float", f"{name}/scale"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [f"{name}/int8"], [f"{name}/float"], to=onnx.TensorProto.FLOAT))


def _is_large(tensor: onnx.TensorProto, least: int) -> bool:
    return tensor.data_type == onnx.TensorProto.FLOAT and math.prod(tensor.dims) >= least
