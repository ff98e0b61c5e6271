"""The walk down the trees, as an ONNX loop. ONNX's own tree operators cannot divide a row.

Each turn moves every fragment of every row to its next *state*. With n nodes, a node has three:
testing at `node`, taking its share of a divided row at `n + node`, and having ended at `2n + node`.
A fragment that takes a share also leaves a copy of itself for the node's next sibling.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from onnx import GraphProto, TensorProto, ValueInfoProto

from jaxtree._export.onnx_graph import Graph, typed
from jaxtree._export.scorer import Scorer, divides, stops
from jaxtree._runtime.arrays import comparable

_NONE = -1


class States(NamedTuple):
    """By state, apart from the ended ones."""

    column: np.ndarray  # among the tested ones
    threshold: np.ndarray
    if_low: np.ndarray
    if_high: np.ndarray  # also for a category that is not listed
    if_missing: np.ndarray
    share: np.ndarray
    sibling: np.ndarray
    listed: dict[int, int]  # from state × stride + code + 1
    stride: int


def _entry(scorer: Scorer, node: int) -> int:
    return node if node in scorer.forks else 2 * scorer.nodes.n_nodes + node


def _states(scorer: Scorer) -> States:
    n, position = scorer.nodes.n_nodes, {j: position for position, j in enumerate(scorer.tested)}
    stride = 1 + max(column.n_codes for _, column in scorer.inputs)
    column, threshold = np.zeros(2 * n, np.int64), np.full(2 * n, -np.inf)
    if_low, if_high, if_missing = np.tile([_entry(scorer, node) for node in range(n)], (3, 2))
    sibling, listed = np.full(2 * n, _NONE), {}

    def state(node: int, place: int) -> int:
        if divides(place):
            return n + scorer.children(node)[0]
        return 2 * n + node if stops(place) else _entry(scorer, place)

    for node, fork in scorer.forks.items():
        children = scorer.children(node)
        column[node], if_low[node] = position[fork.column], _entry(scorer, children[0])
        if_high[node], if_missing[node] = state(node, fork.rest), state(node, fork.missing)
        sibling[n + children.start : n + children.stop - 1] = n + np.array(children[1:])
        if fork.listed is None:
            threshold[node] = fork.threshold
        else:
            for place, codes in fork.listed.items():
                listed.update({node * stride + code + 1: state(node, place) for code in codes})
    # A float32 table's subnormals count as zero, and any other threshold is the same in both types.
    is_minute = abs(threshold) < np.finfo(scorer.dtype).tiny
    threshold[is_minute] = comparable(threshold[is_minute], scorer.dtype)
    share = np.r_[np.ones(n), scorer.nodes.share]
    return States(column, threshold, if_low, if_high, if_missing, share, sibling, listed, stride)


def mean_values(graph: Graph, scorer: Scorer, table: str) -> str:
    """[row, value]: the mean over the trees. `table` is [row, column] of the tested columns, encoded."""
    roots = np.array([_entry(scorer, root) for root in scorer.nodes.roots.tolist()])
    n_rows = graph.Shape(table, end=1)
    walks = graph.Range(0, graph.Mul(graph.Squeeze(n_rows), len(roots)), 1)
    start = (
        graph.Div(walks, len(roots)),
        graph.Gather(roots, graph.Mod(walks, len(roots))),
        graph.Expand(1.0, graph.Shape(walks)),
        graph.Expand(0.0, graph.Concat(n_rows, [scorer.nodes.width], axis=0)),
    )
    body = _turn(Graph(graph.names), scorer, graph.Reshape(table, [-1]))
    results = [next(graph.names) for _ in start]
    sums = graph.add("Loop", ("", _is_any(graph, walks), *start), {"body": body}, results)[-1]
    return graph.Div(sums, float(len(roots)))


def _turn(g: Graph, scorer: Scorer, cells: str) -> GraphProto:
    states, first_ended = _states(scorer), 2 * scorer.nodes.n_nodes
    turn, *given = [next(g.names) for _ in range(6)]
    _, row, state, part, sums = given

    def only(mask: str, *arrays: str) -> list[str]:
        chosen = g.Reshape(g.NonZero(mask), [-1])
        return [g.Gather(array, chosen) for array in arrays]

    def at(table: np.ndarray, index: str) -> str:
        return g.GatherElements(table, index)

    has_ended = g.GreaterOrEqual(state, first_ended)
    ended_row, ended_state, ended_part = only(has_ended, row, state, part)
    terms = g.Mul(g.Gather(scorer.nodes.value, g.Sub(ended_state, first_ended)), g.Unsqueeze(ended_part, [1]))
    places = g.Expand(g.Unsqueeze(ended_row, [1]), g.Shape(terms))
    sums = g.ScatterElements(sums, places, terms, reduction="add")

    row, state, part = only(g.Not(has_ended), row, state, part)
    x = g.GatherElements(cells, g.Add(g.Mul(row, max(len(scorer.tested), 1)), at(states.column, state)))
    is_missing, is_high = g.IsNaN(x), g.Greater(x, at(states.threshold, state))
    moved = g.Where(is_high, at(states.if_high, state), at(states.if_low, state))
    if states.listed:
        code = g.Cast(g.Clip(g.Where(is_missing, -1.0, x), -1.0, states.stride - 2.0), to=TensorProto.INT64)
        key = g.Add(g.Mul(state, states.stride), g.Add(code, 1))
        found = g.look_up(np.array(list(states.listed)), np.array(list(states.listed.values())), key, _NONE)
        moved = g.Where(g.Equal(found, _NONE), moved, found)
    moved = g.Where(is_missing, at(states.if_missing, state), moved)

    sibling = at(states.sibling, state)
    copies = only(g.Greater(sibling, _NONE), row, sibling, part)
    fragments = row, moved, g.Mul(part, at(states.share, state))
    row, state, part = (g.Concat(*both, axis=0) for both in zip(fragments, copies, strict=True))

    def carried(goes_on: str, row: str, state: str, part: str, sums: str) -> list[ValueInfoProto]:
        lists = [typed(row, np.int64, None), typed(state, np.int64, None), typed(part, float, None)]
        return [typed(goes_on, bool), *lists, typed(sums, float, None, scorer.nodes.width)]

    return g.build(
        "turn", [typed(turn, np.int64), *carried(*given)], carried(_is_any(g, row), row, state, part, sums)
    )


def _is_any(graph: Graph, array: str) -> str:
    return graph.Greater(graph.Size(array), 0)
