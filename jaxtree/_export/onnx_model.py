"""An ONNX model's inputs and outputs, around the walk."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

import numpy as np
import onnx
from onnx import TensorProto, helper

from jaxtree._data import UNSEEN
from jaxtree._export.onnx_graph import Graph, typed
from jaxtree._export.onnx_walk import mean_values
from jaxtree._export.scorer import Input, Output, Scorer, unused

_OPSETS = (helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 4))
_IR_VERSION = 9
_MOST_BYTES = 2**31  # of a protocol buffer
_UNITS = {"datetime": "Microseconds since 1970, in UTC if there is a zone. ", "duration": "Microseconds. "}


def build_model(scorer: Scorer, missing_text: Sequence[str]) -> onnx.ModelProto:
    taken = {given.name for given in scorer.inputs}
    if "" in taken:
        raise ValueError("An ONNX input needs a name, but a column's is empty. Rename it, and fit again.")
    if scorer.nodes.n_nodes * 8 * (14 + scorer.nodes.width) >= _MOST_BYTES:
        raise ValueError("The model would pass ONNX's limit of 2 GB. Prune it, or take fewer trees.")
    graph = Graph(name for name in map("v{}".format, count()) if name not in taken)
    inputs = [_declared(given, missing_text) for given in scorer.inputs]
    columns = [_encoded(graph, scorer.inputs[j], missing_text) for j in scorer.tested]
    columns = columns or [graph.Expand(0.0, graph.Shape(inputs[0].name))]
    table = graph.Concat(*(graph.Unsqueeze(column, [1]) for column in columns), axis=1)
    means = mean_values(graph, scorer, table)

    outputs = []
    for output in scorer.outputs:
        for name, (value, dtype, shape) in _results(graph, output, means).items():
            outputs.append(typed(unused(name + output.suffix, taken), dtype, "rows", *shape))
            graph.add("Identity", (value,), {}, [outputs[-1].name])
    return helper.make_model(
        graph.build("jaxtree", inputs, outputs),
        opset_imports=_OPSETS,
        ir_version=_IR_VERSION,
        producer_name="jaxtree",
    )


def _is_text(given: Input) -> bool:
    return given.is_categorical and given.category_type() == "text"


def _missing_marks(given: Input, missing_text: Sequence[str]) -> list[str]:
    categories = given.spellings()
    if marks := [text for text in dict.fromkeys(map(str, missing_text)) if text not in categories]:
        return marks
    raise ValueError(
        f"No text is left to mark a missing value in column {given.name!r}: all of missing_text are its "
        "categories. Pass another, such as missing_text='(missing)'."
    )


def _declared(given: Input, missing_text: Sequence[str]) -> onnx.ValueInfoProto:
    if _is_text(given):
        marks = " or ".join(map(repr, _missing_marks(given, missing_text)))
        return typed(given.name, object, "rows", about=f"Missing is {marks}.")
    return typed(given.name, float, "rows", about=f"{_UNITS.get(given.column.kind, '')}Missing is NaN.")


def _encoded(graph: Graph, given: Input, missing_text: Sequence[str]) -> str:
    """As `predict`'s matrix holds the column."""
    if not given.is_categorical:
        return given.name
    code_of = given.spellings()
    codes = np.array(list(code_of.values()), float)
    if _is_text(given):
        marks = _missing_marks(given, missing_text)
        keys, codes = np.array([*code_of, *marks], object), np.r_[codes, np.full(len(marks), np.nan)]
        return graph.look_up(keys, codes, given.name, UNSEEN)
    if inexact := [value for value in code_of if float(value) != value]:
        raise ValueError(
            f"Column {given.name!r} has the category {inexact[0]}, which a double cannot hold. "
            "Convert it with .astype(str), and fit again."
        )
    found = graph.look_up(np.array(list(code_of), float), codes, given.name, UNSEEN)
    return graph.Where(graph.IsNaN(given.name), given.name, found)


def _results(graph: Graph, output: Output, means: str) -> dict[str, tuple[str, np.dtype, list[int]]]:
    """By name: the value, its type, and its shape for one row."""
    if output.classes is None:
        return {"prediction": (graph.Gather(means, output.columns[0], axis=1), np.dtype(float), [])}
    shares = graph.Gather(means, output.columns, axis=1)
    if output.cutoff is None:
        merits = shares if output.tree.costs is None else graph.MatMul(shares, -output.tree.costs)
        enough = graph.Mul(graph.ReduceMax(merits, [1]), output.slack)
        is_best = graph.Cast(graph.GreaterOrEqual(merits, enough), to=TensorProto.INT32)
        winner = graph.ArgMax(is_best, axis=1, keepdims=0)
    else:
        positive, least = output.cutoff
        wins = graph.GreaterOrEqual(graph.Gather(shares, positive, axis=1), least)
        winner = graph.Where(wins, positive, 1 - positive)
    labels = np.array(output.classes.tolist())
    if labels.dtype.kind not in "biuf":
        labels = np.array(list(map(str, output.classes)), object)
    return {
        "prediction": (graph.Gather(labels, winner), labels.dtype, []),
        "probabilities": (shares, np.dtype(float), [len(labels)]),
    }
