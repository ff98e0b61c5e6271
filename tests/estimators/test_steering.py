"""Forced splits, allowed thresholds, and edits of a fitted tree."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, J48Classifier


def customers(n=1_500, seed=0):
    """Churn follows `fee` and `age`. The features that the tests force have nothing to do with it."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "contract": rng.choice(["monthly", "yearly", "biennial"], n),
            "tenure": rng.integers(0, 60, n).astype(float),
            "fee": rng.normal(60, 20, n).round(1),
            "age": rng.integers(18, 80, n).astype(float),
            "city": rng.choice(list("ABCDEF"), n),
            "size": pd.Categorical(rng.choice(list("SML"), n), list("SML"), ordered=True),
            "joined": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        }
    )
    risk = (X.fee - 60) / 15 + (X.age < 35) + rng.normal(size=n)
    for name in ("tenure", "fee", "city"):
        X[name] = X[name].mask(rng.random(n) < 0.1)
    return X, pd.Series(np.where(risk > 0.8, "bad", "good"), name="churn"), risk


X, Y, RISK = customers()
LATER, Y_LATER, RISK_LATER = customers(400, seed=1)
FORCED = ["contract", ("tenure", 12)]


def nodes_at(model, depth):
    level = [model.tree_.root]
    for _ in range(depth):
        level = [child for node in level for child in node.children]
    return level


def all_nodes(model):
    return [node for depth in range(model.get_depth() + 1) for node in nodes_at(model, depth)]


def splits(model):
    return [(node.feature, node.threshold, node.categories) for node in all_nodes(model)]


def reloaded(model, folder):
    model.save(folder / "model.jaxtree")
    return jaxtree.load(folder / "model.jaxtree")


def has_forced(model):
    return model.tree_.root.feature == "contract" and all(
        (node.feature, node.threshold) == ("tenure", 12) for node in nodes_at(model, 1)
    )


# forced_splits


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"max_leaf_nodes": 4},
        {"min_impurity_decrease": 0.5},
        {"ccp_alpha": 0.5},
        {"lookahead": 3},
        {"splitter": "random", "max_features": 1},
        {"missing": "learned", "max_bins": 4},
        *({"pruning": method} for method in ("pre", "reduced_error", "cost_complexity", "pessimistic")),
    ],
    ids=str,
)
def test_forced_splits_outlast_limits_and_pruning(parameters):
    noise = np.random.default_rng(0).permutation(Y)
    model = DecisionTreeClassifier(forced_splits=FORCED, max_depth=4, random_state=0, **parameters)
    assert has_forced(model.fit(X, noise))


def test_a_forced_feature_takes_its_best_threshold_and_the_rest_grows_as_usual():
    known = X.dropna()
    y = RISK[known.index]
    model = DecisionTreeRegressor(forced_splits=["tenure"], max_depth=3).fit(known, y)
    stump = DecisionTreeRegressor(max_depth=1).fit(known[["tenure"]], y)
    assert model.tree_.root.threshold == stump.tree_.root.threshold
    left = known[known.tenure <= model.tree_.root.threshold]
    assert_allclose(
        model.predict(left), DecisionTreeRegressor(max_depth=2).fit(left, y[left.index]).predict(left)
    )


@pytest.mark.parametrize(
    ("item", "goes_left"),
    [
        (("age", 40.25), X.age <= 40.25),
        (("contract", ["yearly", "biennial"]), X.contract != "monthly"),
        (("contract", "yearly"), X.contract == "yearly"),
        (("size", "M"), X["size"] <= "M"),
        (("size", ["S"]), X["size"] == "S"),
        (("joined", "2021-03-01"), X.joined <= "2021-03-01"),
        ((3, 40), X.age <= 40),
    ],
    ids=lambda value: str(value) if isinstance(value, tuple) else "",
)
def test_each_kind_of_forced_split_survives_saving(item, goes_left, tmp_path):
    model = DecisionTreeClassifier(forced_splits=[item], max_depth=1, max_bins=8).fit(X, Y)
    loaded = reloaded(model, tmp_path)
    for each in (model, loaded, loaded.prune(ccp_alpha=1), clone(loaded).fit(X, Y)):
        assert_array_equal(each.apply(X) == 1, goes_left)


