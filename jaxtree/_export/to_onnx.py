"""A model as an ONNX graph.

ONNX's own tree operators have no fractional samples, so the trees are traversed in a Loop. Each iteration
moves every fractional sample to its next *state*. With n nodes, a node has three states: applying its split
at `node`, taking its fraction of a sample at `n + node`, and ending there at `2n + node`. A sample that takes
a fraction also leaves a copy of itself for the node's next sibling.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, ValueInfoProto, helper, numpy_helper

from jaxtree._data import UNSEEN
from jaxtree._export.flat_model import FlatModel, Input, Output, is_fractional, is_stopped, unique_name
from jaxtree._runtime.arrays import comparable

_OPSETS = (helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 4))
_IR_VERSION = 9
_MAX_BYTES = 2**31  # of a protocol buffer
_UNITS = {"datetime": "Microseconds since 1970, in UTC if there is a zone. ", "duration": "Microseconds. "}


_NONE = -1


Operand = str | np.ndarray | int | float | list[int]  # a value's name, or a constant


def build_model(model: FlatModel, missing_text: Sequence[str]) -> onnx.ModelProto:
    """Return the ONNX model: encode the inputs, traverse the trees, and compute the outputs."""
    taken = {feature.name for feature in model.inputs}
    if "" in taken:
        raise ValueError("An ONNX input needs a name, but a column's is empty. Rename it, and fit again.")
    if model.nodes.n_nodes * 8 * (14 + model.nodes.width) >= _MAX_BYTES:
        raise ValueError("The model would pass ONNX's limit of 2 GB. Prune it, or take fewer trees.")
    graph = Graph(name for name in map("v{}".format, count()) if name not in taken)
    inputs = [_declare_input(feature, missing_text) for feature in model.inputs]
    columns = [_encode_input(graph, model.inputs[j], missing_text) for j in model.used_features]
    columns = columns or [graph.Expand(0.0, graph.Shape(inputs[0].name))]
    table = graph.Concat(*(graph.Unsqueeze(column, [1]) for column in columns), axis=1)
    means = _mean_values(graph, model, table)

    outputs = []
    for output in model.outputs:
        for name, (value, dtype, shape) in _results(graph, output, means).items():
            outputs.append(value_info(unique_name(name + output.suffix, taken), dtype, "rows", *shape))
            graph.add("Identity", (value,), {}, [outputs[-1].name])
    return helper.make_model(
        graph.build("jaxtree", inputs, outputs),
        opset_imports=_OPSETS,
        ir_version=_IR_VERSION,
        producer_name="jaxtree",
    )


def _is_text(feature: Input) -> bool:
    return feature.is_categorical and feature.category_type() == "text"


def _missing_markers(feature: Input, missing_text: Sequence[str]) -> list[str]:
    """Return the strings that stand for a missing value, leaving out the feature's categories."""
    categories = feature.spellings()
    if markers := [text for text in dict.fromkeys(map(str, missing_text)) if text not in categories]:
        return markers
    raise ValueError(
        f"No text is left to mark a missing value in column {feature.name!r}: all of missing_text are its "
        "categories. Pass another, such as missing_text='(missing)'."
    )


def _declare_input(feature: Input, missing_text: Sequence[str]) -> onnx.ValueInfoProto:
    """Declare a feature's input, with a description of its units and missing values."""
    if _is_text(feature):
        markers = " or ".join(map(repr, _missing_markers(feature, missing_text)))
        return value_info(feature.name, object, "rows", about=f"Missing is {markers}.")
    return value_info(
        feature.name, float, "rows", about=f"{_UNITS.get(feature.column.kind, '')}Missing is NaN."
    )


def _encode_input(graph: Graph, feature: Input, missing_text: Sequence[str]) -> str:
    """Convert an input to the numbers that `predict` compares: values or category codes."""
    if not feature.is_categorical:
        return feature.name
    code_of = feature.spellings()
    codes = np.array(list(code_of.values()), float)
    if _is_text(feature):
        markers = _missing_markers(feature, missing_text)
        keys, codes = np.array([*code_of, *markers], object), np.r_[codes, np.full(len(markers), np.nan)]
        return graph.look_up(keys, codes, feature.name, UNSEEN)
    if inexact := [value for value in code_of if float(value) != value]:
        raise ValueError(
            f"Column {feature.name!r} has the category {inexact[0]}, which a double cannot hold. "
            "Convert it with .astype(str), and fit again."
        )
    found = graph.look_up(np.array(list(code_of), float), codes, feature.name, UNSEEN)
    return graph.Where(graph.IsNaN(feature.name), feature.name, found)


