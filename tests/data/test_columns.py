"""Reading tables: every kind of input gives the same columns and the same matrix."""

import datetime
import decimal
import tracemalloc
import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import jaxtree
from jaxtree import DecisionTreeClassifier
from jaxtree._data.inference import learn_schema
from jaxtree._data.table import read_table
from jaxtree._data.targets import learn_classes
from jaxtree._runtime.runtime import Runtime
from tests.helpers.mixed_table import MIXED_FORMS, mixed_frame

NAN = np.nan


def learn(X, weights=None, categorical_features="from_dtype", max_categories=255, runtime=None):
    return learn_schema(read_table(X), weights, categorical_features, max_categories, runtime)


def one_column(values, **options):
    schema, matrix = learn(pd.DataFrame({"x": values}), **options)
    return schema.columns[0], matrix[:, 0]


def objects(*values):
    return pd.Series(list(values), dtype=object)


def describe(schema):
    return [(c.kind, None if c.categories is None else c.categories.tolist()) for c in schema.columns]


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
    matrix = learn(pd.concat([frame] * 300), runtime=Runtime.of(n_jobs=3))[1]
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
    assert schema.all_numbers and matrix.dtype in (np.float32, np.float64) and matrix.flags.forc
    assert_array_equal(matrix, X)


@pytest.mark.parametrize("dtype", [int, float])
def test_masked_entries_are_missing(dtype):
    X = np.ma.array([[1], [2]], dtype, mask=[[True], [False]])
    assert_array_equal(learn(X)[1], [[NAN], [2]])


def test_each_column_keeps_its_precision():
    frame = pd.DataFrame({"a": np.float32([0.1, 0.2]), "b": [0.1, 0.2], "c": np.int32([2**24 + 1, 0])})
    schema, matrix = learn(frame)
    assert schema.is_float32.tolist() == [True, False, False]
    assert matrix[0].tolist() == [float(np.float32(0.1)), 0.1, 2**24 + 1]


@pytest.mark.parametrize(
    ("values", "categories", "codes"),
    [
        (["b", "a", None, "B", ""], ["", "B", "a", "b"], [3, 2, NAN, 1, 0]),
        ([True, False], [False, True], [1, 0]),
        (objects("a", 10, 2.5, 2, 2.0, "10"), [2, 2.5, 10, "10", "a"], [4, 2, 1, 0, 0, 3]),
        (objects("a", NAN, None, pd.NA, pd.NaT), ["a"], [0, NAN, NAN, NAN, NAN]),
        (objects({"k": 1}, [1], (1, 2), None), ["(1, 2)", "[1]", "{'k': 1}"], [2, 1, 0, NAN]),
        (objects("a\0b", "a\0c", "a"), ["a", "a\0b", "a\0c"], [1, 2, 0]),
        (objects("\udc80", "\udc81", "a"), ["a", "\udc80", "\udc81"], [1, 2, 0]),
        (pd.Categorical(["z", "a"], ["z", "unused", "a"], ordered=True), ["a", "z"], [1, 0]),
        (pd.Categorical([2**60 + 1, 2**60]), [2**60, 2**60 + 1], [1, 0]),
        (pd.cut([1, 5], [0, 2, 9]), ["(0, 2]", "(2, 9]"], [0, 1]),
        (objects(None, None), [], [NAN, NAN]),
    ],
)
def test_categories(values, categories, codes):
    column, encoded = one_column(values)
    assert column.kind == "category" and column.categories.tolist() == categories
    assert_array_equal(encoded, codes)


def test_an_object_column_of_numbers_is_numeric():
    column, encoded = one_column(objects(1, 2.5, decimal.Decimal("0.25"), None, pd.NA, np.inf))
    assert column.kind == "number"
    assert_array_equal(encoded, [1, 2.5, 0.25, NAN, NAN, np.inf])


def test_nested_lists_keep_the_type_of_each_column():
    schema, matrix = learn([[10, "a", True], [9, "b", False]])
    assert describe(schema) == [("number", None), ("category", ["a", "b"]), ("category", [False, True])]
    assert_array_equal(matrix, [[10, 0, 1], [9, 1, 0]])


