"""Trees as a pure JAX function, which is also a pytree of their arrays.

A traced function cannot hand its fractional samples to the router, so each row keeps a stack of them.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, export, lax
from jax.typing import ArrayLike

from jaxtree._predict.arrays import descend
from jaxtree._predict.compiled import for_kernels
from jaxtree._predict.walker import Nodes
from jaxtree._runtime.arrays import round_up
from jaxtree._tree import DIVIDED, NODE, SplitArrays, Tree
from jaxtree._tree.traversal import CategoryLists

Record = TypeVar("Record")


class _Search(NamedTuple):
    """The state of each row's depth-first search through one tree."""

    sums: Array  # [row, value]
    is_active: Array  # [row]
    node: Array  # [row]: where the current fractional sample starts
    fraction: Array  # [row]
    height: Array  # [row]: of the stack of fractional splits that still have a child to visit
    next_child: Array  # [row, stack]
    parent_fraction: Array  # [row, stack]


def register_pytree(kind: type[Record]) -> type[Record]:
    """Make a dataclass a pytree that `jax.export` can serialize. Its static fields must suit JSON."""

    def read(text: bytes) -> tuple[object, ...]:
        return tuple(tuple(value) if isinstance(value, list) else value for value in json.loads(text))

    return export.register_pytree_node_serialization(
        jax.tree_util.register_dataclass(kind),
        serialized_name=f"jaxtree.{kind.__name__}",
        serialize_auxdata=lambda static: json.dumps(static).encode(),
        deserialize_auxdata=read,
    )


export.register_namedtuple_serialization(SplitArrays, serialized_name="jaxtree.SplitArrays")
export.register_namedtuple_serialization(CategoryLists, serialized_name="jaxtree.CategoryLists")


@register_pytree
@dataclass(frozen=True, eq=False)
class Floats:
    """An array at both precisions. The float64 one is kept as bits, which JAX rounds in no mode."""

    single: Array
    double: Array  # uint32 [..., 2]

    @classmethod
    @np.errstate(over="ignore", under="ignore")
    def of(cls, double: np.ndarray, single: np.ndarray | None = None) -> Floats:
        bits = np.ascontiguousarray(double, np.float64)[..., None].view(np.uint32)
        return cls(jnp.asarray(double.astype(np.float32) if single is None else single), jnp.asarray(bits))

    def astype(self, dtype: np.dtype) -> Array:
        return self.single if dtype == np.float32 else lax.bitcast_convert_type(self.double, dtype)


@register_pytree
@dataclass(frozen=True, eq=False)
class TreeFunction:
    """A function from encoded rows [..., feature] to their probabilities or means [..., value].

    It works under the caller's JAX settings: features are compared at their own precision, and values are
    added at JAX's default one.
    """

    splits: SplitArrays  # without their thresholds
    threshold: Floats
    value: Floats
    share: Floats
    first_child: Array
    is_last_child: Array
    roots: Array
    max_depth: int = field(metadata={"static": True})
    min_features: int = field(metadata={"static": True})

    def __call__(self, X: ArrayLike) -> Array:
        return _predict(self, jnp.asarray(X))


def as_jax_function(trees: Sequence[Tree]) -> TreeFunction:
    """Return the trees as a callable pytree."""
    nodes = Nodes(trees)
    single, double = (
        for_kernels(SplitArrays.from_trees(trees, np.dtype(dtype)), lambda length: length)
        for dtype in (np.float32, np.float64)
    )
    # Padded with zeros, since the arrays may be saved.
    single, double = jax.tree.map(
        lambda array: np.pad(array, (0, round_up(len(array)) - len(array))) if array.ndim else array,
        (single, double),
    )
    last_children = (nodes.first_child + nodes.n_children - 1)[nodes.n_children > 0]
    return TreeFunction(
        splits=jax.tree.map(jnp.asarray, single._replace(threshold=None)),
        threshold=Floats.of(double.threshold, single.threshold),
        value=Floats.of(nodes.value),
        share=Floats.of(nodes.share),
        first_child=jnp.asarray(nodes.first_child, jnp.uint32),
        is_last_child=jnp.asarray(np.isin(np.arange(nodes.n_nodes), last_children)),
        roots=jnp.asarray(nodes.roots, jnp.uint32),
        max_depth=nodes.max_depth,
        min_features=max(nodes.n_features_needed, 1),
    )


@jax.jit
def _predict(trees: TreeFunction, X: Array) -> Array:
    if X.ndim == 0 or X.shape[-1] < trees.min_features:
        raise ValueError(
            f"X has shape {X.shape}, but its last axis must hold the columns, "
            f"at least {trees.min_features} of them."
        )
    if jnp.iscomplexobj(X):
        raise ValueError("Complex data not supported. Pass the real part or the magnitude of X.")
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        dtype = jnp.promote_types(X.dtype, jnp.float32) if jnp.issubdtype(X.dtype, jnp.floating) else float
        means = _mean_values(trees, lax.stop_gradient(X.astype(dtype)).reshape(-1, X.shape[-1]))
        return means.reshape(*X.shape[:-1], means.shape[1])


def _mean_values(trees: TreeFunction, X: Array) -> Array:
    n_rows = X.shape[0]  # which may be symbolic
    rows, sums = jnp.arange(n_rows), jnp.zeros((n_rows, trees.value.single.shape[1]))
    if n_rows == 0:
        return sums
    splits = trees.splits._replace(threshold=trees.threshold.astype(X.dtype))
    value, share = trees.value.astype(sums.dtype), trees.share.astype(sums.dtype)
    first_child, is_last_child = trees.first_child, trees.is_last_child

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
        stack = (n_rows, trees.max_depth + 1)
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

    return lax.scan(add_tree, sums, trees.roots)[0] / len(trees.roots)
