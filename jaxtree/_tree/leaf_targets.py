"""The training targets in each leaf, which a forest keeps if it is to predict quantiles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxtree._tree.check import SUM_TOLERANCE, require
from jaxtree._tree.tree import Tree


class LeafTargets(NamedTuple):
    """The distribution of the targets in each leaf of one tree."""

    values: np.ndarray  # float64 [target, output], distinct and sorted; a forest's trees share them
    weights: sparse.csr_array  # [node, target]; a leaf's add up to 1

    def among(self, values: np.ndarray, new_index: np.ndarray) -> LeafTargets:
        """Return the same distributions over more values, given each old value's index among them."""
        weights = self.weights
        arrays = weights.data, new_index[weights.indices].astype(np.int32), weights.indptr
        return LeafTargets(values, sparse.csr_array(arrays, (weights.shape[0], len(values))))


def write_leaf_targets(by_tree: Sequence[LeafTargets]) -> dict[str, np.ndarray]:
    """Return the arrays of a model file."""
    weights = sparse.vstack([targets.weights for targets in by_tree], "csr")
    return {
        "target_value": by_tree[0].values,
        "n_targets": np.diff(weights.indptr).astype(np.int32),
        "target_index": weights.indices.astype(np.int32),
        "target_weight": weights.data,
    }


def read_leaf_targets(arrays: Mapping[str, np.ndarray], trees: Sequence[Tree]) -> list[LeafTargets]:
    """Return each tree's targets from the arrays of a model file, after validating them."""
    values, counts, index, weight = (
        arrays[name] for name in ("target_value", "n_targets", "target_index", "target_weight")
    )
    is_leaf, fault = np.concatenate([tree.is_leaf for tree in trees]), "its leaves' targets are invalid"
    require([array.dtype.kind for array in (values, counts, index, weight)] == list("fiif"), fault)
    require(values.ndim == 2 and values.size and np.isfinite(values).all(), fault)
    require(counts.shape == is_leaf.shape and (counts >= 0).all(), fault)
    require(index.shape == weight.shape == (counts.sum(),), fault)
    require((index >= 0) & (index < len(values)) & (weight >= 0), fault)
    weights = sparse.csr_array((weight, index, np.append(0, counts.cumsum())), (len(counts), len(values)))
    require(abs(weights.sum(axis=1) - is_leaf) <= SUM_TOLERANCE, fault)
    ends = np.cumsum([tree.n_nodes for tree in trees])
    return [LeafTargets(values, weights[end - t.n_nodes : end]) for t, end in zip(trees, ends, strict=True)]