def test_a_node_that_cannot_take_the_forced_split_takes_its_best_and_may_lose_it():
    model = DecisionTreeClassifier(forced_splits=[("age", 50), ("age", 30)], max_depth=2).fit(X, Y)
    young, old = nodes_at(model, 1)
    assert (young.feature, young.threshold, old.feature) == ("age", 30, "fee")
    assert [node.is_leaf for node in nodes_at(model.prune(ccp_alpha=1), 1)] == [False, True]


def test_forced_splits_are_the_same_compiled_and_in_batches():
    model = DecisionTreeClassifier(forced_splits=FORCED, max_depth=5)
    expected = splits(clone(model).set_params(backend="numpy").fit(X, Y))
    assert splits(clone(model).set_params(backend="loops").fit(X, Y)) == expected
    table = X.assign(churn=Y)
    assert splits(model.fit_batches(lambda: iter([table[:700], table[700:]]), "churn")) == expected


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"forced_splits": ["tenur"]}, "'tenur'.*nearest name is 'tenure'"),
        ({"forced_splits": "tenure"}, "'forced_splits'.*must be None or a list"),
        ({"forced_splits": [("tenure", "soon")]}, "'soon'.*'tenure'"),
        ({"forced_splits": [("tenure", np.nan)]}, "'tenure'.*finite"),
        ({"forced_splits": [("tenure", [1, 2])]}, "'tenure', which is numeric"),
        ({"forced_splits": [("joined", 2021)]}, "'joined'.*no unit"),
        ({"forced_splits": [("city", ["A", "Z"])]}, "'Z'.*not a category of column 'city'"),
        ({"forced_splits": [("size", ["M"])]}, "'size'.*ordered"),
        ({"forced_splits": FORCED, "max_depth": 1}, "2 levels, but max_depth=1"),
        ({"split_points": {"tenur": [1]}}, "split_points names 'tenur'"),
        ({"split_points": {"tenure": []}}, "0 thresholds for column 'tenure'"),
        ({"split_points": {"city": ["A"]}}, "'city', whose categories have no order"),
        ({"split_points": {"tenure": [6]}, "forced_splits": FORCED}, "'tenure' at 12, which split_points"),
    ],
)
def test_bad_steering_names_the_feature(parameters, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(**parameters).fit(X, Y)


# split_points


@pytest.mark.parametrize("max_bins", ["auto", 4])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(max_depth=6),
        jaxtree.RandomForestRegressor(3, max_depth=6, random_state=0),
        jaxtree.ExtraTreesRegressor(3, max_depth=6, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_only_the_split_points_are_thresholds(model, max_bins, tmp_path):
    points = {"fee": [-100, 40, 55.55, 200 / 3], "age": np.array([35]), "joined": ["2021-01-01"]}
    model = reloaded(clone(model).set_params(split_points=points, max_bins=max_bins).fit(X, RISK), tmp_path)
    used = {split[:2] for tree in getattr(model, "estimators_", [model]) for split in splits(tree)}
    assert {t for name, t in used if name == "fee"} - {np.inf} == {40, 55.55, 200 / 3}
    assert {t for name, t in used if name == "age"} == {35}
    assert {t for name, t in used if name == "joined"} <= {pd.Timestamp("2021-01-01")}


def test_split_points_give_the_tree_of_the_banded_feature():
    banded = X.assign(fee=np.digitize(X.fee, [50, 70], right=True) + X.fee * 0)
    model = DecisionTreeRegressor(split_points={"fee": [50, 70]}, max_depth=4).fit(X, RISK)
    assert_allclose(model.predict(X), DecisionTreeRegressor(max_depth=4).fit(banded, RISK).predict(banded))


# prune


def test_pruning_at_nodes_and_at_a_depth():
    model = DecisionTreeClassifier(forced_splits=FORCED, max_depth=4).fit(X, Y)
    before = splits(model)
    assert splits(model.prune(max_depth=2)) == splits(clone(model).set_params(max_depth=2).fit(X, Y))
    assert splits(model.prune(nodes=nodes_at(model, 2))) == splits(model.prune(max_depth=2))
    pruned = model.prune(nodes=[1, 3])
    assert pruned.tree_.root.children[0].is_leaf
    is_right = model.decision_path(X)[:, 2].toarray()[:, 0] == 1
    assert_array_equal(pruned.predict_proba(X[is_right]), model.predict_proba(X[is_right]))
    assert splits(model) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nodes": [99]}, "nodes gives 99, which is no node.*0 to 14"),
        ({"nodes": [-1]}, "nodes gives -1"),
        ({"nodes": 3}, "'nodes'.*a list"),
        ({"nodes": [1], "max_depth": 1}, "exactly one"),
        ({"max_leaf_nodes": 3}, "keeps forced_splits, which make 4 leaves"),
    ],
)
def test_bad_pruning_names_the_node(arguments, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(forced_splits=FORCED, max_depth=3).fit(X, Y).prune(**arguments)


# regrow


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=5, class_weight="balanced", max_bins=16),
        DecisionTreeClassifier(min_samples_leaf=0.02, min_impurity_decrease=0.001, forced_splits=FORCED),
        DecisionTreeClassifier(min_weight_fraction_leaf=0.03, missing="learned", shrinkage=20),
        DecisionTreeClassifier(max_depth=5, reuse_features=False),
        DecisionTreeClassifier(max_depth=5, pruning="cost_complexity", random_state=0),
        DecisionTreeRegressor(max_leaf_nodes=15),
        DecisionTreeRegressor(max_depth=6, ccp_alpha=0.005),
        J48Classifier(max_depth=3, subtree_raising=False),
    ],
    ids=range(8),
)
def test_regrowing_a_node_by_the_models_own_parameters_changes_nothing(model, tmp_path):
    y = RISK if isinstance(model, DecisionTreeRegressor) else Y
    model = clone(model).fit(X, y)
    loaded = reloaded(model, tmp_path)
    for node in (0, 2, 3):
        again = loaded.regrow(X[X.columns[::-1]], y, node=node)
        assert splits(again) == splits(model)
        assert_allclose([n.value for n in all_nodes(again)], [n.value for n in all_nodes(model)])
        assert_allclose([n.n_samples for n in all_nodes(again)], [n.n_samples for n in all_nodes(model)])


