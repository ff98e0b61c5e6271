"""`to_jax` and `encode`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxtree
from tests.helpers.export_cases import fitted, sparse_fitted


def call(function, rows):
    return function(rows)


@pytest.mark.parametrize("name", ["subsets", "ordered"])
def test_an_encoded_table_gets_the_models_prediction(name):
    model, X = fitted(name)
    function, rows = model.to_jax(), model.encode(X[X.columns[::-1]])
    with jax.enable_x64(True):  # after the function was made
        found = jax.jit(call)(function, rows)
    assert_allclose(found, getattr(model, "predict_proba", model.predict)(X), rtol=1e-13, atol=1e-14)


def test_a_category_is_encoded_as_its_index():
    model, X = fitted("subsets")
    j = X.columns.get_loc("post code")
    rows = model.encode(X[:3].assign(**{"post code": [model.categories_[j][2], 999, None]}))
    assert_array_equal(rows[:, j], [2, -1, np.nan])
    model, X, frame = sparse_fitted()
    assert_array_equal(model.encode(X), frame)


def test_as_an_argument_a_forest_is_not_compiled_in():
    X = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    function = jaxtree.RandomForestRegressor(20, random_state=0).fit(X, X[:, 0]).to_jax()
    n_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(function))
    assert len(jax.jit(call).lower(function, X).as_text()) < n_bytes / 10


@pytest.mark.parametrize("as_argument", [False, True])
def test_it_is_exported_for_any_number_of_rows(as_argument):
    model, X = fitted("subsets")
    function, rows = model.to_jax(), model.encode(X).astype(np.float32)
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"n, {X.shape[1]}"), jnp.float32)
    before = (function,) if as_argument else ()
    saved = jax.export.export(jax.jit(call if as_argument else function))(*before, shape).serialize()
    n_rows = 1 if as_argument else len(rows)
    assert_array_equal(jax.export.deserialize(saved).call(*before, rows[:n_rows]), function(rows)[:n_rows])
