"""Path-dependent TreeSHAP as array code, for NumPy and for kernels.

An *edge* is one branch of a split. A root-to-leaf path has one *element* for each feature that it splits on,
however often. For an element, `taken` is the fraction of the sample that passes its splits, and `cover` the
fraction of the training weight that did: TreeSHAP's "one fraction" and "zero fraction".

Given a set of known features, a path contributes its value × the product over its elements of `taken` where
the feature is known, and of `cover` where it is not. An element's Shapley value in that game is

    value × (taken − cover) × ∫₀¹ ∏ over the other elements of (cover + t × (taken − cover)) dt

The product is a polynomial in t, so Gauss–Legendre quadrature with half as many points as elements is exact.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.special import roots_sh_legendre

from jaxtree._export.wording import sum_over_leaves
from jaxtree._predict import Nodes
from jaxtree._runtime.arrays import Array, round_up
from jaxtree._runtime.namespace import Namespace, Value
from jaxtree._tree import DIVIDED, STOPPED, SplitArrays, SplitKind, Tree, step

_MIN_COVER = 1e-150  # in place of 0, since covers are divisors


# From an element's index to its `taken` [..., sample] and `cover` [..., 1].
Element = Callable[[Array], tuple[Array, Array]]


class PathBatch(NamedTuple):
    """Some paths, and the edges along them. Every sample takes edge 0, which pads the unused elements."""

    source: Array  # [edge]: the node that it leaves
    destination: Array  # [edge]: what the router returns for a sample that takes only this edge
    fraction: Array  # float [edge]: of a sample that goes down every branch
    feature: Array  # [edge]: an index into the batch's features
    earlier: Array  # [edge]: the nearest edge above it that splits on the same feature, or 0
    n_doublings: Array  # the rounds of pointer jumping after which `earlier` is 0 throughout
    last_edge: Array  # [element, path]
    cover: Array  # float [element, path]: the fraction of the training weight that passes its splits
    n_elements: Array  # [path]
    value: Array  # float [path, value]

    def padded(self, n_paths: int) -> PathBatch:
        """Return the batch padded to one of a few shapes, so that few kernels are compiled."""
        edges, elements = round_up(len(self.source), 2 * n_paths), round_up(len(self.cover), 16)

        def pad(array: Array, *lengths: int, fill: int = 0) -> np.ndarray:
            widths = [(0, length - had) for length, had in zip(lengths, array.shape, strict=True)]
            array = np.pad(array, widths, constant_values=fill)
            return array if array.dtype.kind == "f" else array.astype(np.uint32)

        return self._replace(
            **{
                name: pad(getattr(self, name), edges)
                for name in ("source", "destination", "fraction", "feature", "earlier")
            },
            last_edge=pad(self.last_edge, elements, n_paths),
            cover=pad(self.cover, elements, n_paths, fill=1),
            n_elements=pad(self.n_elements, n_paths),
            value=pad(self.value, n_paths, self.value.shape[1]),
        )


class Paths:
    """All root-to-leaf paths of some trees.

    An edge has the number of the node that it leads to. After those comes one edge for each multiway split,
    for the categories that have no branch and stop there. No training sample took it.
    """

    def __init__(self, trees: Sequence[Tree]) -> None:
        nodes = Nodes(trees)
        parents = [np.where(t.parent < 0, -1, t.parent + r) for t, r in zip(trees, nodes.roots, strict=True)]
        stops = np.flatnonzero(nodes.joined("kind") == SplitKind.MULTIWAY)
        self._source = np.concatenate([*parents, stops])  # -1 for a root
        self._destination = np.r_[np.arange(nodes.n_nodes), stops | STOPPED]
        self._feature = nodes.joined("feature")[self._source]
        self._fraction = np.r_[nodes.share, np.zeros(len(stops))]
        self._cover = np.concatenate([*map(_covers, trees), np.zeros(len(stops))])
        self._value = np.r_[nodes.value, nodes.value[stops]] / len(trees)

        order = np.concatenate([_leaves_to_left(t) + r for t, r in zip(trees, nodes.roots, strict=True)])
        leaves = np.flatnonzero((nodes.n_children == 0) & (self._source[: nodes.n_nodes] >= 0))
        ends = np.r_[leaves, nodes.n_nodes + np.arange(len(stops))]
        self.ends = ends[order[np.r_[leaves, stops]].argsort()]  # neighbours share most of their edges

    def batches(self, size: int) -> list[tuple[np.ndarray, PathBatch]]:
        """Return batches of at most `size` paths, each with the features that it splits on."""
        return [self._batch(self.ends[first : first + size]) for first in range(0, len(self.ends), size)]

    def _batch(self, ends: np.ndarray) -> tuple[np.ndarray, PathBatch]:
        """Return the features and the batch of the paths that end in these edges."""
        climbed = [ends]
        while (climbed[-1] >= 0).any():
            above = self._source[climbed[-1]]
            climbed.append(np.where((climbed[-1] >= 0) & (self._source[above] >= 0), above, -1))
        # [path, step], from the end upwards. Each path closes with -1, which becomes the batch's edge 0.
        edges, steps = np.unique(np.column_stack(climbed), return_inverse=True)
        features, feature = np.unique(self._feature[edges[1:]], return_inverse=True)
        feature = np.r_[len(features), feature]

        steps = np.take_along_axis(steps, feature[steps].argsort(axis=1, kind="stable"), axis=1)
        is_repeat = np.diff(feature[steps], axis=1, prepend=-1) == 0
        earlier = np.zeros(len(edges), np.intp)
        earlier[steps[:, :-1][is_repeat[:, 1:]]] = steps[:, 1:][is_repeat[:, 1:]]
        last_edge = np.sort(np.where(is_repeat, 0, steps), axis=1)[:, ::-1]
        n_elements = np.count_nonzero(last_edge, axis=1)
        last_edge = np.ascontiguousarray(last_edge[:, : n_elements.max()].T)

        cover, link, n_doublings = np.r_[1, self._cover[edges[1:]]], earlier, 0
        while link.any():
            cover, link, n_doublings = cover * cover[link], link[link], n_doublings + 1
        return features, PathBatch(
            source=self._source[edges].clip(0),
            destination=self._destination[edges],
            fraction=self._fraction[edges],
            feature=feature % len(features),
            earlier=earlier,
            n_doublings=np.array(n_doublings),
            last_edge=last_edge,
            cover=cover[last_edge].clip(_MIN_COVER),
            n_elements=n_elements,
            value=self._value[ends],
        )


def _covers(tree: Tree) -> np.ndarray:
    """Return each node's fraction of the leaf weight under its parent."""
    below = sum_over_leaves(tree, tree.weight)
    return np.divide(below, below[tree.parent], out=np.zeros(tree.n_nodes), where=below[tree.parent] > 0)