@pytest.mark.parametrize("split", [("age", 40), "tenure", ("city", ["A", "F"])], ids=str)
def test_regrow_changes_only_the_subtree(split, tmp_path):
    model = reloaded(DecisionTreeClassifier(max_depth=3).fit(X, Y), tmp_path)
    at_root = DecisionTreeClassifier(max_depth=3, forced_splits=[split]).fit(X, Y)
    assert splits(model.regrow(X, Y, node=0, split=split)) == splits(at_root)

    edited = reloaded(model.regrow(X, Y, node=1, split=split), tmp_path)
    assert splits(edited)[1][0] == at_root.tree_.root.feature
    assert (edited.get_depth(), edited.get_params()) == (3, model.get_params())
    outside = model.decision_path(LATER)[:, 1].toarray()[:, 0] == 0
    assert_array_equal(edited.predict_proba(LATER[outside]), model.predict_proba(LATER[outside]))


def test_regrow_splits_a_leaf_at_the_depth_limit_and_takes_new_categories():
    model = DecisionTreeClassifier(max_depth=1, forced_splits=[("city", ["B", "C"])]).fit(X, Y)
    later = LATER.replace({"city": {"A": "AA"}})
    edited = model.regrow(later, Y_LATER, node=2, split=("city", ["AA"]))
    assert [node.categories[0] for node in all_nodes(edited) if not node.is_leaf] == [("B", "C"), ("AA",)]
    assert edited.tree_.root.children[1].weight == pytest.approx(model.tree_.root.children[1].weight)


@pytest.mark.parametrize("categorical_split", ["subset", "one_vs_rest", "multiway"])
@pytest.mark.parametrize("missing", ["auto", "learned"])
@pytest.mark.filterwarnings("ignore:.*max_categories")
def test_other_categories_leave_the_rest_of_a_saved_tree_as_it_was(categorical_split, missing, tmp_path):
    rng = np.random.default_rng(0)
    first, second = (
        pd.DataFrame({"a": rng.geometric(0.2, 300) * k, "b": rng.geometric(0.2, 300)}).astype(str)
        for k in (1, 2)
    )
    model = DecisionTreeRegressor(
        max_depth=3, max_categories=6, categorical_split=categorical_split, missing=missing
    )
    model = reloaded(model.fit(first, first.a.astype(int) % 3 + (first.b == "1")), tmp_path)
    node, both = int(np.bincount(model.apply(second)).argmax()), pd.concat([first, second])
    edited = reloaded(model.regrow(second, rng.random(300), node=node), tmp_path)
    outside = model.decision_path(both)[:, node].toarray()[:, 0] == 0
    assert_allclose(edited.predict(both[outside]), model.predict(both[outside]))


