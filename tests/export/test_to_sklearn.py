"""`to_sklearn`. Its use by shap is in explain/test_shap.py."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from sklearn.base import clone

import jaxtree
from tests.helpers.export_cases import sparse_fitted


def table(missing_rate=0.0):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(200, 3)).round(2), columns=["a", "b", "c"])
    X = X.assign(narrow=random.normal(size=200).astype(np.float32), whole=random.integers(0, 20, 200) + 2**23)
    value = (X["a"] * X["b"] + X["narrow"] + X["whole"] % 2).to_numpy()
    return X.mask(random.random(X.shape) < missing_rate), value


@pytest.mark.parametrize(
    ("model", "kind", "missing_rate", "n_outputs"),
    [
        (jaxtree.DecisionTreeClassifier(), "DecisionTreeClassifier", 0, 1),
        (jaxtree.DecisionTreeClassifier(max_depth=3, missing="learned"), "DecisionTreeClassifier", 0.1, 2),
        (jaxtree.DecisionTreeRegressor(missing="learned"), "DecisionTreeRegressor", 0.1, 2),
        (jaxtree.DecisionTreeRegressor(criterion="poisson", max_depth=4), "DecisionTreeRegressor", 0, 1),
        (jaxtree.J48Classifier(), "DecisionTreeClassifier", 0, 1),
        (jaxtree.ID3Classifier(), "DecisionTreeClassifier", 0, 1),
        (jaxtree.RandomForestClassifier(5, random_state=0), "RandomForestClassifier", 0.1, 1),
        (jaxtree.RandomForestClassifier(3, random_state=0), "RandomForestClassifier", 0.1, 2),
        (jaxtree.RandomForestRegressor(3, max_depth=5, random_state=0), "RandomForestRegressor", 0.1, 1),
        (jaxtree.ExtraTreesClassifier(3, random_state=0), "ExtraTreesClassifier", 0.1, 1),
    ],
)
@pytest.mark.filterwarnings("error")
def test_it_is_scikit_learns_own_and_gives_the_same_answers(model, kind, missing_rate, n_outputs):
    X, value = table(missing_rate)
    y = np.where(value > 1, "high", np.where(value > 0, "mid", "low")) if "Classifier" in kind else abs(value)
    model.fit(X, y if n_outputs == 1 else np.c_[y, y[::-1]])
    saved = pickle.dumps(model.to_sklearn())
    assert b"jaxtree" not in saved
    peer = pickle.loads(saved)
    assert type(peer).__name__ == kind
    if "Classifier" in kind:
        np.testing.assert_array_equal(peer.predict(X), model.predict(X))
        np.testing.assert_allclose(peer.predict_proba(X), model.predict_proba(X), rtol=0, atol=1e-14)
    else:
        np.testing.assert_allclose(peer.predict(X), model.predict(X), rtol=1e-14)
    np.testing.assert_array_equal(peer.apply(X), model.apply(X))
    np.testing.assert_allclose(peer.feature_importances_, model.feature_importances_, atol=1e-12)
    assert "|--- " in sklearn.tree.export_text(getattr(peer, "estimators_", [peer])[0])
    clone(peer).fit(X, y)


def test_a_sparse_table():
    model, X, _ = sparse_fitted()
    np.testing.assert_array_equal(model.to_sklearn().predict(X), model.predict(X))


@pytest.mark.parametrize(
    "model", [jaxtree.DecisionTreeRegressor(), jaxtree.RandomForestRegressor(2, missing="fractional")]
)
def test_a_sample_that_would_be_fractional_is_refused(model):
    peer = model.fit(*table()).to_sklearn()
    with pytest.raises(ValueError, match="NaN"):
        peer.predict(table(missing_rate=0.1)[0])


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (table()[0].assign(a="text"), {}, "column 'a' holds categories.*export_onnx"),
        (table()[0].assign(a=pd.Timestamp(0)), {}, "column 'a' holds dates"),
        (table(missing_rate=0.1)[0], {}, "missing='learned'"),
        (table()[0], {"cost_matrix": [[0, 1], [2, 0]]}, "cost_matrix"),
    ],
)
def test_what_scikit_learn_cannot_express_is_refused(X, options, message):
    with pytest.raises(ValueError, match=message):
        jaxtree.DecisionTreeClassifier(**options).fit(X, table()[1] > 0).to_sklearn()


def test_numbers_that_float32_merges_draw_a_warning():
    model = jaxtree.DecisionTreeClassifier().fit([[1_700_000_000], [1_700_000_001]], [0, 1])
    with pytest.warns(UserWarning, match="float32.*column 0"):
        model.to_sklearn()


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_split_finer_than_float32_draws_a_warning(noise):
    rng = np.random.default_rng(0)
    x = rng.random((2_000, 1))
    y = x[:, 0] + noise * rng.normal(size=len(x)) > 0.5
    with pytest.warns(UserWarning, match="merges neighbouring values in"):
        jaxtree.DecisionTreeClassifier().fit(59.9 + 1e-4 * x, y).to_sklearn()
    with warnings.catch_warnings(action="error"):
        jaxtree.DecisionTreeClassifier().fit(x.round(4), y).to_sklearn()
