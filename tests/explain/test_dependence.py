"""Partial dependence, against predicting with a column replaced."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.inspection
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, partial_dependence
from tests.helpers.mixed_table import mixed_frame

X, LABELS, VALUES = mixed_frame()
NUMBERS = X[["size", "count"]].fillna(0).to_numpy(float)


@pytest.fixture(scope="module")
def forest():
    return jaxtree.ExtraTreesClassifier(3, max_depth=6, random_state=0).fit(X, LABELS)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", X.columns)
def test_it_is_the_mean_prediction_with_the_column_replaced(forest, name):
    weights, before = np.arange(len(X)) % 3, X.copy()
    found = partial_dependence(forest, X, name, grid_resolution=4, sample_weight=weights)
    assert found.columns.tolist() == ["no", "yes"] and found.index.name == name
    assert 2 <= found.index.notna().sum() <= 4 and found.index.hasnans == X[name].hasnans
    assert found.index.dropna().is_monotonic_increasing
    for value, means in found.iterrows():
        assert_allclose(means, np.average(forest.predict_proba(X.assign(**{name: value})), 0, weights))
    pd.testing.assert_frame_equal(X, before)
    for same in (pl.from_pandas(X), X.assign(other=1).iloc[:, ::-1]):
        assert_allclose(
            partial_dependence(forest, same, name, grid_resolution=4, sample_weight=weights), found
        )

    ax = jaxtree.plot_partial_dependence(
        forest, X, name, Figure().subplots(), grid_resolution=4, sample_weight=weights
    )
    ax.figure.draw_without_rendering()
    is_category = name in ("colour", "sold")
    drawn = (
        ax.lines[0].get_xdata()
        if is_category
        else [*ax.lines[0].get_ydata(), *(line.get_ydata()[0] for line in ax.lines[1:])]
    )
    assert_allclose(drawn, found["yes"])
    assert "mean probability of yes" in (ax.get_xlabel(), ax.get_ylabel())


def test_numbers_agree_with_scikit_learn_in_any_container():
    model = DecisionTreeRegressor(max_depth=4).fit(NUMBERS, VALUES)
    theirs = sklearn.inspection.partial_dependence(model, NUMBERS, [0], grid_resolution=5, method="brute")
    scaled = make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=4)).fit(NUMBERS, VALUES)
    grid = theirs["grid_values"][0]
    for rows in (NUMBERS, sparse.csr_array(NUMBERS), NUMBERS.tolist()):
        assert_allclose(partial_dependence(model, rows, 0, values=grid)["prediction"], theirs["average"][0])
    theirs = sklearn.inspection.partial_dependence(scaled, NUMBERS, [0], grid_resolution=5, method="brute")
    assert_allclose(partial_dependence(scaled, NUMBERS, 0, values=grid)["prediction"], theirs["average"][0])


def test_given_values_and_a_target_class(forest):
    found = partial_dependence(forest, X, "moment", values=["2023-11-01", None], target_class="no")
    moment = pd.Timestamp("2023-11-01", tz=X["moment"].dt.tz)
    expected = [forest.predict_proba(X.assign(moment=value))[:, 0].mean() for value in (moment, None)]
    assert found.columns.tolist() == ["no"] and found.index[0] == moment
    assert_allclose(found["no"], expected)


def test_categories_keep_their_order_and_a_saved_model_gives_the_same(tmp_path):
    sizes = pd.Categorical(["S", "M", "L"] * 4, ["S", "M", "L"], ordered=True)
    table = pd.DataFrame({"size": sizes, "town": ["$a$", "b"] * 6})
    model = DecisionTreeRegressor().fit(table, pd.DataFrame({"cost": sizes.codes, "twice": 2 * sizes.codes}))
    found = partial_dependence(model, table, "size")
    assert found.index.tolist() == ["S", "M", "L"]
    assert found.to_dict("list") == {"cost": [0, 1, 2], "twice": [0, 2, 4]}
    model.save(tmp_path / "model")
    for name in table:
        pd.testing.assert_frame_equal(
            *(partial_dependence(m, table, name) for m in (model, jaxtree.load(tmp_path / "model")))
        )


@pytest.mark.parametrize(
    ("feature", "options", "message"),
    [
        ("colur", {}, "feature names 'colur'.*nearest name is 'colour'"),
        ("other", {}, "column 'other' of X, which the model was not fitted on"),
        (["size", "count"], {}, "not a column of X"),
        ("size", {"values": ["big"]}, "column 'size' of values holds"),
        ("size", {"values": 3}, "list of values to try for column 'size'"),
        ("day", {"values": ["soon"]}, "same kind as column 'day'"),
        ("day", {"values": [2024]}, "column 'day' of values holds"),
        ("size", {"grid_resolution": 0}, "grid_resolution must be"),
        ("size", {"target_class": "maybe"}, "target_class is 'maybe'"),
    ],
)
def test_bad_arguments_are_named(feature, options, message):
    model = DecisionTreeClassifier(max_depth=1).fit(X, LABELS)
    with pytest.raises(ValueError, match=message):
        partial_dependence(model, X.assign(other=1), feature, **options)
