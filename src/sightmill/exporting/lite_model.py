"""Quantise a TensorFlow Lite model, with a scale for each output channel.

TensorFlow's converter gives a whole matrix one scale. That rounds away the small rows of a matrix whose rows differ in
size, as a vision transformer's do.
"""

import math
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from sightmill.exporting.rounding import rounded, worth_storing

_Op = schema.BuiltinOperator
# The axes of the output and the input channels in each operation's weights.
_CHANNELS = {_Op.FULLY_CONNECTED: (0, 1), _Op.CONV_2D: (0, 3), _Op.DEPTHWISE_CONV_2D: (3, 0)}
# The versions that take such weights, so that an older runtime refuses the file and does not misread it.
_VERSIONS = {_Op.FULLY_CONNECTED: 9, _Op.DEQUANTIZE: 5, _Op.MUL: 1}
# Of the largest scale in a matrix. A row is not magnified further, so that it fits a GPU that computes in float16.
_LEAST_SHARE = 1 / 256


def quantised(content: bytes) -> bytes:
    """Large matrix products compute in 8 bits, with a range that is taken from each input, so nothing is calibrated.

    Other weights are only stored in 8 bits: convolutions were no quicker for computing in them.
    """
    # Nearly all of the file is weights, of four bytes each.
    model, least = _Model(content), worth_storing(len(content) // 4)
    operators = []
    for operator in model.graph.operators:
        kind = model.kind(operator)
        weights = model.constant(operator.inputs[1]) if kind in _CHANNELS else None
        if weights is None or weights.size < least:
            operators.append(operator)
        # A head, or a comparison with the training images, has one row of input, and decides the answer.
        elif kind == _Op.FULLY_CONNECTED and math.prod(model.shape(operator.outputs[0])[:-1]) > 1:
            operators += _computed(model, operator, weights)
        else:
            operators += _stored(model, operator, weights, _CHANNELS[kind])
    model.graph.operators = operators
    return model.packed()


def _computed(model: "_Model", product: Any, weights: np.ndarray) -> list[Any]:
    """The rows' scales are a step of their own, since TensorFlow 2.15 silently misreads a matrix that has several."""
    values, scales = rounded(weights, 0, 1, _LEAST_SHARE)
    shares, [result] = scales / scales.max(), product.outputs
    product.inputs[1] = model.add(values, scales.max(keepdims=True))
    if len(product.inputs) > 2 and product.inputs[2] >= 0:
        product.inputs[2] = model.add(model.constant(product.inputs[2]) / shares)
    product.opcodeIndex, product.outputs = model.code(_Op.FULLY_CONNECTED), [model.between(model.shape(result))]
    scaling = model.operator(_Op.MUL, [*product.outputs, model.add(shares)], result)
    scaling.builtinOptionsType, scaling.builtinOptions = schema.BuiltinOptions.MulOptions, schema.MulOptionsT()
    options = product.builtinOptions
    scaling.builtinOptions.fusedActivationFunction = options.fusedActivationFunction
    options.fusedActivationFunction, options.asymmetricQuantizeInputs = schema.ActivationFunctionType.NONE, True
    return [product, scaling]


def _stored(model: "_Model", operator: Any, weights: np.ndarray, axes: tuple[int, int]) -> list[Any]:
    """The runtime multiplies them out once, as it loads the model."""
    operator.inputs[1] = model.between(weights.shape)
    stored = model.add(*rounded(weights, *axes), axes[0])
    return [model.operator(_Op.DEQUANTIZE, [stored], operator.inputs[1]), operator]


class _Model:
    """A file that is being edited. Tensors are known by their numbers."""

    def __init__(self, content: bytes) -> None:
        self._model = schema.ModelT.InitFromPackedBuf(content, 0)
        self.graph = self._model.subgraphs[0]
        for operator in self.graph.operators:
            operator.inputs = list(operator.inputs)

    def kind(self, operator: Any) -> int:
        return self._model.operatorCodes[operator.opcodeIndex].builtinCode

    def shape(self, number: int) -> tuple[int, ...]:
        return tuple(map(int, self.graph.tensors[number].shape))

    def constant(self, number: int) -> Any:
        """None unless it is a constant in float32."""
        data = self._model.buffers[(tensor := self.graph.tensors[number]).buffer].data
        is_constant = data is not None and tensor.type == schema.TensorType.FLOAT32
        return np.frombuffer(data.tobytes(), np.float32).reshape(tensor.shape) if is_constant else None

    def between(self, shape: tuple[int, ...]) -> int:
        """A new tensor in float32, for one operation to hand to another."""
        self.graph.tensors.append(tensor := schema.TensorT())
        tensor.name, tensor.shape = f"int8/{len(self.graph.tensors)}", list(shape)
        return len(self.graph.tensors) - 1

    def add(self, values: np.ndarray, scales: np.ndarray | None = None, axis: int = 0) -> int:
        """A new constant: in float32, or in 8 bits with its scales."""
        tensor = self.graph.tensors[number := self.between(values.shape)]
        self._model.buffers.append(buffer := schema.BufferT())
        tensor.buffer, buffer.data = len(self._model.buffers) - 1, np.frombuffer(values.tobytes(), np.uint8)
        if scales is not None:
            tensor.type, tensor.quantization = schema.TensorType.INT8, (how := schema.QuantizationParametersT())
            how.scale, how.zeroPoint, how.quantizedDimension = scales, np.zeros(len(scales), np.int64), axis
        return number

    def code(self, kind: int) -> int:
        codes = self._model.operatorCodes
        if kind not in (kinds := [code.builtinCode for code in codes]):
            codes.append(new := schema.OperatorCodeT())
            kinds.append(kind)
            new.builtinCode = new.deprecatedBuiltinCode = kind
        code = codes[number := kinds.index(kind)]
        code.version = max(code.version, _VERSIONS[kind])
        return number

    def operator(self, kind: int, inputs: list[int], output: int) -> Any:
        operator = schema.OperatorT()
        operator.opcodeIndex, operator.inputs, operator.outputs = self.code(kind), inputs, [output]
        return operator

    def packed(self) -> bytes:
        """Without the tensors that nothing uses any more."""
        users = [self.graph, *self.graph.operators]
        used = sorted({number for user in users for number in (*user.inputs, *user.outputs) if number >= 0})
        numbers = {old: new for new, old in enumerate(used)} | {-1: -1}
        for user in users:
            user.inputs, user.outputs = ([numbers[old] for old in side] for side in (user.inputs, user.outputs))
        self.graph.tensors = [self.graph.tensors[number] for number in used]
        # Its notes name the oldest runtime that could run the file as it was.
        self._model.metadata = None
        held = {tensor.buffer for graph in self._model.subgraphs for tensor in graph.tensors}
        self._model.buffers = [each if n in held else schema.BufferT() for n, each in enumerate(self._model.buffers)]
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
