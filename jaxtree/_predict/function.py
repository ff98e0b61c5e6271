"""Trees as a pure JAX function.

A traced function cannot hand its fractional samples to the router, so each row keeps a stack of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxtree._predict.arrays import descend
from jaxtree._predict.compiled import for_kernels
from jaxtree._predict.walker import Nodes
from jaxtree._runtime.arrays import round_up
from jaxtree._tree import DIVIDED, NODE, SplitArrays, Tree


class _Search(NamedTuple):
    """The state of each row's depth-first search through one tree."""

    sums: Array  # [row, value]
    is_active: Array  # [row]
    node: Array  # [row]: where the current fractional sample starts
    fraction: Array  # [row]
    height: Array  # [row]: of the stack of fractional splits that still have a child to visit
    next_child: Array  # [row, stack]
    parent_fraction: Array  # [row, stack]


def as_jax_function(trees: Sequence[Tree]) -> Callable[[ArrayLike], Array]:
    """Return a function from encoded rows [..., feature] to their probabilities or means [..., value].

    It works under the caller's JAX settings: features are compared at their own precision, and values are
    added at JAX's default one.
    """
    nodes = Nodes(trees)

    @jax.jit
    def predict(X: Array) -> Array:
        if X.ndim == 0 or X.shape[-1] < max(nodes.n_features_needed, 1):
            raise ValueError(
                f"X has shape {X.shape}, but its last axis must hold the columns, "
                f"at least {max(nodes.n_features_needed, 1)} of them."
            )
        if jnp.iscomplexobj(X):
            raise ValueError("Complex data not supported. Pass the real part or the magnitude of X.")
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            dtype = (
                jnp.promote_types(X.dtype, jnp.float32) if jnp.issubdtype(X.dtype, jnp.floating) else float
            )
            rows = lax.stop_gradient(X.astype(dtype)).reshape(-1, X.shape[-1])
            return _mean_values(nodes, rows).reshape(*X.shape[:-1], nodes.value.shape[1])

    return lambda X: predict(jnp.asarray(X))


def _mean_values(nodes: Nodes, X: Array) -> Array:
    n_rows, rows = len(X), jnp.arange(len(X))
    sums = jnp.zeros((n_rows, nodes.value.shape[1]))
    if not n_rows:
        return sums
    splits = jax.tree.map(jnp.asarray, for_kernels(SplitArrays.from_trees(nodes.trees, X.dtype), round_up))
    value, share = jnp.asarray(nodes.value, sums.dtype), jnp.asarray(nodes.share, sums.dtype)
    first_child = jnp.asarray(nodes.first_child, jnp.uint32)
    last_children = (nodes.first_child + nodes.n_children - 1)[nodes.n_children > 0]
    is_last_child = jnp.asarray(np.isin(np.arange(nodes.n_nodes), last_children))

    def follow_sample(search: _Search) -> _Search:
        sums, is_active, start, fraction, height, next_child, parent_fraction = search
        positions = descend(splits, lambda features: X[rows, features], start)
        end, has_divided = positions & NODE, is_active & (positions >= DIVIDED)
        sums += jnp.where((is_active & ~has_divided)[:, None], fraction[:, None] * value[end], 0)

        # The split is always written above the top of the stack, and kept only if it is fractional.
        next_child = next_child.at[rows, height].set(first_child[end])
        parent_fraction = parent_fraction.at[rows, height].set(fraction)
        height += has_divided

        is_active, top = height > 0, jnp.maximum(height - 1, 0)
        child = jnp.where(is_active, next_child[rows, top], end)
        fraction = parent_fraction[rows, top] * share[child]
        next_child = next_child.at[rows, top].set(child + 1)
        height -= is_active & is_last_child[child]
        return _Search(sums, is_active, child, fraction, height, next_child, parent_fraction)

    def add_tree(sums: Array, root: Array) -> tuple[Array, None]:
        stack = (n_rows, nodes.max_depth + 1)
        search = _Search(
            sums=sums,
            is_active=jnp.ones(n_rows, bool),
            node=jnp.full(n_rows, root),
            fraction=jnp.ones(n_rows),
            height=jnp.zeros(n_rows, jnp.int32),
            next_child=jnp.zeros(stack, jnp.uint32),
            parent_fraction=jnp.zeros(stack),
        )
        return lax.while_loop(lambda search: search.is_active.any(), follow_sample, search).sums, None

    return lax.scan(add_tree, sums, jnp.asarray(nodes.roots, jnp.uint32))[0] / len(nodes.roots)
