"""A model as a function of a JAX array."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxtree._predict.function import as_jax_function
from jaxtree._tree import FittedModel


def to_jax(model: FittedModel) -> Callable[[ArrayLike], jax.Array]:
    """Return a pure function from samples [..., feature] to class probabilities or predicted values."""
    columns = model.schema.columns
    is_scalar = model.outputs.classes is None and model.trees[0].n_outputs == 1
    values = as_jax_function(model.trees)
    # The caller passes indices into `categories_`, but the trees split on codes, which rare categories share.
    pooled = {j: column.all_codes for j, column in enumerate(columns) if column.is_rare is not None}

    def predict(rows: ArrayLike) -> jax.Array:
        X = jnp.asarray(rows)
        if X.shape[-1:] != (len(columns),):
            raise ValueError(
                f"X has shape {X.shape}, but its last axis must hold the {len(columns)} columns."
            )
        sharding = jax.typeof(X).sharding
        if not sharding.mesh.explicit_axes:
            return walk(X)
        # On such a mesh every gather would have to say how its result is sharded.
        spec = jax.P(*sharding.spec[: X.ndim - 1])
        with jax.sharding.use_abstract_mesh(sharding.mesh):
            return jax.sharding.auto_axes(walk, out_sharding=jax.NamedSharding(sharding.mesh, spec))(X)

    def walk(X: jax.Array) -> jax.Array:
        for j, codes in pooled.items():
            index = X[..., j]
            code = jnp.asarray(codes, X.dtype).take(index.astype(jnp.int32), mode="clip")
            X = X.at[..., j].set(jnp.where((index >= 0) & (index < len(codes)), code, index))
        return values(X)[..., 0] if is_scalar else values(X)

    return predict
