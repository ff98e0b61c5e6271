"""ONNX graphs, written as nested calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import onnx
from onnx import helper, numpy_helper

Operand = str | np.ndarray | int | float | list[int]  # a value's name, or a constant


class Graph:
    """`graph.Add(a, 1)` adds a node of that type, and gives the name of its result."""

    def __init__(self, names: Iterator[str]) -> None:
        self.names = names  # a loop's body shares them with the graph around it
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return lambda *operands, **attributes: self.add(operator, operands, attributes)[0]

    def add(
        self, operator: str, operands: tuple[Operand, ...], attributes: dict, results: list[str] | None = None
    ) -> list[str]:
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        results = results or [next(self.names)]
        self._nodes.append(helper.make_node(operator, inputs, results, **attributes))
        return results

    def constant(self, value: np.ndarray | float | list[int]) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), next(self.names)))
        return self._constants[-1].name

    def look_up(self, keys: np.ndarray, values: np.ndarray, wanted: str, default: float) -> str:
        """The value of each wanted key, or the default."""
        tensors = {"keys": keys, "values": values, "default": np.array([default], values.dtype)}
        attributes = {f"{name}_tensor": numpy_helper.from_array(array) for name, array in tensors.items()}
        return self.LabelEncoder(wanted, domain="ai.onnx.ml", **attributes)

    def build(
        self, name: str, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        return helper.make_graph(self._nodes, name, inputs, outputs, self._constants)


def typed(
    name: str, dtype: type | np.dtype, *shape: str | int | None, about: str = ""
) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape, about)
