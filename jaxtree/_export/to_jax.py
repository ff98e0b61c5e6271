"""A model as a function of a JAX array."""

from __future__ import annotations

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxtree._predict.function import TreeFunction, as_jax_function, register_pytree
from jaxtree._tree import FittedModel


@register_pytree
@dataclass(frozen=True, eq=False, repr=False)
class JaxModel:
    """A pure function from samples [..., feature] to class probabilities or predicted values.

    It is a pytree, so a jitted function that takes it as an argument is compiled without its arrays.
    """

    trees: TreeFunction
    # The caller passes indices into `categories_`, but the trees split on codes, which rare categories share.
    codes: tuple[jax.Array, ...]
    pooled_features: tuple[int, ...] = field(metadata={"static": True})
    n_features: int = field(metadata={"static": True})
    is_scalar: bool = field(metadata={"static": True})

    def __repr__(self) -> str:
        return f"<JAX function of {self.n_features:,} features>"

    def __call__(self, rows: ArrayLike) -> jax.Array:
        X = jnp.asarray(rows)
        if X.shape[-1:] != (self.n_features,):
            raise ValueError(
                f"X has shape {X.shape}, but its last axis must hold the {self.n_features} columns."
            )
        sharding = jax.typeof(X).sharding
        if not sharding.mesh.explicit_axes:
            return self._predict(X)
        # On such a mesh every gather would have to say how its result is sharded.
        result = jax.NamedSharding(sharding.mesh, jax.P(*sharding.spec[: X.ndim - 1]))
        with jax.sharding.use_abstract_mesh(sharding.mesh):
            return jax.sharding.auto_axes(self._predict, out_sharding=result)(X)

    def _predict(self, X: jax.Array) -> jax.Array:
        for j, codes in zip(self.pooled_features, self.codes, strict=True):
            index = X[..., j]
            code = jnp.asarray(codes, X.dtype).take(index.astype(jnp.int32), mode="clip")
            X = X.at[..., j].set(jnp.where((index >= 0) & (index < len(codes)), code, index))
        return self.trees(X)[..., 0] if self.is_scalar else self.trees(X)


def to_jax(model: FittedModel) -> JaxModel:
    """Return the model as a callable pytree."""
    columns = model.schema.columns
    pooled = tuple(j for j, column in enumerate(columns) if column.is_rare is not None)
    return JaxModel(
        trees=as_jax_function(model.trees),
        codes=tuple(jnp.asarray(columns[j].all_codes, jnp.int32) for j in pooled),
        pooled_features=pooled,
        n_features=len(columns),
        is_scalar=model.outputs.classes is None and model.trees[0].n_outputs == 1,
    )