def _results(graph: Graph, output: Output, means: str) -> dict[str, tuple[str, np.dtype, list[int]]]:
    """Return the value, type and per-sample shape of each result of one output, by name."""
    if output.classes is None:
        return {"prediction": (graph.Gather(means, output.columns[0], axis=1), np.dtype(float), [])}
    probabilities = graph.Gather(means, output.columns, axis=1)
    if output.cutoff is None:
        scores = (
            probabilities if output.tree.costs is None else graph.MatMul(probabilities, -output.tree.costs)
        )
        winning_score = graph.Mul(graph.ReduceMax(scores, [1]), output.tie_factor)
        is_best = graph.Cast(graph.GreaterOrEqual(scores, winning_score), to=TensorProto.INT32)
        winner = graph.ArgMax(is_best, axis=1, keepdims=0)
    else:
        positive, threshold = output.cutoff
        wins = graph.GreaterOrEqual(graph.Gather(probabilities, positive, axis=1), threshold)
        winner = graph.Where(wins, positive, 1 - positive)
    labels = np.array(output.classes.tolist())
    if labels.dtype.kind not in "biuf":
        labels = np.array(list(map(str, output.classes)), object)
    return {
        "prediction": (graph.Gather(labels, winner), labels.dtype, []),
        "probabilities": (probabilities, np.dtype(float), [len(labels)]),
    }


class Transitions(NamedTuple):
    """The loop's transition table, indexed by state. The ended states have no entries."""

    feature: np.ndarray  # an index into used_features
    threshold: np.ndarray
    if_low: np.ndarray
    if_high: np.ndarray  # also for a category that is not listed
    if_missing: np.ndarray
    fraction: np.ndarray
    sibling: np.ndarray
    listed: dict[int, int]  # the next state for a listed category, by state × stride + code + 1
    stride: int


def _first_state(model: FlatModel, node: int) -> int:
    """Return the state of a sample that has just reached the node."""
    return node if node in model.splits else 2 * model.nodes.n_nodes + node


def _transitions(model: FlatModel) -> Transitions:
    """Build the transition table from the model's splits."""
    n, position = model.nodes.n_nodes, {j: position for position, j in enumerate(model.used_features)}
    stride = 1 + max(column.n_codes for _, column in model.inputs)
    feature, threshold = np.zeros(2 * n, np.int64), np.full(2 * n, -np.inf)
    if_low, if_high, if_missing = np.tile([_first_state(model, node) for node in range(n)], (3, 2))
    sibling, listed = np.full(2 * n, _NONE), {}

    def state(node: int, destination: int) -> int:
        if is_fractional(destination):
            return n + model.children(node)[0]
        return 2 * n + node if is_stopped(destination) else _first_state(model, destination)

    for node, split in model.splits.items():
        children = model.children(node)
        feature[node], if_low[node] = position[split.feature], _first_state(model, children[0])
        if_high[node], if_missing[node] = state(node, split.default), state(node, split.if_missing)
        sibling[n + children.start : n + children.stop - 1] = n + np.array(children[1:])
        if split.listed is None:
            threshold[node] = split.threshold
        else:
            for destination, codes in split.listed.items():
                listed.update({node * stride + code + 1: state(node, destination) for code in codes})
    # A float32 table's subnormals count as zero, and any other threshold is the same in both types.
    is_subnormal = abs(threshold) < np.finfo(model.dtype).tiny
    threshold[is_subnormal] = comparable(threshold[is_subnormal], model.dtype)
    fraction = np.r_[np.ones(n), model.nodes.share]
    return Transitions(feature, threshold, if_low, if_high, if_missing, fraction, sibling, listed, stride)


def _mean_values(graph: Graph, model: FlatModel, table: str) -> str:
    """Add the loop, and return the mean over the trees, [sample, value].

    `table` holds the encoded inputs, [sample, used feature].
    """
    roots = np.array([_first_state(model, root) for root in model.nodes.roots.tolist()])
    n_samples = graph.Shape(table, end=1)
    walks = graph.Range(0, graph.Mul(graph.Squeeze(n_samples), len(roots)), 1)
    start = (
        graph.Div(walks, len(roots)),
        graph.Gather(roots, graph.Mod(walks, len(roots))),
        graph.Expand(1.0, graph.Shape(walks)),
        graph.Expand(0.0, graph.Concat(n_samples, [model.nodes.width], axis=0)),
    )
    body = _loop_body(Graph(graph.names), model, graph.Reshape(table, [-1]))
    results = [next(graph.names) for _ in start]
    sums = graph.add("Loop", ("", _is_nonempty(graph, walks), *start), {"body": body}, results)[-1]
    return graph.Div(sums, float(len(roots)))


