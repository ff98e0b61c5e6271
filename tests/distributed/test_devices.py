"""A list of devices in one process: four virtual CPUs."""

import jax
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_regressor

import jaxtree
from jaxtree._distributed import collectives
from jaxtree._grow import GrowthParams
from jaxtree._grow.backends import open_backend, sharded
from jaxtree._grow.backends.loops import backend as loops
from jaxtree._grow.state import Samples
from jaxtree._predict.compiled import Link
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import traversal
from tests.helpers.device_tables import passes_on_numpy, shop_table
from tests.helpers.tables import assert_identical, binned, grown, noisy_table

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
def devices(monkeypatch):
    monkeypatch.setattr(loops, "LoopsBackend", passes_on_numpy)
    return jax.devices("cpu")


def fit_both_ways(estimator, devices, weights=WEIGHTS, **settings):
    y = VALUES if is_regressor(estimator) else LABELS
    alone, shared = (
        clone(estimator).set_params(**place, **settings).fit(X, y, weights)
        for place in ({"backend": "numpy"}, {"device": devices})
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


def test_fractional_samples_past_the_budget_draw_the_same_branches(devices, monkeypatch):
    monkeypatch.setattr(traversal, "MIN_BUDGET", 0)
    monkeypatch.setattr(traversal, "PER_ROW", 1)
    with pytest.warns(UserWarning, match="more fractional samples"):
        fit_both_ways(ESTIMATORS[0], devices)


def test_devices_whose_rows_all_weigh_nothing(devices):
    fit_both_ways(ESTIMATORS[0], devices, np.where(np.arange(len(X)) < len(X) // 2, 0, WEIGHTS))


def test_arrays_on_two_devices():
    """Fractional samples and categories, with one device that has nothing in most nodes."""
    weights = np.where(np.arange(len(X)) < 280, 0, WEIGHTS)
    model = jaxtree.DecisionTreeRegressor(max_depth=5)
    shared = clone(model).set_params(device=jax.devices("cpu")[:2], backend="arrays").fit(X, VALUES, weights)
    assert_identical(*shared._trees, *model.set_params(backend="numpy").fit(X, VALUES, weights)._trees)


def test_more_devices_than_rows(devices):
    model = jaxtree.DecisionTreeClassifier(device=devices).fit([[0.0], [1.0], [2.0]], [0, 1, 1])
    assert model._trees[0].threshold[0] == 0.5 and model.get_n_leaves() == 2


def test_large_nodes_are_summed_and_small_ones_handed_over_in_batches(monkeypatch):
    table, rules, summed, batches = noisy_table(70_000, 2, n_columns=4), GrowthParams(max_depth=9), [], []
    run, search = collectives.run, sharded._search

    def measured(open_one, runtime, searched, blocks, size, *rest, **named):
        batches.append(size.sum())
        return search(open_one, runtime, searched, blocks, size, *rest, **named)

    monkeypatch.setattr(collectives, "run", lambda *call: summed.append(call) or run(*call))
    monkeypatch.setattr(sharded, "_search", measured)
    monkeypatch.setattr(sharded, "_BATCH_BYTES", 2**17)
    with jax.transfer_guard("disallow"):
        tree = grown(table, rules, 255, "loops", device=jax.devices("cpu")[:2], n_jobs=2)
    assert_identical(tree, grown(table, rules, 255))
    assert summed and len(batches) > 2 * rules.max_depth
    assert 0 < max(batches) * 9 <= 2**17  # bytes: four codes, a class and an item's number


def test_each_device_holds_only_its_share_of_the_rows(devices):
    share, runtime = 2**14, Runtime.from_params(devices, backend="arrays")
    table = noisy_table(4 * share, 2, n_columns=4)
    whole, spread = binned(table, GrowthParams(), 255), binned(table, GrowthParams(), 255, runtime)
    entries = Samples(np.arange(4 * share, dtype=np.int32), table.targets, None, None)
    with runtime.scope():
        partition = open_backend(spread, runtime, 1, False).load(entries, np.array([4 * share]))
    for index, (device, shard, own) in enumerate(zip(devices, spread.shards, partition.shards, strict=True)):
        assert shard.words.devices() == own.samples.row.devices() == {device}
        assert own.size.tolist() == [share]
        np.testing.assert_array_equal(shard.words[:share], whole.words[index * share :][:share])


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
