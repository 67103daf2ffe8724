"""The ONNX equivalent of each torch operator overload that the tracer accepts.

A translation takes the graph, then the arguments as torch's dispatcher passes them. It declares
only the arguments that it implements, so that any other raises instead of being ignored.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ppo_core.backends.base import UnsupportedStepError
from ppo_core.backends.onnx.graph import GraphBuilder, Operand, Value, to_element_type

Translation = Callable[..., Value | list[Value]]

CONSTANT_OPERATORS = {"ones_like", "zeros_like", "new_zeros"}
"""Their results do not depend on their arguments' values."""

DECOMPOSED_OPERATORS = {
    "tanh_backward",
    "threshold_backward",
    "leaky_relu_backward",
    "elu_backward",
    "gelu_backward",
    "_log_softmax_backward_data",
}
"""Derivatives that ONNX lacks. They are traced through torch's own decompositions."""


def _make_unary(operator: str) -> Translation:
    return lambda graph, x: graph.add_node(operator, x)


def _make_binary(operator: str) -> Translation:
    return lambda graph, left, right: graph.add_node(operator, left, right)


def _get_shape(value: Value) -> list[int]:
    assert value.example is not None
    return list(value.example.shape)


def _add_gemm(graph: GraphBuilder, left: Operand, right: Operand, *bias: Operand) -> Value:
    """Reads a transposed factor in place."""
    left_source, right_source = (getattr(x, "transpose_of", None) for x in (left, right))
    transposed = {"transA": int(bool(left_source)), "transB": int(bool(right_source))}
    return graph.add_node("Gemm", left_source or left, right_source or right, *bias, **transposed)


def _add_reduction(
    operator: str,
    graph: GraphBuilder,
    x: Value,
    dims: list[int] | None = None,
    keepdim: bool = False,
) -> Value:
    return graph.add_node(operator, x, *([dims] if dims else []), keepdims=int(keepdim))


def _add_sum(
    graph: GraphBuilder, x: Value, dims: list[int] | None = None, keepdim: bool = False
) -> Value:
    shape = _get_shape(x)
    if len(shape) == 2 and dims == [0] and keepdim:
        # A bias's gradient: several times faster as a product with ones.
        return graph.add_node("Gemm", np.ones((1, shape[0]), np.float32), x)
    if x.square_of:
        return _add_reduction("ReduceSumSquare", graph, x.square_of, dims, keepdim)
    return _add_reduction("ReduceSum", graph, x, dims, keepdim)


def _add_clamp(
    graph: GraphBuilder, x: Value, low: Operand | None, high: Operand | None = None
) -> Value:
    x = x if low is None else graph.add_node("Max", x, low)
    return x if high is None else graph.add_node("Min", x, high)


def _add_slice(graph: GraphBuilder, x: Value, dim: int, start: int, end: int) -> Value:
    return graph.add_node("Slice", x, [start], [end], [dim])


def _add_split(graph: GraphBuilder, x: Value, sizes: list[int], dim: int = 0) -> list[Value]:
    if len(sizes) == 1:
        return [x]
    bounds = zip(sizes, np.cumsum(sizes).tolist(), strict=True)
    return [_add_slice(graph, x, dim, end - size, end) for size, end in bounds]


def _add_concat(graph: GraphBuilder, parts: Sequence[Value], dim: int = 0) -> Value:
    return parts[0] if len(parts) == 1 else graph.add_node("Concat", *parts, axis=dim)


def _add_shape_change(operator: str, graph: GraphBuilder, x: Value, shape: list[int]) -> Value:
    return x if _get_shape(x) == shape else graph.add_node(operator, x, shape)


def _add_product(graph: GraphBuilder, left: Operand, right: Operand) -> Value:
    if isinstance(left, Value) and isinstance(right, int | float) and right == 1:
        return left
    return graph.add_node("Mul", left, right)


def _add_power(graph: GraphBuilder, x: Value, exponent: float) -> Value:
    if exponent == 1:
        return x
    if exponent == 2:
        return replace(graph.add_node("Mul", x, x), square_of=x)
    return graph.add_node("Pow", x, exponent)


def _add_transpose(graph: GraphBuilder, x: Value) -> Value:
    return x.transpose_of or replace(graph.add_node("Transpose", x), transpose_of=x)


