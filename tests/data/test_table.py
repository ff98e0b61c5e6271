"""Every kind of container gives the same columns and the same matrix, and columns are found by name."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from jaxtree import DecisionTreeClassifier
from jaxtree._data import read_table
from jaxtree._runtime.runtime import Runtime
from tests.helpers.columns import NAN, describe, learn
from tests.helpers.mixed_table import MIXED_FORMS, mixed_frame


@pytest.mark.parametrize("form", MIXED_FORMS)
def test_every_form_of_a_table_is_read_alike(form):
    frame = mixed_frame()[0]
    schema, matrix = learn(frame)
    assert [c.kind for c in schema.columns] == [
        *("number", "number", "category", "category", "datetime", "datetime", "duration")
    ]
    other = MIXED_FORMS[form](frame)
    other_schema, other_matrix = learn(other)
    assert describe(other_schema) == describe(schema)
    assert_array_equal(other_matrix, matrix)
    assert_array_equal(schema.encode(other), matrix)
    assert_array_equal(other_schema.encode(frame), matrix)


def test_a_long_table_on_several_threads_is_read_as_a_short_one():
    frame = mixed_frame()[0]
    matrix = learn(pd.concat([frame] * 300), runtime=Runtime.from_params(n_jobs=3))[1]
    assert_array_equal(matrix, np.tile(learn(frame)[1], (300, 1)))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_array_is_not_copied(dtype, order):
    X = np.ones((5, 3), dtype, order)
    schema, matrix = learn(X)
    assert matrix is X and schema.encode(X) is X
    assert schema.is_float32.tolist() == [dtype == np.float32] * 3
    assert np.shares_memory(learn(pd.DataFrame(X, columns=list("abc"), copy=False))[1], X)


def test_a_jax_array_stays_where_it_is():
    X = jnp.ones((5, 3))
    schema, matrix = learn(X)
    assert matrix is X and schema.encode(X) is X


@pytest.mark.parametrize(
    "convert",
    [
        *(lambda X, t=t: X.astype(t) for t in ("i1", "u2", "i4", "i8", "f2", ">f8", ">i4", "g", "O")),
        lambda X: np.repeat(X, 2, axis=1).astype(float)[:, ::2],
        lambda X: jnp.asarray(X, jnp.int32),
        lambda X: jnp.asarray(X, jnp.bfloat16),
        lambda X: X.tolist(),
        lambda X: list(X),
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        lambda X: np.rec.fromarrays(X.T),
        np.ma.array,
    ],
)
def test_numbers_of_any_type_become_plain_floats(convert):
    X = np.array([[0, 1], [2, 100], [4, 5]])
    schema, matrix = learn(convert(X))
    assert schema.all_numbers and matrix.dtype in (np.float32, np.float64) and np.asarray(matrix).flags.forc
    assert_array_equal(matrix, X)


@pytest.mark.parametrize("dtype", [int, float])
def test_masked_values_are_missing(dtype):
    X = np.ma.array([[1], [2]], dtype, mask=[[True], [False]])
    assert_array_equal(learn(X)[1], [[NAN], [2]])


def test_nested_lists_keep_the_type_of_each_column():
    schema, matrix = learn([[10, "a", True], [9, "b", False]])
    assert describe(schema) == [("number", None), ("category", ["a", "b"]), ("category", [False, True])]
    assert_array_equal(matrix, [[10, 0, 1], [9, 1, 0]])


def test_sparse_input_becomes_canonical_and_is_not_changed():
    X = sparse.csr_matrix(([1, 2, -3, 0], [1, 1, 0, 0], [0, 3, 4]), shape=(2, 2))
    matrix = learn(X)[1]
    assert matrix.has_canonical_format and matrix.dtype == np.float64
    assert_array_equal(matrix.toarray(), [[-3, 3], [0, 0]])
    assert X.indices.tolist() == [1, 1, 0, 0] and X.data.tolist() == [1, 2, -3, 0]
    assert learn(X.tocsc())[1].format == "csr"


@pytest.mark.parametrize(
    "names",
    [
        [2023, 2024],
        [("a", "min"), ("a", "max")],
        [0, 1],
        [1, 0],
        [0.5, True],
        pd.date_range("2024", periods=2),
    ],
)
def test_names_of_any_type_are_matched(names):
    frame = pd.DataFrame([[1.0, 2.0]], columns=pd.Index(names))
    assert_array_equal(learn(frame)[0].encode(frame.iloc[:, ::-1]), [[1, 2]])
    assert_array_equal(learn(frame)[0].encode(frame.to_numpy()), [[1, 2]])
    assert_array_equal(learn(frame.to_numpy())[0].encode(frame), [[1, 2]])


def test_the_default_numbers_of_pandas_may_be_no_names():
    numbered, named = pd.DataFrame([[1.0, 2.0]]), pd.DataFrame({"a": [1.0], "b": [2.0]})
    assert learn(numbered)[0].names is None
    assert_array_equal(learn(numbered)[0].encode(named), learn(named)[0].encode(numbered))
    with pytest.warns(UserWarning, match="matched by position, although column 1 has moved"):
        learn(numbered)[0].encode(numbered.set_axis([1, 2], axis=1))
    with pytest.raises(ValueError, match="lacks '2023'"):
        learn(numbered.set_axis([2023, 2024], axis=1))[0].encode(numbered.set_axis([2024, 2025], axis=1))


@pytest.mark.parametrize("dtype", ["f4", "i8", "M8[ns]", "m8[us]", "U1", "?"])
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        list,
        lambda X: [list(row) for row in X],
        lambda X: np.ma.array(
            X.data.view([("x", X.dtype)])[:, 0], mask=[(hidden,) for hidden in X.mask[:, 0]]
        ),
    ],
    ids=["array", "rows", "values", "records"],
)
def test_a_masked_value_is_missing_in_any_container(convert, dtype):
    X = np.ma.array(np.array([[0], [5000]]).astype(dtype), mask=[[True], [False]])
    (schema, matrix), (plain_schema, plain) = learn(convert(X)), learn(X.data[1:])
    assert describe(schema) == describe(plain_schema)
    assert_array_equal(matrix, [[NAN], *plain])


def test_an_unnamed_index_is_no_feature_in_arrow():
    frame = pd.DataFrame({"x": [1.0, 2.0], "y": [0, 1]}, index=[[7, 3], ["a", "b"]])
    arrow, model = pytest.importorskip("pyarrow").Table.from_pandas(frame), DecisionTreeClassifier()
    assert model.fit(arrow.drop_columns("y"), frame["y"]).feature_names_in_.tolist() == ["x"]
    assert model.fit_batches(lambda: [arrow, frame], "y").feature_names_in_.tolist() == ["x"]


class ForeignArray:
    """Stands in for a CuPy array or a CUDA tensor, which refuse to become NumPy arrays."""

    def __init__(self, array, device_type=1):
        self._array, self._device_type = array, device_type

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._device_type, 0


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("device_type", [1, 2], ids=["cpu", "cuda"])
def test_anything_with_dlpack_is_a_table(dtype, device_type, monkeypatch):
    from_dlpack = jax.dlpack.from_dlpack  # without a GPU, the memory is the CPU's after all
    monkeypatch.setattr(jax.dlpack, "from_dlpack", lambda foreign: from_dlpack(ForeignArray(foreign._array)))
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(60, 3)) * 50 + 2**40 * (dtype != "f4")).astype(dtype)
    y, weights = rng.integers(0, 3, (60, 2)), rng.random(60)
    expected = DecisionTreeClassifier().fit(X, y, weights)
    foreign = [ForeignArray(array, device_type) for array in (X, y, weights)]
    model = DecisionTreeClassifier().fit(*foreign)
    assert_array_equal(model.tree_.threshold, expected.tree_.threshold)
    assert model.score(*foreign) == 1
    assert isinstance(read_table(foreign[0]).matrix(), np.ndarray if device_type == 1 else jax.Array)


@pytest.mark.parametrize("transform", [jax.jit, jax.grad, lambda call: lambda X: jax.vmap(call)(X[None])])
def test_a_traced_argument_is_refused_with_a_pointer_to_to_jax(transform):
    X, y = np.float32([[0], [1]]), [0, 1]
    model = DecisionTreeClassifier().fit(X, y)
    for call in (
        model.predict,
        model.predict_proba,
        lambda traced: model.fit(traced, y),
        lambda traced: model.fit(X, traced[:, 0]),
        lambda traced: model.fit(X, y, traced[:, 0]),
    ):
        with pytest.raises(TypeError, match=r"inside jax.jit.*to_jax\(\)"):
            transform(call)(X)
