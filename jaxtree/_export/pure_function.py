"""A model as a function of a JAX array."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxtree._predict.function import as_jax_function
from jaxtree._tree import FittedTree


def pure_function(trees: Sequence[FittedTree]) -> Callable[[ArrayLike], jax.Array]:
    columns, is_one_number = trees[0].schema.columns, trees[0].classes is None and trees[0].n_outputs == 1
    values = as_jax_function(trees)
    # The caller gives an index into `categories_`; the trees test codes, which rare categories share.
    pooled = {j: column.codes for j, column in enumerate(columns) if column.is_rare is not None}

    def predict(rows: ArrayLike) -> jax.Array:
        X = jnp.asarray(rows)
        if X.shape[-1:] != (len(columns),):
            raise ValueError(
                f"X has shape {X.shape}, but its last axis must hold the {len(columns)} columns."
            )
        sharding = jax.typeof(X).sharding
        if not sharding.mesh.explicit_axes:
            return walk(X)
        # On such a mesh every gather would have to say how its result is spread.
        spec = jax.P(*sharding.spec[: X.ndim - 1])
        with jax.sharding.use_abstract_mesh(sharding.mesh):
            return jax.sharding.auto_axes(walk, out_sharding=jax.NamedSharding(sharding.mesh, spec))(X)

    def walk(X: jax.Array) -> jax.Array:
        for j, codes in pooled.items():
            index = X[..., j]
            code = jnp.asarray(codes, X.dtype).take(index.astype(jnp.int32), mode="clip")
            X = X.at[..., j].set(jnp.where((index >= 0) & (index < len(codes)), code, index))
        return values(X)[..., 0] if is_one_number else values(X)

    return predict
