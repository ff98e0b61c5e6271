"""A model as an ONNX graph.

ONNX's own tree operator finds the node where each sample ends. Its results are float32, so it gives the
node's id, and the values are looked up and added as doubles.

That operator has no fractional samples. If the model has, the rows that need them go through a Loop. Each
iteration moves every fractional sample to its next *state*. With n nodes, a node has three states: applying
its split at `node`, taking its fraction of a sample at `n + node`, and ending there at `2n + node`. A sample
that takes a fraction also leaves a copy of itself for the node's next sibling.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, ValueInfoProto, helper, numpy_helper

from jaxtree._data import UNSEEN
from jaxtree._export.flat_model import FlatModel, Input, Output, is_fractional, is_stopped, unique_name
from jaxtree._runtime.arrays import comparable
from jaxtree._runtime.messages import warn
from jaxtree._tree import NODE

_OPSETS = (helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 4))
_IR_VERSION = 9
_MAX_BYTES = 2**31  # of a protocol buffer
_UNITS = {"datetime": "Microseconds since 1970, in UTC if there is a zone. ", "duration": "Microseconds. "}
_NONE = -1
_NO_CODE = -2  # no category has it

Operand = str | np.ndarray | int | float | list[int]  # a value's name, or a constant


def build_model(model: FlatModel, missing_text: Sequence[str], dtype: np.dtype) -> onnx.ModelProto:
    """Return the ONNX model: encode the inputs, traverse the trees, and compute the outputs."""
    taken = {feature.name for feature in model.inputs}
    if "" in taken:
        raise ValueError("An ONNX input needs a name, but a column's is empty. Rename it, and fit again.")
    if model.nodes.n_nodes * 8 * (20 + 2 * model.nodes.width) >= _MAX_BYTES:  # so float32 holds every id, too
        raise ValueError("The model would pass ONNX's limit of 2 GB. Prune it, or take fewer trees.")
    graph = Graph(name for name in map("v{}".format, count()) if name not in taken)
    inputs = [_declare_input(feature, missing_text, dtype) for feature in model.inputs]
    columns = [_encode_input(graph, model, j, missing_text) for j in model.used_features]
    columns = columns or [graph.Expand(0.0, graph.Shape(inputs[0].name))]
    table = graph.Concat(*(graph.Unsqueeze(column, [1]) for column in columns), axis=1)
    means = _mean_values(graph, model, table, _thresholds(model, dtype))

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


def _declare_input(feature: Input, missing_text: Sequence[str], dtype: np.dtype) -> onnx.ValueInfoProto:
    """Declare a feature's input, with a description of its units and missing values."""
    if _is_text(feature):
        markers = " or ".join(map(repr, _missing_markers(feature, missing_text)))
        return value_info(feature.name, object, "rows", about=f"Missing is {markers}.")
    about = f"{_UNITS.get(feature.column.kind, '')}Missing is NaN."
    return value_info(feature.name, dtype if feature.column.kind == "number" else float, "rows", about=about)


def _encode_input(graph: Graph, model: FlatModel, j: int, missing_text: Sequence[str]) -> str:
    """Convert an input to the numbers that `predict` compares: values or category codes."""
    feature = model.inputs[j]
    if not feature.is_categorical:
        return graph.Cast(feature.name, to=TensorProto.DOUBLE)
    code_of, unseen = model.named_categories(j), np.nan if feature.column.is_ordered else UNSEEN
    codes = np.array(list(code_of.values()), float)
    if _is_text(feature):
        markers = _missing_markers(feature, missing_text)
        if clashes := [text for text in missing_text if text not in markers]:
            warn(
                f"Column {feature.name!r} has the category {clashes[0]!r}, which is also in missing_text. "
                "ONNX has no null, so a missing value that arrives as that text is taken for the category. "
                "Pass a marker such as missing_text='(missing)', and replace the missing values with it."
            )
        keys, codes = np.array([*code_of, *markers], object), np.r_[codes, np.full(len(markers), np.nan)]
        return graph.look_up(keys, codes, feature.name, unseen)
    if inexact := [value for value in code_of if float(value) != value]:
        raise ValueError(
            f"Column {feature.name!r} has the category {inexact[0]}, which a double cannot hold. "
            "Convert it with .astype(str), and fit again."
        )
    keys = np.array(list(code_of), float)
    found = graph.look_up(keys, codes, feature.name, unseen) if code_of else float(unseen)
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


