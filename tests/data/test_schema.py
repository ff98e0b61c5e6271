"""A later table is encoded by the schema that training learned."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import jaxtree
from tests.helpers.columns import NAN, learn, one_column
from tests.helpers.mixed_table import mixed_frame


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
        (np.float32([1]), float(np.float32(0.1)), "0.1"),
        (np.float32([1]), float(np.float32(0.7)), "0.699999988079071"),  # 0.7 is above it
        (pd.to_datetime(["2024-01-01"]), 86_400e6, "1970-01-02"),
        (pd.to_datetime(["2024-01-01"]), 43_200e6, "1970-01-01 12:00:00"),
        (pd.to_datetime(["2024-01-01"]), np.inf, "inf"),
        (pd.to_timedelta(["1h"]), 5_400e6, "0 days 01:30:00"),
    ],
)
def test_threshold_labels(values, threshold, label):
    assert one_column(values)[0].threshold_label(threshold) == label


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


def test_only_a_wholly_unseen_column_draws_a_warning():
    schema, _ = learn(pd.DataFrame({"t": ["a", "b"], "n": [0.5, 1]}), categorical_features="all")
    later = pd.DataFrame({"t": pd.Categorical(["A", None], ["A", "a"]), "n": [0.50000001, 1]})
    with pytest.warns(UserWarning, match="No value in column 't'.*such as 'a'") as caught:
        assert_array_equal(schema.encode(later), [[-1, -1], [NAN, 1]])
    assert len(caught) == 1


@pytest.mark.parametrize(
    "values", [pd.date_range("2020-01-01", periods=9, tz="Asia/Tokyo"), pd.to_timedelta(range(9), unit="h")]
)
def test_times_in_a_categorical_are_the_times_that_training_had(values):
    X = pd.DataFrame({"when": pd.Series(values).mask(np.arange(9) == 2)})
    model = jaxtree.DecisionTreeRegressor().fit(X, np.arange(9.0))
    assert model.predict(X.astype("category")).tolist() == model.predict(X).tolist()