def test_arrow_types_that_pandas_lacks():
    pa = pytest.importorskip("pyarrow")
    table = pa.table(
        {
            "day": pa.array([datetime.date(1970, 1, 2), None]),
            "price": pa.array([decimal.Decimal("1.5"), None]),
            "code": pa.array([7, None]).dictionary_encode(),
            "view": pa.array(["a", None], pa.string_view()),
            "list": pa.array([[1], None]),
            "nothing": pa.nulls(2),
        }
    )
    for X in (table, table.to_batches()[0], pytest.importorskip("polars").from_arrow(table.drop(["code"]))):
        schema, matrix = learn(X)
        first = dict(zip(schema.names, matrix[0].tolist(), strict=True))
        assert (first["day"], first["price"], first["view"], first["list"]) == (86_400e6, 1.5, 0, 0)
        assert np.isnan(matrix[1]).all()
    assert learn(table)[0].columns[2].categories.tolist() == [7]


@pytest.mark.parametrize("unit", ["D", "h", "s", "ms", "us", "ns"])
def test_the_time_unit_does_not_matter(unit):
    days = np.array([["1969-12-31"], ["2024-02-29"], ["NaT"]], "M8[D]")
    expected = [[-86_400e6], [1_709_164_800e6], [NAN]]
    assert_array_equal(learn(days.astype(f"M8[{unit}]"))[1], expected)
    assert_array_equal(learn((days - np.datetime64(0, "D")).astype(f"m8[{unit}]"))[1], expected)


def test_date_objects_and_periods_are_dates():
    for values in (objects(datetime.date(1970, 1, 2), None), pd.PeriodIndex(["1970-01-02", None], freq="D")):
        column, encoded = one_column(values)
        assert column.kind == "datetime"
        assert_array_equal(encoded, [86_400e6, NAN])


def test_time_zones_are_compared_as_instants():
    paris = pd.DataFrame({"t": pd.to_datetime(["2024-06-01 12:00"]).tz_localize("Europe/Paris")})
    schema, matrix = learn(paris)
    assert_array_equal(schema.encode(paris.assign(t=paris.t.dt.tz_convert("Asia/Tokyo"))), matrix)
    assert schema.columns[0].threshold_label(matrix[0, 0]) == "2024-06-01 12:00:00+02:00"


@pytest.mark.parametrize(
    ("values", "threshold", "label"),
    [
        ([1.0], 0.1 + 0.2, "0.30000000000000004"),
        ([1.0], 1700000002.5, "1700000002.5"),
        ([1.0], -0.0, "0"),
        (np.float32([1]), float(np.float32(0.1)), "0.10000000149011612"),
        (pd.to_datetime(["2024-01-01"]), 86_400e6, "1970-01-02"),
        (pd.to_datetime(["2024-01-01"]), 43_200e6, "1970-01-01 12:00:00"),
        (pd.to_datetime(["2024-01-01"]), np.inf, "inf"),
        (pd.to_timedelta(["1h"]), 5_400e6, "0 days 01:30:00"),
    ],
)
def test_threshold_labels(values, threshold, label):
    assert one_column(values)[0].threshold_label(threshold) == label


@pytest.mark.parametrize("chosen", [["b"], [1], [False, True, False], np.array([1]), pd.Index(["b"])])
def test_chosen_columns_come_on_top_of_text(chosen):
    schema, _ = learn(pd.DataFrame({"a": [1], "b": [2.0], "c": ["x"]}), categorical_features=chosen)
    assert describe(schema) == [("number", None), ("category", [2]), ("category", ["x"])]


def test_all_and_none():
    X = [[1.5, "x"], [NAN, "y"]]
    assert describe(learn(X, categorical_features="all")[0])[0] == ("category", [1.5])
    assert [c.kind for c in learn(X, categorical_features=None)[0].columns] == ["number", "category"]


def test_later_tables_are_matched_by_name_and_value():
    schema, _ = learn(pd.DataFrame({"n": [1, 2], "c": [10, 20], "t": ["a", "b"]}), categorical_features=["c"])
    later = pd.DataFrame(
        {"t": pd.Categorical(["b", "z", None]), "extra": 1j, "c": [20.0, 30.0, NAN], "n": [True, False, None]}
    )
    assert_array_equal(schema.encode(later), [[1, 1, 1], [0, -1, -1], [NAN, NAN, NAN]])
    assert_array_equal(schema.encode([[5, 10, "b"]]), [[5, 0, 1]])