def _thresholds(model: FlatModel, dtype: np.dtype) -> np.ndarray:
    """Return each node's threshold, for numbers of `dtype` that have been cast to doubles."""
    given = np.full(model.nodes.n_nodes, -np.inf)
    for node, split in model.splits.items():
        given[node] = -np.inf if split.threshold is None else split.threshold
    single, double = (comparable(given, np.dtype(kind)) for kind in (np.float32, np.float64))
    if dtype == np.float32:
        is_number = np.array([column.kind == "number" for _, column in model.inputs])
        return np.where(is_number[model.nodes.joined("feature")], single, double)
    # A float32 table's subnormals count as zero.
    return np.where(abs(given) < np.finfo(model.dtype).tiny, comparable(given, model.dtype), double)


def _mean_values(graph: Graph, model: FlatModel, table: str, thresholds: np.ndarray) -> str:
    """Return the mean over the trees, [sample, value]. `table` is the inputs, [sample, used feature]."""
    n_trees, width = len(model.trees), model.nodes.width
    ends = graph.Cast(_tree_operator(graph, model, table, thresholds), to=TensorProto.INT32)
    value = np.r_[model.nodes.value, np.full((1, width), np.nan)]  # the last row is for fractional samples
    if n_trees == 1:
        means = graph.Gather(value, graph.Squeeze(ends, [1]))
    else:
        # Column by column takes less time and memory. With the trees first, they are added in their order.
        ends = graph.Transpose(ends)
        flat, shape = graph.Reshape(ends, [-1]), graph.Shape(ends)
        sums = [
            graph.ReduceSum(graph.Reshape(graph.GatherElements(column, flat), shape, allowzero=1), [0])
            for column in value.T
        ]
        means = graph.Div(graph.Transpose(graph.Concat(*sums, axis=0)), float(n_trees))
    if not model.has_fractional_splits:
        return means
    # The operator has marked the rows that a category divides, but a numeric split has no third branch.
    totals = graph.Add(graph.ReduceSum(table, [1], keepdims=0), graph.Gather(means, 0, axis=1))
    rows = graph.Transpose(graph.NonZero(graph.IsNaN(totals)))
    fractional = _fractional_means(graph, model, graph.GatherND(table, rows), thresholds)
    return graph.ScatterND(means, rows, fractional)


class OperatorNode(NamedTuple):
    """A node of ONNX's tree operator. The fields are named as its attributes."""

    treeids: int
    nodeids: int
    modes: str = "LEAF"
    featureids: int = 0
    values: float = 0.0
    truenodeids: int = 0
    falsenodeids: int = 0
    missing_value_tracks_true: int = 0


