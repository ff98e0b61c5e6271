"""Quantile regression forests."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import jaxtree
from jaxtree import ExtraTreesRegressor, RandomForestRegressor
from jaxtree._tree import model_file
from tests.helpers.mixed_table import mixed_frame

X, _, VALUES = mixed_frame()
NEW, FRACTIONS = mixed_frame(260)[0].tail(30), [0, 0.053, 0.517, 0.949, 1]


def by_definition(forest, y, weights):
    """Meinshausen's weights, from the fraction of each row that reaches each leaf."""
    total = 0
    for tree in forest:
        is_leaf = tree._trees[0].is_leaf
        train, new = (
            predictor.visits(rows)[:, is_leaf].toarray() for predictor, rows in map(tree._prepare, (X, NEW))
        )
        total += new @ (train * weights[:, None] / (weights @ train)).T
    order = np.flatnonzero(weights)[np.argsort(y[weights > 0])]
    cumulative = total[:, order].cumsum(axis=1) / len(forest)
    return np.transpose(
        [y[order][((cumulative >= q - 1e-9) & (cumulative > 0)).argmax(axis=1)] for q in FRACTIONS]
    )


@pytest.mark.parametrize(
    ("forest", "weights"),
    [
        (RandomForestRegressor(), np.ones(len(X))),
        (RandomForestRegressor(missing="fractional", max_depth=5), np.arange(len(X)) % 4),
        (ExtraTreesRegressor(min_samples_leaf=5), np.arange(len(X)) % 3 + 0.5),
    ],
)
def test_quantiles_follow_the_definition(forest, weights):
    y = np.asarray(VALUES).round(1)
    forest.set_params(n_estimators=4, quantiles=True, random_state=0).fit(X, y, weights)
    assert_array_equal(forest.predict_quantiles(NEW, FRACTIONS), by_definition(forest, y, weights))


def test_a_category_without_a_branch_gets_the_targets_of_its_node():
    forest = RandomForestRegressor(1, bootstrap=False, quantiles=True, categorical_split="multiway")
    forest.fit([["a"], ["a"], ["a"], ["b"]], [1, 2, 3, 9])
    assert forest.predict_quantiles([["b"], ["new"]], [0.25, 0.75, 0.8]).tolist() == [[9, 9, 9], [1, 3, 9]]


def test_intervals_cover_new_rows_and_follow_the_noise():
    random = np.random.default_rng(0)
    x = random.random((4_000, 1))
    y = 5 * x[:, 0] + x[:, 0] * random.normal(size=4_000)
    forest = RandomForestRegressor(10, min_samples_leaf=40, quantiles=True, random_state=0)
    low, high = forest.fit(x[:2_000], y[:2_000]).predict_quantiles(x[2_000:], [0.05, 0.95]).T
    assert 0.87 < np.mean((low <= y[2_000:]) & (y[2_000:] <= high)) < 0.93
    assert np.corrcoef(high - low, x[2_000:, 0])[0, 1] > 0.9


def test_each_output_has_its_own_quantiles():
    forest = RandomForestRegressor(3, quantiles=True, random_state=0).fit(X, np.c_[VALUES, -VALUES])
    found = forest.predict_quantiles(NEW, [0.123, 0.877])
    assert_array_equal(found[:, 0], -found[:, 1, ::-1])
    assert_array_equal(forest.predict_quantiles(NEW, 0.123), found[:, :, 0])


def test_the_targets_last_as_long_as_their_trees(tmp_path):
    forest = RandomForestRegressor(4, quantiles=True, random_state=0).fit(X, VALUES)
    forest.save(tmp_path / "forest")
    half = clone(forest).set_params(n_estimators=2, warm_start=True).fit(X, VALUES)
    half.save(tmp_path / "half")
    for same in (
        jaxtree.load(tmp_path / "forest"),
        pickle.loads(pickle.dumps(forest)),
        forest.prune(shrinkage=3),
        jaxtree.load(tmp_path / "half").set_params(n_estimators=4).fit(X, VALUES),
        clone(forest).fit_batches(lambda: [X.assign(y=VALUES)], "y"),
    ):
        assert_array_equal(same.predict_quantiles(NEW), forest.predict_quantiles(NEW))
    del forest.estimators_[2:]
    assert_array_equal(forest.predict_quantiles(NEW), half.predict_quantiles(NEW))
    half.set_params(n_estimators=4).fit(X, VALUES - 1_000)
    assert_array_equal(half.predict_quantiles(NEW, 1), forest.predict_quantiles(NEW, 1))
    assert (half.predict_quantiles(NEW, 0.5) < -900).all()

    forest[0].save(tmp_path / "tree")
    half.set_params(n_estimators=5, quantiles=False).fit(X, VALUES).save(tmp_path / "half")
    assert not any(
        "target_value" in model_file.read_container(tmp_path / name)[1] for name in ("tree", "half")
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [("target_index", 10**6), ("target_weight", 2), ("n_targets", 1), ("target_value", np.nan)],
)
def test_damaged_targets_are_refused(name, value, tmp_path):
    RandomForestRegressor(1, max_depth=1, quantiles=True).fit(X, VALUES).save(path := tmp_path / "forest")
    header, arrays = model_file.read_container(path)
    arrays[name] = arrays[name].copy()
    arrays[name][0] = value
    model_file.write_container(path, header, arrays)
    with pytest.raises(ValueError, match="damaged model file: its leaves' targets are invalid"):
        jaxtree.load(path)


def test_refusals():
    forest = RandomForestRegressor(1, max_depth=1).fit(X, VALUES)
    with pytest.raises(ValueError, match="Fit it with quantiles=True"):
        forest.predict_quantiles(X)
    forest.set_params(quantiles=True).fit(X, VALUES)
    for wrong in ([5, 95], [], [np.nan], "median", [[0.5]], True):
        with pytest.raises(ValueError, match="quantiles must be one or more numbers from 0 to 1"):
            forest.predict_quantiles(X, wrong)