def test_a_column_that_is_all_missing_fits_any_kind():
    frame = mixed_frame()[0]
    schema, _ = learn(frame)
    for nothing in (None, NAN, pd.NaT):
        assert np.isnan(schema.encode(pd.DataFrame({name: [nothing] for name in frame}))).all()


def test_codes_in_place_of_text_draw_a_warning():
    schema, _ = learn(pd.DataFrame({"t": ["1", "2"]}))
    with pytest.warns(UserWarning, match="No value in column 't' of X was seen in training"):
        assert_array_equal(schema.encode(pd.DataFrame({"t": [1, 2]})), [[-1], [-1]])


def test_the_rarest_values_by_weight_share_a_code():
    with pytest.warns(UserWarning, match="'x' has 4 categories.*max_categories=3.*2 rarest"):
        column, codes = one_column(list("abbcd"), weights=np.array([1.0, 1, 1, 1, 3]), max_categories=3)
    assert column.categories.tolist() == list("abcd") and codes.tolist() == [2, 0, 0, 2, 1]
    assert (column.values_of(2), column.values_of(1)) == (("a", "c"), ("d",))


def test_rows_of_weight_zero_add_no_category_and_no_class():
    weights = np.array([1.0, 0, 1])
    assert one_column(list("abc"), weights=weights)[0].categories.tolist() == ["a", "c"]
    classes, indices = learn_classes(list("abc"), 3, weights)
    assert classes.tolist() == ["a", "c"] and indices[[0, 2]].tolist() == [0, 1]


@pytest.mark.parametrize(
    "values",
    [[f"id{i}" for i in range(50)], np.arange(50) + 7, np.random.default_rng(0).permutation(5000) * 1.0],
)
def test_identifiers_draw_a_warning(values):
    with pytest.warns(UserWarning, match="column 'x' looks like an identifier"):
        one_column(values)


def test_other_columns_draw_none():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for values in (
            np.arange(50) * 2,
            np.arange(50) % 25,
            np.arange(50) + 0.5,
            np.r_[:49, NAN],
            ["a"] * 50,
        ):
            assert one_column(values)[1].shape == (50,)
        assert learn(np.arange(50)[:, None])[0].names is None


def test_sparse_input_becomes_canonical_and_is_not_changed():
    X = sparse.csr_matrix(([1, 2, -3, 0], [1, 1, 0, 0], [0, 3, 4]), shape=(2, 2))
    matrix = learn(X)[1]
    assert matrix.has_canonical_format and matrix.dtype == np.float64
    assert_array_equal(matrix.toarray(), [[-3, 3], [0, 0]])
    assert X.indices.tolist() == [1, 1, 0, 0] and X.data.tolist() == [1, 2, -3, 0]
    assert learn(X.tocsc())[1].format == "csr"


@pytest.mark.parametrize(
    "y",
    [
        np.array([5, -3, 5, 300]),
        np.array([255, 0, 255, 7], np.uint8),
        np.array([127, -128, 0, 0], np.int8),
        np.array([2**63 + 1, 2**63, 1, 1], np.uint64),
        np.array([1e18, 0, 2, 2]),
        np.array([2, 0, 2, 1], np.float32),
        np.array([True, False, True, True]),
        np.array(["b", "a", "cc", "a"]),
        np.array(["b", "a", "cc", "a"], object),
    ],
)
def test_classes_keep_their_type(y):
    classes, indices = learn_classes(y, len(y), None)
    assert classes.dtype == y.dtype
    assert_array_equal(classes, np.unique(y))
    assert_array_equal(classes[indices], y)


def test_labels_from_any_library():
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    for labels in (["b", "a", "b"], [7, 3, 7], [True, False, True]):
        series = pd.Series(labels)
        forms = [labels, series, series.astype("category"), series.convert_dtypes(), series.astype(object)]
        for y in (*forms, pa.array(labels), pa.chunked_array([labels]), pl.Series(labels)):
            classes, indices = learn_classes(y, 3, None)
            assert classes.tolist() == [labels[1], labels[0]] and indices.tolist() == [1, 0, 1]


