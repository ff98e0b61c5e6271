"""The estimators among scikit-learn's own tools."""

import copy
import inspect
import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxtree
from jaxtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    ID3Classifier,
    J48Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.helpers.mixed_table import mixed_frame

TREES = [DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, C45Classifier, J48Classifier]
FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
# scikit-learn excuses its own forests from these.
BOOTSTRAP_CHECKS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a bootstrap draws rows, not units of weight"
    for kind in ("dense", "sparse")
}


def diagonal(n_rows=300, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 4))
    return X, (X[:, 0] + X[:, 1] > 0).astype(int)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", TREES + FORESTS)
def test_check_estimator(kind):
    model, excused = (kind(n_estimators=5), BOOTSTRAP_CHECKS) if kind in FORESTS else (kind(), None)
    results = check_estimator(model.set_params(backend="numpy"), expected_failed_checks=excused, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("kind", TREES + FORESTS)
def test_parameters_are_keyword_only_and_documented(kind):
    for name, parameter in inspect.signature(kind).parameters.items():
        assert (parameter.kind is parameter.KEYWORD_ONLY) == (name != "n_estimators")
        assert f"\n{name} : " in inspect.getdoc(kind)


def test_in_a_pipeline_with_text_and_dates():
    X, y, _ = mixed_frame()
    scale = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    pipeline = make_pipeline(scale.set_output(transform="pandas"), DecisionTreeClassifier(max_depth=3))
    alone = DecisionTreeClassifier(max_depth=3).fit(X, y)
    assert_allclose(pipeline.fit(X, y).predict_proba(X), alone.predict_proba(X))


def test_grid_search_in_two_processes():
    X, y = diagonal()
    search = GridSearchCV(
        DecisionTreeClassifier(), {"max_depth": [1, 5]}, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(X, y).best_params_ == {"max_depth": 5}
    assert search.score(*diagonal(seed=1)) > 0.85


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier, C45Classifier])
def test_boosting_improves_on_a_stump(kind):
    X, y = diagonal()
    boosted = AdaBoostClassifier(kind(max_depth=1), n_estimators=20, random_state=0).fit(X, y)
    assert boosted.score(X, y) > kind(max_depth=1).fit(X, y).score(X, y) + 0.1
    assert boosted.feature_importances_[:2].sum() > 0.9


def test_permutation_importance_on_a_frame():
    X, y, _ = mixed_frame()
    model = DecisionTreeClassifier(max_depth=2).fit(X, y)
    falls = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert falls[model.feature_importances_.argmax()] > 0.05
    assert not falls[model.feature_importances_ == 0].any()


def test_metadata_is_routed_to_fit():
    (X, y), (X_val, y_val) = diagonal(), diagonal(100, seed=1)
    weights = np.random.default_rng(0).random(len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            DecisionTreeClassifier()
            .set_fit_request(sample_weight=True)
            .set_score_request(sample_weight=False)
        )
        folds = cross_validate(
            model, X, y, cv=KFold(2), params={"sample_weight": weights}, return_estimator=True
        )
        assert folds["estimator"][0].tree_.root.weight == pytest.approx(weights[150:].sum())

        model = DecisionTreeClassifier(pruning="reduced_error").set_fit_request(X_val=True, y_val=True)
        routed = make_pipeline(model).fit(X, y, X_val=X_val, y_val=y_val)[-1]
    direct = DecisionTreeClassifier(pruning="reduced_error").fit(X, y, X_val=X_val, y_val=y_val)
    assert_array_equal(routed.tree_.threshold, direct.tree_.threshold)


def test_clone_keeps_a_device_and_pickle_leaves_it_out():
    X, y = diagonal()
    device = jax.devices()[0]
    model = DecisionTreeClassifier(device=device, max_depth=2).fit(X, y)
    assert clone(model).device is device and clone(make_pipeline(model))[-1].device is device
    assert not hasattr(clone(model), "tree_") and clone(model).max_depth == 2
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.device is None and model.device is device
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(max_depth=2), RandomForestClassifier(n_estimators=2, max_depth=2)]
)
def test_a_pickle_holds_no_device_array_and_no_training_data(model):
    X, y = diagonal(5_000)
    model = clone(model).fit(X, y)
    predicted = model.predict_proba(X)
    data = pickle.dumps(model)
    assert len(data) < len(y) and b"jax._src" not in data and b"jaxlib" not in data
    assert_array_equal(pickle.loads(data).predict_proba(X), predicted)
    assert_array_equal(copy.deepcopy(model).predict_proba(X), predicted)


def test_importing_starts_no_back_end_and_changes_no_setting():
    script = """
import sys
import jaxtree
assert "jax" not in sys.modules and "sklearn" not in sys.modules
import jax
from jax._src import xla_bridge
before = dict(jax.config.values)
for name in jaxtree.__all__:
    getattr(jaxtree, name)
assert not xla_bridge.backends_are_initialized()
assert dict(jax.config.values) == before
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""


def test_a_subclass_with_fewer_parameters(tmp_path):
    class Stump(DecisionTreeClassifier):
        def __init__(self):
            super().__init__(max_depth=1)

    stump = clone(Stump()).fit(*diagonal())
    stump.save(tmp_path / "stump")
    assert stump.get_depth() == jaxtree.load(tmp_path / "stump").max_depth == 1


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(jaxtree, "GradientBoostingClassifier")
    assert "DecisionTreeClassifier" in dir(jaxtree)
