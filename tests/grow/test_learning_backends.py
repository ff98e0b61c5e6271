"""Every way of learning gives the same bits on every back end."""

import jax
import pytest
from sklearn.base import clone

from tests.helpers.learning_cases import estimator, table
from tests.helpers.mixed_table import assert_same_tree

NUMBERS = ["a", "b", "size"]


# Each case compiles its own kernels, so each joins several features.
@pytest.mark.parametrize(
    ("backend", "name", "columns", "more"),
    [
        ("loops", "several counts", NUMBERS, {"missing": "fractional"}),
        ("loops", "random monotonic", [*NUMBERS, "town"], {}),
        ("loops", "own uplift", NUMBERS, {"monotonic_cst": {"a": 1}}),
        ("loops", "costs of three", NUMBERS, {}),
        (
            "arrays",
            "own variance",
            NUMBERS,
            {"splitter": "random", "random_state": 0, "monotonic_cst": {"a": 1}},
        ),
    ],
)
def test_the_same_bits(backend, name, columns, more, monkeypatch):
    monkeypatch.setattr("jaxtree._grow.backends.loops.backend._MIN_WORK", 0)  # or NumPy takes it
    X, targets = table(0, n_rows=250, missing=0.1)
    model, kind = estimator(name, **{"max_depth": 4, "missing": "learned", "backend": "numpy", **more})
    other = clone(model).set_params(backend=backend).fit(X[columns], targets[kind])
    assert other.get_n_leaves() > 4
    assert_same_tree(other, model.fit(X[columns], targets[kind]))


def test_several_devices():
    X, targets = table(0, n_rows=250, missing=0.1)
    model, kind = estimator("several counts", max_depth=3, splitter="random", random_state=0, backend="numpy")
    spread = clone(model).set_params(backend="loops", device=jax.devices("cpu")[:2])
    assert_same_tree(spread.fit(X[NUMBERS], targets[kind]), model.fit(X[NUMBERS], targets[kind]))