def _tree_operator(graph: Graph, model: FlatModel, table: str, thresholds: np.ndarray) -> str:
    """Return the id of the node where each sample ends, [sample, tree]; n_nodes if a category divides it."""
    position = {j: position for position, j in enumerate(model.used_features)}
    nodes: list[OperatorNode] = []
    leaves: list[tuple[int, int, float]] = []
    for tree, root in enumerate(model.nodes.roots.tolist()):
        ids = count(1)
        queue = [(root, 0)]  # a destination, and its id in the operator
        for destination, first in queue:
            if (split := model.splits.get(destination)) is None:
                nodes.append(OperatorNode(tree, first))
                leaves.append(
                    (tree, first, model.nodes.n_nodes if is_fractional(destination) else destination & NODE)
                )
                continue
            # The operator's splits are binary, so a list of categories becomes a chain of comparisons.
            if split.listed is None:
                low = model.children(destination)[0]
                chain = [("BRANCH_LEQ", float(thresholds[destination]), low, split.if_missing == low)]
            else:
                chain = [
                    ("BRANCH_EQ", float(code), to, False)
                    for to, codes in split.listed.items()
                    for code in codes
                ]
                chain.append(("BRANCH_EQ", float(_NO_CODE), split.if_missing, True))
                chain = chain[:-1] if split.if_missing == split.default and split.listed else chain
            id_of = {to: next(ids) for to in dict.fromkeys([*(link[2] for link in chain), split.default])}
            links = [first, *(next(ids) for _ in chain[1:]), id_of[split.default]]
            nodes += [
                OperatorNode(
                    tree, own, mode, position[split.feature], value, id_of[to], after, int(if_missing)
                )
                for (mode, value, to, if_missing), (own, after) in zip(chain, pairwise(links), strict=True)
            ]
            queue += id_of.items()
    attributes = {
        f"nodes_{name}": list(column)
        for name, column in zip(OperatorNode._fields, zip(*nodes, strict=True), strict=True)
    }
    attributes["nodes_values_as_tensor"] = numpy_helper.from_array(np.array(attributes.pop("nodes_values")))
    trees, leaf_ids, ends = map(list, zip(*leaves, strict=True))
    return graph.TreeEnsembleRegressor(
        table,
        domain="ai.onnx.ml",
        n_targets=len(model.trees),
        target_treeids=trees,
        target_nodeids=leaf_ids,
        target_ids=trees,
        target_weights_as_tensor=numpy_helper.from_array(np.array(ends, float)),
        **attributes,
    )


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


def _transitions(model: FlatModel, thresholds: np.ndarray) -> Transitions:
    """Build the transition table from the model's splits."""
    n, position = model.nodes.n_nodes, {j: position for position, j in enumerate(model.used_features)}
    stride = 1 + max(column.n_codes for _, column in model.inputs)
    feature, threshold = np.zeros(2 * n, np.int64), np.r_[thresholds, np.full(n, -np.inf)]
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
        for destination, codes in (split.listed or {}).items():
            listed.update({node * stride + code + 1: state(node, destination) for code in codes})
    fraction = np.r_[np.ones(n), model.nodes.share]
    return Transitions(feature, threshold, if_low, if_high, if_missing, fraction, sibling, listed, stride)


def _fractional_means(graph: Graph, model: FlatModel, table: str, thresholds: np.ndarray) -> str:
    """Add the loop, and return the mean over the trees, [sample, value]."""
    roots = np.array([_first_state(model, root) for root in model.nodes.roots.tolist()])
    n_samples = graph.Shape(table, end=1)
    walks = graph.Range(0, graph.Mul(graph.Squeeze(n_samples), len(roots)), 1)
    start = (
        graph.Div(walks, len(roots)),
        graph.Gather(roots, graph.Mod(walks, len(roots))),
        graph.Expand(1.0, graph.Shape(walks)),
        graph.Expand(0.0, graph.Concat(n_samples, [model.nodes.width], axis=0)),
    )
    body = _loop_body(Graph(graph.names), model, graph.Reshape(table, [-1]), thresholds)
    results = [next(graph.names) for _ in start]
    sums = graph.add("Loop", ("", _is_nonempty(graph, walks), *start), {"body": body}, results)[-1]
    return graph.Div(sums, float(len(roots)))


def _loop_body(graph: Graph, model: FlatModel, flat_inputs: str, thresholds: np.ndarray) -> GraphProto:
    """Build one iteration: add the ended samples to the sums, and move the others on."""
    table, first_ended = _transitions(model, thresholds), 2 * model.nodes.n_nodes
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
