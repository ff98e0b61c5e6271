"""A column's values are read as numbers, dates, durations or categories."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jaxtree._data.summary import learn_schema
from jaxtree._data.table import read_table
from tests.helpers.columns import NAN, learn, objects, one_column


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


def test_dates_beyond_the_range_of_nanoseconds():
    far = objects(datetime.date(9999, 12, 31), pd.Timestamp("1970-01-02").as_unit("ns"))
    assert_array_equal(one_column(far)[1], [253_402_214_400e6, 86_400e6])
