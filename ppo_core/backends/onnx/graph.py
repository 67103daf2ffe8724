"""An ONNX graph under construction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

_OPSET = helper.make_opsetid("", 20)


@dataclass(frozen=True)
class Value:
    """A named value in the graph. `example` is the traced tensor, for its shape and dtype."""

    name: str
    example: torch.Tensor | None = None
    transpose_of: "Value | None" = None
    square_of: "Value | None" = None


Operand = Value | torch.Tensor | np.ndarray | float | list[int]


def to_element_type(dtype: torch.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(str(dtype).removeprefix("torch.")))


class GraphBuilder:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add_node(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        """Adds an operation. A bare number is a float32 constant; a list, an int64 one."""
        name = f"{operator}_{len(self._nodes)}"
        inputs = [self._resolve_name(operand) for operand in operands]
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return Value(name)

    def build_model(
        self, inputs: Sequence[Value], outputs: dict[str, Value], dynamic_batch_size: bool
    ) -> onnx.ModelProto:
        """Returns the graph without the nodes that `outputs` do not depend on."""
        renames = [helper.make_node("Identity", [v.name], [name]) for name, v in outputs.items()]
        required_names, nodes = set(outputs), []
        for node in reversed(self._nodes + renames):
            if node.output[0] in required_names:
                nodes.append(node)
                required_names.update(node.input)
        graph = helper.make_graph(
            nodes[::-1],
            "pposcope",
            [
                _make_value_info(v.name, v, dynamic_batch_size)
                for v in inputs
                if v.name in required_names
            ],
            [_make_value_info(name, value, dynamic_batch_size) for name, value in outputs.items()],
            [constant for constant in self._constants if constant.name in required_names],
        )
        ir_version = helper.find_min_ir_version_for([_OPSET])
        return helper.make_model(graph, opset_imports=[_OPSET], ir_version=ir_version)

    def _resolve_name(self, operand: Operand) -> str:
        match operand:
            case Value():
                return operand.name
            case torch.Tensor():
                array = operand.detach().numpy()
            case np.ndarray():
                array = operand
            case _:
                array = np.array(operand, np.int64 if isinstance(operand, list) else np.float32)
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def _make_value_info(name: str, value: Value, dynamic_batch_size: bool) -> onnx.ValueInfoProto:
    assert value.example is not None
    shape: list[int | str] = list(value.example.shape)
    if dynamic_batch_size:
        shape[0] = "batch"
    return helper.make_tensor_value_info(name, to_element_type(value.example.dtype), shape)