def _loop_body(graph: Graph, model: FlatModel, flat_inputs: str) -> GraphProto:
    """Build one iteration: add the ended samples to the sums, and move the others on."""
    table, first_ended = _transitions(model), 2 * model.nodes.n_nodes
    iteration, *loop_inputs = [next(graph.names) for _ in range(6)]
    _, sample, state, fraction, sums = loop_inputs

    def compress(mask: str, *arrays: str) -> list[str]:
        chosen = graph.Reshape(graph.NonZero(mask), [-1])
        return [graph.Gather(array, chosen) for array in arrays]

    def at(array: np.ndarray, index: str) -> str:
        return graph.GatherElements(array, index)

    has_ended = graph.GreaterOrEqual(state, first_ended)
    ended_sample, ended_state, ended_fraction = compress(has_ended, sample, state, fraction)
    terms = graph.Mul(
        graph.Gather(model.nodes.value, graph.Sub(ended_state, first_ended)),
        graph.Unsqueeze(ended_fraction, [1]),
    )
    indices = graph.Expand(graph.Unsqueeze(ended_sample, [1]), graph.Shape(terms))
    sums = graph.ScatterElements(sums, indices, terms, reduction="add")

    sample, state, fraction = compress(graph.Not(has_ended), sample, state, fraction)
    x = graph.GatherElements(
        flat_inputs, graph.Add(graph.Mul(sample, max(len(model.used_features), 1)), at(table.feature, state))
    )
    is_missing, is_high = graph.IsNaN(x), graph.Greater(x, at(table.threshold, state))
    moved = graph.Where(is_high, at(table.if_high, state), at(table.if_low, state))
    if table.listed:
        code = graph.Cast(
            graph.Clip(graph.Where(is_missing, -1.0, x), -1.0, table.stride - 2.0), to=TensorProto.INT64
        )
        key = graph.Add(graph.Mul(state, table.stride), graph.Add(code, 1))
        found = graph.look_up(np.array(list(table.listed)), np.array(list(table.listed.values())), key, _NONE)
        moved = graph.Where(graph.Equal(found, _NONE), moved, found)
    moved = graph.Where(is_missing, at(table.if_missing, state), moved)

    sibling = at(table.sibling, state)
    copies = compress(graph.Greater(sibling, _NONE), sample, sibling, fraction)
    moved_samples = sample, moved, graph.Mul(fraction, at(table.fraction, state))
    sample, state, fraction = (
        graph.Concat(*both, axis=0) for both in zip(moved_samples, copies, strict=True)
    )

    def carried(condition: str, sample: str, state: str, fraction: str, sums: str) -> list[ValueInfoProto]:
        lists = [
            value_info(sample, np.int64, None),
            value_info(state, np.int64, None),
            value_info(fraction, float, None),
        ]
        return [value_info(condition, bool), *lists, value_info(sums, float, None, model.nodes.width)]

    return graph.build(
        "turn",
        [value_info(iteration, np.int64), *carried(*loop_inputs)],
        carried(_is_nonempty(graph, sample), sample, state, fraction, sums),
    )


def _is_nonempty(graph: Graph, array: str) -> str:
    return graph.Greater(graph.Size(array), 0)


class Graph:
    """An ONNX graph builder: `graph.Add(a, 1)` adds a node of that type, and returns its result's name."""

    def __init__(self, names: Iterator[str]) -> None:
        self.names = names  # a loop's body shares them with the graph around it
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return lambda *operands, **attributes: self.add(operator, operands, attributes)[0]

    def add(
        self,
        operator: str,
        operands: tuple[Operand, ...],
        attributes: dict[str, Any],
        results: list[str] | None = None,
    ) -> list[str]:
        """Add a node, and return the names of its results."""
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        results = results or [next(self.names)]
        self._nodes.append(helper.make_node(operator, inputs, results, **attributes))
        return results

    def constant(self, value: np.ndarray | float | list[int]) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), next(self.names)))
        return self._constants[-1].name

    def look_up(self, keys: np.ndarray, values: np.ndarray, wanted: str, default: float) -> str:
        """Add a node that maps each wanted key to its value, or to the default."""
        tensors = {"keys": keys, "values": values, "default": np.array([default], values.dtype)}
        attributes = {f"{name}_tensor": numpy_helper.from_array(array) for name, array in tensors.items()}
        return self.LabelEncoder(wanted, domain="ai.onnx.ml", **attributes)

    def build(
        self, name: str, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        return helper.make_graph(self._nodes, name, inputs, outputs, self._constants)


def value_info(
    name: str, dtype: type | np.dtype, *shape: str | int | None, about: str = ""
) -> onnx.ValueInfoProto:
    """Declare the type and shape of a graph's input or output."""
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape, about)