def test_edits_keep_a_tree_monotonic():
    model = DecisionTreeRegressor(max_depth=4, monotonic_cst={"age": -1}).fit(X, RISK)
    grid = LATER.head(30).drop(columns="age").merge(pd.DataFrame({"age": np.arange(18.0, 80)}), "cross")
    split = next(node for node in all_nodes(model) if node.feature == "age")
    reverse = RISK_LATER + LATER.age / 10
    for edited in (model.regrow(LATER, reverse, node=split.children[1]), model.refit_leaves(LATER, reverse)):
        assert (np.diff(edited.predict(grid).reshape(30, -1)) <= 1e-12).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"node": 99}, "node gives 99"),
        ({"node": 1, "split": ("agee", 40)}, "split names 'agee'"),
        ({"node": 1, "split": ("age", 500)}, r"Node 1 cannot be split by \('age', 500\)"),
        ({"node": 1, "split": ("age", 1, 2)}, "'split' parameter of regrow"),
    ],
)
def test_a_bad_regrow_names_the_node_or_feature(arguments, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(max_depth=2).fit(X, Y).regrow(X, Y, **arguments)


# refit_leaves


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (DecisionTreeClassifier(max_depth=5, criterion="entropy", shrinkage=10), Y),
        (DecisionTreeClassifier(max_depth=3, cost_matrix=[[0, 3], [1, 0]]), Y),
        (DecisionTreeRegressor(max_depth=5), np.c_[RISK + 1e6, X.age]),
        (DecisionTreeRegressor(max_depth=5, criterion="poisson", missing="learned"), np.exp(RISK)),
    ],
    ids=range(4),
)
def test_refitting_on_the_training_rows_changes_nothing(model, y):
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    model = clone(model).fit(X, y, weights)
    refitted = model.refit_leaves(X, y, weights)
    for name in ("value", "impurity", "n_samples", "weight"):
        assert_allclose(*([getattr(n, name) for n in all_nodes(m)] for m in (refitted, model)), atol=1e-9)


def test_refitting_calibrates_a_balanced_tree(tmp_path):
    model = DecisionTreeClassifier(max_depth=3, class_weight="balanced").fit(X, Y)
    refitted = reloaded(model.refit_leaves(LATER, Y_LATER), tmp_path)
    assert splits(refitted) == splits(model)
    assert refitted.predict_proba(LATER)[:, 0].mean() == pytest.approx((Y_LATER == "bad").mean())
    assert refitted.tree_.root.n_samples == len(LATER)


def test_a_node_that_no_row_reaches_takes_its_parents_value_in_every_export(tmp_path):
    duckdb = pytest.importorskip("duckdb")
    model = DecisionTreeRegressor(forced_splits=[("age", 30)], max_depth=3).fit(X, RISK)
    is_old = LATER.age > 30
    refitted = reloaded(model.refit_leaves(LATER[is_old], RISK_LATER[is_old]), tmp_path)
    predicted = refitted.predict(LATER)
    assert_allclose(predicted[~is_old], RISK_LATER[is_old].mean())
    assert_allclose(refitted.shap_values(LATER).sum(axis=1) + refitted.expected_value_, predicted)
    query = jaxtree.export_sql(refitted)
    assert_allclose(duckdb.connect().register("data", LATER).sql(query).df()["prediction"], predicted)
    texts = [
        jaxtree.export_text(refitted),
        jaxtree.export_graphviz(refitted),
        *refitted.explain(LATER).reason,
    ]
    assert not any("nan" in text.lower() for text in texts)
    assert jaxtree.export_rules(refitted)["n_samples"].sum() == pytest.approx(is_old.sum())
    assert refitted.feature_importances_.sum() == pytest.approx(1)
    assert refitted.prune(max_leaf_nodes=2).get_n_leaves() == 2


def test_refitting_refuses_a_new_class():
    with pytest.raises(ValueError, match="class that the model never saw, first at position 0"):
        DecisionTreeClassifier(max_depth=1).fit(X, Y).refit_leaves(X[:2], ["ugly", "bad"])
