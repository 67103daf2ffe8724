"""Executes a very small ONNX graph as numpy calls on preallocated buffers.

In a rollout, a policy step alternates with an environment's Python and numpy code. Entering ONNX
Runtime in between then costs over twice what it does in a loop of its own, and numpy does not.
"""

import contextvars
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from ppo_core.backends.base import Runner

_MAX_NODE_COUNT = 16
_MAX_MULTIPLICATION_COUNT = 2**15
"""Larger products gain little, and numpy's BLAS might start threads for them."""

_Call = Callable[[], object]

_UFUNCS: dict[str, np.ufunc] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Exp": np.exp,
    "Tanh": np.tanh,
}
_EXTREMA: dict[str, np.ufunc] = {"Max": np.maximum, "Min": np.minimum}
"""They take `out` only as a keyword, which is slower."""


def compile_to_numpy(model: onnx.ModelProto, buffers: Mapping[str, np.ndarray]) -> Runner | None:
    """Returns a runner, or None if `model` is too large or has an operator without a translation.

    Args:
        model: Has static shapes.
        buffers: The memory of each of its inputs and outputs, by name.
    """
    if len(model.graph.node) > _MAX_NODE_COUNT:
        return None
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    types = {value.name: value.type.tensor_type for value in graph.value_info}
    arrays = {**buffers, **{c.name: numpy_helper.to_array(c) for c in graph.initializer}}
    for node in graph.node:  # A result is computed directly into its output.
        if node.op_type == "Identity" and node.input[0] not in arrays:
            arrays[node.input[0]] = arrays[node.output[0]]

    calls: list[_Call] = []
    multiplication_count = 0
    for node in graph.node:
        [name], operands = node.output, [arrays[operand] for operand in node.input]
        if name not in arrays:
            arrays[name] = _allocate_array(types[name])
        if node.op_type == "Gemm":
            multiplication_count += operands[0].size * arrays[name].shape[1]
        node_calls = _translate_node(node, operands, arrays[name])
        if node_calls is None or multiplication_count > _MAX_MULTIPLICATION_COUNT:
            return None
        calls += node_calls

    def run_calls() -> None:
        for call in calls:
            call()

    # As in torch, an overflow does not warn. A context is far cheaper to enter than `errstate`.
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return partial(context.run, run_calls)


def _allocate_array(tensor_type: onnx.TypeProto.Tensor) -> np.ndarray:
    """Torch aligns the memory, so that rounding is the same in every process."""
    shape = [dimension.dim_value for dimension in tensor_type.shape.dim]
    zeros = np.zeros(shape, helper.tensor_dtype_to_np_dtype(tensor_type.elem_type))
    return torch.tensor(zeros).numpy()


def _translate_node(
    node: onnx.NodeProto, operands: list[np.ndarray], result: np.ndarray
) -> list[_Call] | None:
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    match node.op_type, operands:
        case operator, _ if operator in _UFUNCS:
            return [partial(_UFUNCS[operator], *operands, result)]
        case operator, _ if operator in _EXTREMA:
            return [partial(_EXTREMA[operator], *operands, out=result)]
        case "Relu", [source]:
            return [partial(np.maximum, source, np.zeros((), source.dtype), out=result)]
        case "Gemm", [left, right, bias] if not any(attributes.values()):
            return [partial(left.dot, right, result), partial(np.add, result, bias, result)]
        case "ArgMax", [source] if attributes["keepdims"]:
            axis = attributes["axis"]
            return [partial(source.argmax, axis, result.squeeze(axis))]
        case "Where", [condition, if_true, if_false]:
            return [lambda: np.copyto(result, np.where(condition, if_true, if_false))]
        case "Cast" | "Identity", [source]:
            return [] if source is result else [partial(result.__setitem__, ..., source)]
    return None
