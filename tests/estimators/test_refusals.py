"""Bad input gets an error that names the column or parameter, the cause and the fix."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from jaxtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    J48Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
    split_scores,
)
from jaxtree._estimators import fitting
from tests.helpers.mixed_table import mixed_frame

X = pd.DataFrame({"age": [1.0, 2, 3, 5], "town": ["a", "b", "a", "b"]})
Y = [0, 0, 1, 1]
DAY = datetime.datetime(2024, 1, 1)

BAD_DATA = [
    ({"sample_weight": [1, -1, 1, 1]}, "Negative values.*sample_weight, first at row 1.*0 or more"),
    ({"sample_weight": [1, 1, np.nan, 1]}, "sample_weight contains NaN, first at row 2.*Give"),
    ({"sample_weight": [1, None, 1, 1]}, "sample_weight contains NaN, first at row 1"),
    ({"sample_weight": [0, 0, 0, 0]}, "sample_weight is zero for every row.*positive weight"),
    ({"sample_weight": [1, np.inf, 1, 1]}, "sample_weight contains infinity.*Scale"),
    ({"sample_weight": [1e308] * 4}, "sample_weight.*sum is too large.*Scale"),
    ({"sample_weight": list("abcd")}, "sample_weight must hold numbers.*'a'.*Convert"),
    ({"sample_weight": [1, 1]}, "X has 4 rows and sample_weight has 2.*one value for each row"),
    ({"sample_weight": np.ones((4, 2))}, "sample_weight must be 1D"),
    ({"y": [0, np.nan, 1, 1]}, "y contains NaN.*1 of 4 rows, first at row 1. Drop"),
    ({"y": pd.Series([0, 1, pd.NA, 1], dtype="Int64")}, "y contains NaN.*row 2"),
    ({"y": [0, 1, 1, None]}, "y contains NaN.*row 3"),
    ({"y": [0, 1, 1, -np.inf]}, "y contains infinity, first at row 3. Drop"),
    ({"y": [0, 1, 1]}, "X has 4 rows and y has 3"),
    ({"y": np.zeros((4, 2, 1))}, r"y should be a 1d array.*\(4, 2, 1\).*one column"),
    ({"y": [1j, 0, 0, 1]}, "Complex data not supported: y|Unknown label type: y"),
    ({"y": None}, "the target y is None"),
    ({"X": X[:0], "y": []}, "X has no rows"),
    ({"X": X[[]]}, "X has no columns"),
    ({"X": [1, 2, 3, 4]}, r"its shape is \(4,\). Reshape your data"),
    ({"X": "table.csv"}, "X must be a table, but its type is str. Pass"),
    ({"X": [[1, 2], [1], [1, 2], [1, 2]]}, "rows of X differ in length. Fill"),
    ({"X": X[["age", "town", "age"]]}, "duplicate column names: 'age'.*Rename"),
    ({"X": X.assign(z=1j)}, "Complex data not supported: column 'z'.*real part"),
    ({"X": X.assign(z=["a", 1j, "b", 1])}, "Complex data not supported: column 'z'"),
    ({"X": sparse.csr_array(np.full((4, 1), 1j))}, "Complex data not supported: X"),
    ({"X": [[10**400], [1], [2], [3]]}, "column 0 of X has a number too large.*Rescale"),
    (
        {"X": X.assign(t=[DAY, DAY, DAY, DAY.replace(tzinfo=datetime.UTC)])},
        "'t'.*with and without a time zone",
    ),
]


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier])
@pytest.mark.parametrize(("change", "message"), BAD_DATA)
def test_bad_data(kind, change, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(**{"X": X, "y": Y} | change)


def test_bad_tables_of_other_libraries():
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    with pytest.raises(ValueError, match="duplicate column names: 'a'"):
        DecisionTreeClassifier().fit(pa.table([Y, Y], names=["a", "a"]), Y)
    with pytest.raises(ValueError, match=r"lazy table.*Collect"):
        DecisionTreeClassifier().fit(pl.LazyFrame({"a": Y}), Y)
    with pytest.raises(ValueError, match="Reshape your data"):
        DecisionTreeClassifier().fit(pl.Series(Y), Y)
    with pytest.raises(ValueError, match="y contains NaN"):
        DecisionTreeClassifier().fit(X, pa.array([0.0, 1.0, float("nan"), 1.0]))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (DecisionTreeClassifier(), [0, 1, 2.5, 1], "continuous. y holds 2.5.*Use a regressor"),
        (DecisionTreeClassifier(), ["a", 1, "a", 1], r"Unknown label type.*astype\(str\)"),
        (DecisionTreeClassifier(), ["a", None, "a", "b"], "y contains NaN"),
        (DecisionTreeRegressor(), ["a", "b", "a", "b"], "y must hold numbers.*'a'.*use a classifier"),
        (DecisionTreeRegressor(), [DAY] * 4, "y must hold numbers, but it holds dates"),
        (DecisionTreeClassifier(class_weight={"1": 2}), Y, "class_weight names '1', which is not a class"),
        (DecisionTreeClassifier(class_weight={0: 0, 1: 0}), Y, "class_weight.*zero for every row"),
    ],
)
def test_a_target_that_does_not_suit_the_estimator(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_too_many_classes_are_refused_before_the_table_is_read():
    unreadable = np.full((5_000, 1), 1j)
    with pytest.raises(ValueError, match=r"5,000 classes, and the limit is 4,096.*use a regressor"):
        DecisionTreeClassifier().fit(unreadable, np.arange(5_000))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (DecisionTreeClassifier, "criterion", "squared_error"),
        (DecisionTreeRegressor, "criterion", "gini"),
        (DecisionTreeClassifier, "categorical_split", "binary"),
        (DecisionTreeClassifier, "max_depth", 0),
        (DecisionTreeClassifier, "max_depth", 2.0),
        (DecisionTreeClassifier, "max_depth", True),
        (DecisionTreeClassifier, "min_samples_split", 1),
        (DecisionTreeClassifier, "min_samples_leaf", 1.0),
        (DecisionTreeClassifier, "min_weight_fraction_leaf", 0.6),
        (DecisionTreeClassifier, "min_impurity_decrease", np.nan),
        (DecisionTreeClassifier, "max_leaf_nodes", 1),
        (DecisionTreeClassifier, "max_features", "auto"),
        (DecisionTreeClassifier, "class_weight", "balanced_subsample"),
        (DecisionTreeClassifier, "class_weight", {0: -1}),
        (DecisionTreeClassifier, "categorical_features", "town"),
        (DecisionTreeClassifier, "max_bins", 1),
        (DecisionTreeClassifier, "max_bins", 10**12),
        (DecisionTreeClassifier, "max_categories", 65_536),
        (DecisionTreeClassifier, "missing", None),
        (DecisionTreeClassifier, "reuse_features", "no"),
        (DecisionTreeClassifier, "random_state", -1),
        (DecisionTreeClassifier, "n_jobs", 0),
        (ID3Classifier, "epsilon", -1),
        (J48Classifier, "min_objects", 0),
        (J48Classifier, "pruning", "reduced_error"),
        (RandomForestClassifier, "n_estimators", 0),
        (RandomForestRegressor, "max_samples", 1.5),
        (RandomForestRegressor, "ccp_alpha", -1),
    ],
)
def test_bad_parameters(kind, name, value):
    with pytest.raises(
        ValueError, match=f"The '{name}' parameter of {kind.__name__} must be .* Got .* instead"
    ):
        kind(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bootstrap": False, "oob_score": True}, "oob_score needs bootstrap=True"),
        ({"bootstrap": False, "max_samples": 2}, "max_samples needs bootstrap=True"),
        ({"max_samples": 5}, "max_samples=5 is more than the 4 rows"),
        ({"device": "tpu9"}, "device must be"),
    ],
)
def test_parameters_that_do_not_go_together(parameters, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(**parameters).fit(X, Y)


@pytest.mark.parametrize(
    ("table", "chosen", "message"),
    [
        (X, ["agee"], "names 'agee', which is not a column of X. The nearest name is 'age'"),
        (X, [2], "holds 2.*indices from 0 to 1"),
        (X, [True], "mask of length 1, but X has 2 columns"),
        (X.to_numpy(), ["age"], "X has no column names"),
        (sparse.eye_array(4), [0], "cannot be used with sparse X"),
    ],
)
def test_bad_categorical_features(table, chosen, message):
    with pytest.raises(ValueError, match=f"categorical_features.*{message}"):
        DecisionTreeClassifier(categorical_features=chosen).fit(table, Y)
    with pytest.raises(ValueError, match=f"categorical_features.*{message}"):
        split_scores(table, Y, categorical_features=chosen)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.rename(columns={"size": "Size"}), "X lacks 'size'. The nearest name is 'Size'"),
        (lambda t: t.to_numpy()[:, :3], "X has 3 features, but DecisionTreeClassifier is expecting 7"),
        (lambda t: t.assign(size="big"), "held numbers, but column 'size' of X holds.*'big'.*to_numeric"),
        (lambda t: t.assign(size=t["day"]), "held numbers, but column 'size' of X holds dates"),
        (lambda t: t.assign(day="2024-01-01"), "held dates, but column 'day'.*to_datetime"),
        (lambda t: t.assign(wait=3), "held durations, but column 'wait' of X holds numbers"),
        (lambda t: t.assign(day=t["moment"]), r"column 'day'.*no time zone.*tz_localize\(None\)"),
        (lambda t: t[:0], "X has no rows"),
        (lambda t: sparse.eye_array(7), "X is sparse, but the model has columns of categories"),
    ],
)
def test_bad_tables_at_predict_time(change, message):
    frame, y, _ = mixed_frame()
    model = DecisionTreeClassifier(max_depth=1).fit(frame, y)
    with pytest.raises(ValueError, match=message):
        model.predict(change(frame))


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        ({"X_val": X}, "needs both X_val and y_val, but y_val is None"),
        ({"sample_weight_val": Y}, "but X_val is None"),
        ({"X_val": X[:0], "y_val": []}, "X_val has no rows"),
        ({"X_val": X[["age"]], "y_val": Y}, "X_val lacks 'town'"),
        ({"X_val": X, "y_val": Y[:2]}, "X_val has 4 rows and y_val has 2"),
        ({"X_val": X, "y_val": list("0011")}, "y_val has none of the classes seen in training"),
        ({"X_val": X, "y_val": Y, "sample_weight_val": [0] * 4}, "sample_weight_val is zero"),
    ],
)
def test_bad_validation_data(validation, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(pruning="reduced_error").fit(X, Y, **validation)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(n_estimators=2)])
def test_a_failed_fit_leaves_the_earlier_model_whole(model, monkeypatch):
    frame, y, _ = mixed_frame()
    predicted = model.fit(frame, y).predict_proba(frame)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="Complex"):
        model.fit(X.assign(z=1j), Y)

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "grow", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert pickle.dumps(model) == before
    assert_array_equal(model.predict_proba(frame), predicted)


def test_methods_before_fit(tmp_path):
    model = DecisionTreeClassifier()
    for call in (model.get_depth, model.get_n_leaves, model.to_jax, model.prune, lambda: model.apply(X)):
        with pytest.raises(NotFittedError):
            call()
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir()) and not hasattr(model, "feature_importances_")