def test_many_labels_take_little_memory():
    y = np.arange(2_000_000) % 7 * 3
    tracemalloc.start()
    _, indices = learn_classes(y, len(y), None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * len(y)
    assert_array_equal(indices, y // 3)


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


@pytest.mark.parametrize("names", [[2023, 2024], [("a", 1), ("a", 2)]])
def test_categorical_features_takes_names_of_any_type(names):
    schema, _ = learn(pd.DataFrame([[1, 2]], columns=pd.Index(names)), categorical_features=names[1:])
    assert describe(schema) == [("number", None), ("category", [2])]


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
    ids=["array", "rows", "entries", "records"],
)
def test_a_masked_entry_is_missing_in_any_container(convert, dtype):
    X = np.ma.array(np.array([[0], [5000]]).astype(dtype), mask=[[True], [False]])
    (schema, matrix), (plain_schema, plain) = learn(convert(X)), learn(X.data[1:])
    assert describe(schema) == describe(plain_schema)
    assert_array_equal(matrix, [[NAN], *plain])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (np.float32([0.1, 0.5]), [0.1, 0.5]),
        (pd.cut([5, 15], [0, 10, 20]), pd.cut([5, 15], [0.0, 10.0, 20.0])),
        ([False, True], ["False", "True"]),
    ],
)
def test_a_category_is_matched_after_a_change_of_type(one, other):
    for first, second in [(one, other), (other, one)]:
        schema, matrix = learn(pd.DataFrame({"x": first}), categorical_features="all")
        assert_array_equal(schema.encode(pd.DataFrame({"x": second})), matrix)


@pytest.mark.parametrize(
    "values",
    [pd.period_range("2020-01", periods=2, freq="M"), pd.cut([5, 15], [0, 10, 20]), pd.interval_range(0, 2)],
)
def test_the_types_of_pandas_keep_their_meaning_in_arrow(values):
    frame = pd.DataFrame({"x": values})
    arrow = pytest.importorskip("pyarrow").Table.from_pandas(frame)
    for first, second in [(frame, arrow), (arrow, frame)]:
        schema, matrix = learn_schema(read_table(first), None, None, 255, ordered_features="from_dtype")
        assert_array_equal(schema.encode(second), matrix)


def test_an_unnamed_index_is_no_feature_in_arrow():
    frame = pd.DataFrame({"x": [1.0, 2.0], "y": [0, 1]}, index=[[7, 3], ["a", "b"]])
    arrow, model = pytest.importorskip("pyarrow").Table.from_pandas(frame), DecisionTreeClassifier()
    assert model.fit(arrow.drop_columns("y"), frame["y"]).feature_names_in_.tolist() == ["x"]
    assert model.fit_batches(lambda: [arrow, frame], "y").feature_names_in_.tolist() == ["x"]


def test_only_a_wholly_unseen_column_draws_a_warning():
    schema, _ = learn(pd.DataFrame({"t": ["a", "b"], "n": [0.5, 1]}), categorical_features="all")
    later = pd.DataFrame({"t": pd.Categorical(["A", None], ["A", "a"]), "n": [0.50000001, 1]})
    with pytest.warns(UserWarning, match="No value in column 't'.*such as 'a'") as caught:
        assert_array_equal(schema.encode(later), [[-1, -1], [NAN, 1]])
    assert len(caught) == 1


def test_dates_beyond_the_range_of_nanoseconds():
    far = objects(datetime.date(9999, 12, 31), pd.Timestamp("1970-01-02").as_unit("ns"))
    assert_array_equal(one_column(far)[1], [253_402_214_400e6, 86_400e6])


@pytest.mark.parametrize(
    "values", [pd.date_range("2020-01-01", periods=9, tz="Asia/Tokyo"), pd.to_timedelta(range(9), unit="h")]
)
def test_times_in_a_categorical_are_the_times_that_training_had(values):
    X = pd.DataFrame({"when": pd.Series(values).mask(np.arange(9) == 2)})
    model = jaxtree.DecisionTreeRegressor().fit(X, np.arange(9.0))
    assert model.predict(X.astype("category")).tolist() == model.predict(X).tolist()