def _leaves_to_left(tree: Tree) -> np.ndarray:
    """Return the number of leaves to the left of each node."""
    n_leaves = sum_over_leaves(tree, np.ones(tree.n_nodes, np.intp))
    before = n_leaves.cumsum() - n_leaves
    order = np.zeros(tree.n_nodes, np.intp)
    for level in tree.levels[1:]:
        parent = tree.parent[level]
        order[level] = order[parent] + before[level] - before[tree.first_child[parent]]
    return order


@cache
def quadrature(n_points: int) -> np.ndarray:
    """Return the Gauss–Legendre points in (0, 1) and their weights, as [2, point]."""
    return np.array(roots_sh_legendre(n_points))


def edge_fractions(xp: Namespace, splits: SplitArrays, batch: PathBatch, table: Array) -> Array:
    """Return the fraction of each sample that takes each edge and those above it on the same feature.

    `table` is [feature, sample], of the batch's features. The result is [edge, sample].
    """
    values = xp.fetch(table, batch.feature)
    starts = batch.source[:, None]
    if splits.lists is not None:
        starts = xp.broadcast_to(starts, values.shape)
    destinations = step(xp, splits, lambda _: values, starts)
    is_whole = (destinations == batch.destination[:, None]) | (xp.arange(len(values)) == 0)[:, None]
    taken = xp.where(is_whole, 1.0, xp.where(destinations >= DIVIDED, batch.fraction[:, None], 0.0))

    def double(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        taken, earlier = state
        return taken * xp.fetch(taken, earlier), xp.fetch(earlier, earlier)

    return xp.loop(batch.n_doublings, double, (taken, batch.earlier))[0]


def accumulate_shap(
    xp: Namespace,
    element: Element,
    n_elements: int | Array,
    rule: Array,
    accumulate: Callable[[Array, Array, Value], Value],
    sums: Value,
) -> Value:
    """Call `accumulate(index, weights, sums)` for each element, and return the last sums.

    The element's SHAP values are `weights` × the path's value.
    """
    shape = element(np.zeros((), np.uint32))[0].shape
    points, weights = rule.reshape(2, -1, *(1,) * len(shape))

    def multiply(index: Array, products: Array) -> Array:
        taken, cover = element(index)
        return products * (cover + points * (taken - cover))

    products = xp.loop(n_elements, multiply, xp.broadcast_to(weights, (len(points), *shape)))

    def leave_out(index: Array, sums: Value) -> Value:
        taken, cover = element(index)
        gain = taken - cover
        integral = reduce(
            add, (product / (cover + t * gain) for product, t in zip(products, points, strict=True))
        )
        return accumulate(index, gain * integral, sums)

    return xp.loop(n_elements, leave_out, sums)


def elements_of_all_paths(xp: Namespace, batch: PathBatch, taken: Array) -> Element:
    """Return a function that looks up one element of every path in the batch at once."""
    return lambda index: (xp.fetch(taken, batch.last_edge[index]), batch.cover[index][:, None])
