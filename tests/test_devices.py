"""A list of devices in one process: four virtual CPUs."""

from contextlib import nullcontext

import jax
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_regressor

import jaxtree
from jaxtree import _collectives
from jaxtree._binning import bin_table
from jaxtree._grow import Rules, Sample, handover, route
from jaxtree._grow.driver import Growth
from jaxtree._predict.chunks import Link
from jaxtree._runtime import Runtime
from tests.device_tables import shop_table
from tests.tables import assert_identical, grown, noisy_table

X, LABELS, VALUES, WEIGHTS = shop_table()
ESTIMATORS = [
    jaxtree.DecisionTreeClassifier(),
    jaxtree.DecisionTreeRegressor(),
    jaxtree.ID3Classifier(),
    jaxtree.C45Classifier(),
    jaxtree.J48Classifier(),
    jaxtree.RandomForestClassifier(n_estimators=3, oob_score=True, random_state=0),
    jaxtree.RandomForestRegressor(n_estimators=3, random_state=0),
]


@pytest.fixture
def devices():
    return jax.devices("cpu")


def fit_both_ways(estimator, devices, n_rows=None, **settings):
    y = VALUES if is_regressor(estimator) else LABELS
    alone, shared = (
        clone(estimator).set_params(device=device, **settings).fit(X[:n_rows], y[:n_rows], WEIGHTS[:n_rows])
        for device in (devices[0], devices)
    )
    for tree, expected in zip(shared._trees, alone._trees, strict=True):
        assert_identical(tree, expected)
    np.testing.assert_array_equal(shared.predict(X), alone.predict(X))
    return shared


@pytest.mark.filterwarnings("ignore:.*out-of-bag")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_four_devices_grow_the_tree_of_one(estimator, devices):
    assert len(devices) == 4
    for max_depth in (10, None):
        assert fit_both_ways(estimator, devices, max_depth=max_depth)._trees[0].n_leaves > 10


@pytest.mark.parametrize(
    "settings",
    [
        {"pruning": "pre", "pruning_loss": "brier"},
        {"pruning": "reduced_error"},
        {"max_leaf_nodes": 20, "min_samples_leaf": 3, "min_weight_fraction_leaf": 0.01},
    ],
    ids=str,
)
def test_limits_and_pruning_act_as_on_one_device(settings, devices):
    assert fit_both_ways(ESTIMATORS[0], devices, random_state=0, **settings).get_n_leaves() > 2


def test_fragments_past_the_budget_draw_the_same_branches(devices, monkeypatch):
    monkeypatch.setattr(route, "LEAST_BUDGET", 0)
    monkeypatch.setattr(route, "BUDGET_PER_ROW", 1)
    with pytest.warns(UserWarning, match="more fragments"):
        fit_both_ways(ESTIMATORS[0], devices)


def test_devices_whose_rows_all_weigh_nothing(devices):
    weights = np.where(np.arange(len(X)) < len(X) // 2, 0, WEIGHTS)
    alone, shared = (clone(ESTIMATORS[0]).set_params(device=own) for own in (devices[0], devices))
    assert_identical(shared.fit(X, LABELS, weights).tree_, alone.fit(X, LABELS, weights).tree_)


def test_more_devices_than_rows(devices):
    model = jaxtree.DecisionTreeClassifier(device=devices).fit([[0.0], [1.0], [2.0]], [0, 1, 1])
    assert model.tree_.root.threshold == 0.5 and model.get_n_leaves() == 2


@pytest.mark.parametrize("is_gpu", [False, True])
def test_large_nodes_are_summed_and_small_ones_handed_over_in_batches(is_gpu, devices, monkeypatch, as_gpu):
    table, rules, summed, batches = noisy_table(70_000, 2, n_columns=4), Rules(max_depth=12), [], []
    expected, run, move = grown(table, rules, 255, Runtime.of("cpu")), _collectives.run, handover._move
    monkeypatch.setattr(_collectives, "run", lambda *call: summed.append(call) or run(*call))
    monkeypatch.setattr(handover, "_move", lambda *call: batches.append(move(*call)) or batches[-1])
    monkeypatch.setattr(handover, "_BATCH_BYTES", 2**17)
    if is_gpu:
        as_gpu()
    with jax.transfer_guard("disallow") if is_gpu else nullcontext():
        assert_identical(grown(table, rules, 255, Runtime.of(devices[:2], n_jobs=2)), expected)
    assert summed and len(batches) > rules.max_depth
    assert 0 < max(owned.groups.size.sum() for batch in batches for owned in batch) * 9 <= 2**17


def test_each_device_holds_only_its_share_of_the_rows(devices):
    share, runtime = 2**14, Runtime.of(devices, backend="arrays")
    table = noisy_table(4 * share, 2, n_columns=4)
    whole, spread = (
        bin_table(table.matrix, table.n_categories, np.ones(4, bool), None, 255, own)
        for own in (Runtime.of(devices[0]), runtime)
    )
    with runtime.scope():
        groups = Growth(spread, table.targets, 2, Rules(), [Sample()], runtime).level.groups
    for index, (device, shard) in enumerate(zip(devices, groups.shards, strict=True)):
        assert shard.words.devices() == {device} and shard.size.tolist() == [share]
        np.testing.assert_array_equal(shard.words, np.asarray(whole.words)[index * share :][:share])


def test_prediction_deals_rows_to_every_device(devices, monkeypatch):
    model, used, call = fit_both_ways(ESTIMATORS[0], devices), set(), Link.call
    monkeypatch.setattr(Link, "call", lambda link, *a, **k: used.add(link.device) or call(link, *a, **k))
    rows = np.arange(20_000) % len(X)
    predicted = model.predict_proba(X.iloc[rows])
    assert used == set(devices)
    np.testing.assert_array_equal(predicted, model.predict_proba(X)[rows])


def test_refusals(devices):
    for wrong, words in [([], "device must be"), (["cpu"], "device must be"), (devices[:1] * 2, "different")]:
        with pytest.raises(ValueError, match=words):
            jaxtree.DecisionTreeClassifier(device=wrong).fit(X, LABELS)
    with pytest.raises(ValueError, match="Sparse X cannot be fitted on a list of devices"):
        jaxtree.DecisionTreeClassifier(device=devices).fit(sparse.eye(4).tocsr(), [0, 1, 0, 1])