def _add_convolution(
    graph: GraphBuilder,
    x: Value,
    weight: Operand,
    bias: Operand,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    _output_padding: list[int],
    groups: int,
) -> Value:
    if transposed:
        raise UnsupportedStepError("A transposed convolution has no ONNX translation.")
    return graph.add_node(
        "Conv", x, weight, bias, strides=stride, pads=padding * 2, dilations=dilation, group=groups
    )


# fmt: off
_BY_OVERLOADS: dict[str, Translation] = {
    "add.Tensor add.Scalar": _make_binary("Add"),
    "sub.Tensor sub.Scalar": _make_binary("Sub"),
    "rsub.Scalar": lambda graph, x, other: graph.add_node("Sub", other, x),
    "mul.Tensor mul.Scalar": _add_product,
    "div.Tensor div_.Tensor div.Scalar": _make_binary("Div"),
    "pow.Tensor_Scalar": _add_power,
    "neg": _make_unary("Neg"),
    "exp": _make_unary("Exp"),
    "log": _make_unary("Log"),
    "sigmoid": _make_unary("Sigmoid"),
    "sqrt": _make_unary("Sqrt"),
    "round": _make_unary("Round"),
    "tanh": _make_unary("Tanh"),
    "relu relu_": _make_unary("Relu"),
    "erf": _make_unary("Erf"),
    "gelu": _make_unary("Gelu"),
    "elu": lambda graph, x, alpha=1.0: graph.add_node("Elu", x, alpha=float(alpha)),
    "leaky_relu": lambda graph, x, slope=0.01: graph.add_node("LeakyRelu", x, alpha=float(slope)),
    "minimum": _make_binary("Min"),
    "maximum": _make_binary("Max"),
    "clamp clamp.Tensor": _add_clamp,
    "eq.Tensor eq.Scalar": _make_binary("Equal"),
    "gt.Tensor gt.Scalar": _make_binary("Greater"),
    "lt.Tensor lt.Scalar": _make_binary("Less"),
    "ge.Tensor ge.Scalar": _make_binary("GreaterOrEqual"),
    "le.Tensor le.Scalar": _make_binary("LessOrEqual"),
    "logical_and logical_and_": _make_binary("And"),
    "logical_or logical_or_": _make_binary("Or"),
    "logical_not": _make_unary("Not"),
    "where.self where.ScalarSelf where.ScalarOther where.Scalar":
        lambda graph, mask, x, y: graph.add_node("Where", mask, x, y),
    "masked_fill.Scalar masked_fill_.Scalar":
        lambda graph, x, mask, fill: graph.add_node("Where", mask, fill, x),
    "mm": lambda graph, left, right: _add_gemm(graph, left, right),
    "addmm": lambda graph, bias, left, right: _add_gemm(graph, left, right, bias),
    "t": _add_transpose,
    "sum sum.dim_IntList": _add_sum,
    "mean mean.dim": partial(_add_reduction, "ReduceMean"),
    "argmax": lambda graph, x, dim, keepdim=False:
        graph.add_node("ArgMax", x, axis=dim, keepdims=keepdim),
    "_log_softmax": lambda graph, x, dim, _half_to_float: graph.add_node("LogSoftmax", x, axis=dim),
    "gather": lambda graph, x, dim, index: graph.add_node("GatherElements", x, index, axis=dim),
    "scatter_add": lambda graph, x, dim, index, source:
        graph.add_node("ScatterElements", x, index, source, axis=dim, reduction="add"),
    "detach alias conj_physical": lambda graph, x: x,
    "_to_copy": lambda graph, x, dtype: graph.add_node("Cast", x, to=to_element_type(dtype)),
    "clone": lambda graph, x, memory_format=None: x,
    "permute": lambda graph, x, dims: graph.add_node("Transpose", x, perm=dims),
    "convolution": _add_convolution,
    "view": partial(_add_shape_change, "Reshape"),
    "expand": partial(_add_shape_change, "Expand"),
    "unsqueeze": lambda graph, x, dim: graph.add_node("Unsqueeze", x, [dim]),
    "squeeze.dim": lambda graph, x, dim: graph.add_node("Squeeze", x, [dim]),
    "slice.Tensor": _add_slice,
    "split_with_sizes": _add_split,
    "cat": _add_concat,
}
# fmt: on

TRANSLATIONS = {
    overload: translation
    for overloads, translation in _BY_OVERLOADS.items()
    for overload in overloads.split()
}
