"""What constraints, costs, orders, warm starts and users' criteria promise."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from tests.helpers.learning_cases import CASES, SIZES, estimator, table
from tests.helpers.mixed_table import assert_same_tree
from tests.helpers.own_criteria import Gini, Uplift, Variance
from tests.helpers.tables import assert_identical

X, TARGETS = table(0, n_rows=300, missing=0.1)
LABELS, NUMBERS = TARGETS["yes or no"], TARGETS["numbers"]


def assert_monotonic(model):
    rows = table(1, n_rows=40, missing=0.2)[0]
    for name, values in {"a": np.arange(-1, 26) / 10, "b": np.arange(9, -1, -1) / 10, "size": SIZES}.items():
        grid = rows.loc[rows.index.repeat(len(values))].assign(**{name: np.tile(values, len(rows))})
        found = model.predict_proba(grid)[:, 1] if hasattr(model, "classes_") else model.predict(grid)
        assert np.diff(found.reshape(len(rows), -1)).min() >= -1e-14, name


@pytest.mark.parametrize("missing", ["fractional", "learned"])
@pytest.mark.parametrize("name", [name for name in CASES if "monotonic" in name])
def test_predictions_are_monotonic(name, missing):
    model, kind = estimator(name, missing=missing)
    assert_monotonic(model.fit(X, TARGETS[kind]))
    assert_monotonic(model.prune(max_leaf_nodes=12))
    assert_monotonic(
        model.set_params(pruning="reduced_error", categorical_split="multiway", random_state=0).fit(
            X, TARGETS[kind]
        )
    )


def test_forests_and_users_criteria_are_monotonic():
    assert_monotonic(estimator("monotonic classes", "ExtraTrees", n_estimators=5)[0].fit(X, LABELS))
    assert_monotonic(estimator("monotonic numbers", criterion=Variance())[0].fit(X, NUMBERS))


@pytest.mark.parametrize(
    "name", ["poisson", "several numbers", "several classes", "random monotonic", "own gini"]
)
def test_a_sparse_table_gives_the_dense_ones_tree(name):
    dense = table(2)[0][["a", "b", "c"]].to_numpy() - 0.5
    dense[dense > 1.5] = 0
    model, kind = estimator(name)
    model.set_params(monotonic_cst=model.monotonic_cst and [1, -1, 0])
    y = table(2)[1][kind]
    assert_same_tree(clone(model).fit(sparse.csr_array(dense), y), model.fit(dense, y))


def test_outputs_of_very_different_sizes_keep_their_precision():
    y = np.column_stack([1e12 * np.sign(NUMBERS - 1), 1e-6 * NUMBERS])
    rows = X[["a", "b", "c"]].fillna(0)
    model = DecisionTreeRegressor(max_depth=3).fit(rows, y)
    means = pd.DataFrame(y).groupby(model.apply(rows)).transform("mean")
    assert_allclose(model.predict(rows)[:, 1], means[1], rtol=1e-12)


def test_outputs_of_different_types():
    y = pd.DataFrame({"text": LABELS, "number": TARGETS["labels"]})
    model = DecisionTreeClassifier(missing="learned").fit(X, y)
    assert model.predict(X).tolist() == y.to_numpy().tolist() and model.score(X, y) == 1
    assert [len(shares) for shares in model.tree_.root.value] == model.n_classes_.tolist() == [2, 3]


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("name", ["costs", "several numbers"])
def test_a_warm_start_equals_one_fit(family, name, tmp_path):
    more = {"bootstrap": True, "max_depth": 4, "max_features": 2, "random_state": 0}
    whole, kind = estimator(name, family, n_estimators=24, oob_score=True, **more)
    whole.fit(X, TARGETS[kind])
    grown = estimator(name, family, n_estimators=1, warm_start=True, **more)[0].fit(X, TARGETS[kind])
    grown.set_params(n_estimators=12).fit(X, TARGETS[kind]).save(tmp_path / "half")
    grown.set_params(n_estimators=24, oob_score=True).fit(X, TARGETS[kind])
    loaded = jaxtree.load(tmp_path / "half").set_params(n_estimators=24).fit(X, TARGETS[kind])
    for forest in grown, loaded:
        for tree, expected in zip(forest._trees, whole._trees, strict=True):
            assert_identical(tree, expected)
    assert grown.oob_score_ == whole.oob_score_
    assert_array_equal(grown.estimators_samples_, whole.estimators_samples_)


def test_a_warm_start_on_other_rows():
    forest = RandomForestClassifier(3, warm_start=True).fit(X[:200], LABELS[:200])
    before = forest[0].predict_proba(X)
    assert len(forest.set_params(n_estimators=5).fit(X[100:], LABELS[100:])) == 5
    assert_array_equal(forest[0].predict_proba(X), before)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        forest.fit(X, LABELS)
    for count, rows, labels, message in [
        (4, X, LABELS, "n_estimators=4 must be larger"),
        (6, X, TARGETS["labels"], "the classes"),
        (6, X.replace({"colour": {"r": "red"}}), LABELS, "categories of column 'colour'"),
    ]:
        with pytest.raises(ValueError, match=message):
            forest.set_params(n_estimators=count).fit(rows, labels)
        assert len(forest) == 5


@pytest.mark.parametrize("family", ["DecisionTree", "RandomForest"])
def test_predictions_take_the_least_expected_cost(family):
    model, kind = estimator("costs of three", family, max_depth=3, random_state=0)
    shares = model.fit(X, TARGETS[kind]).predict_proba(X)
    assert_array_equal(model.predict(X), (shares @ model.cost_matrix).argmin(axis=1))
    assert (model.predict(X) != shares.argmax(axis=1)).any()


def test_equal_costs_change_nothing():
    costly = DecisionTreeClassifier(cost_matrix=7 * (1 - np.eye(3))).fit(X, TARGETS["labels"])
    plain = DecisionTreeClassifier().fit(X, TARGETS["labels"])
    assert_array_equal(costly.predict_proba(X), plain.predict_proba(X))


def test_an_ordered_category_is_cut_between_neighbours():
    sizes = pd.DataFrame({"size": ["tiny", "medium", "huge", None] * 5})
    model = DecisionTreeRegressor(ordered_features={"size": SIZES}, max_depth=1).fit(sizes, [0, 9, 1, 4] * 5)
    assert model.tree_.root.categories == (("tiny", "small"), ("medium", "large", "huge"))
    assert model.categories_[0].tolist() == SIZES
    unknown, lacking = model.predict(pd.DataFrame({"size": ["vast", None, "tiny"]}))[:2]
    assert unknown == lacking


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_orders_come_from_other_libraries_types(library):
    module = pytest.importorskip(library)
    if library == "polars":
        frame = module.DataFrame(
            {
                "size": module.Series(
                    X["size"].astype(object).where(X["size"].notna(), None).tolist(), dtype=module.Enum(SIZES)
                )
            }
        )
    else:
        frame = module.Table.from_pandas(X[["size"]])
    model = DecisionTreeRegressor()
    assert_same_tree(clone(model).fit(frame, NUMBERS), model.fit(X[["size"]], NUMBERS))
    assert model.categories_[0].tolist() == SIZES
    assert DecisionTreeRegressor(ordered_features=None).fit(frame, NUMBERS).categories_[0].tolist() == sorted(
        SIZES
    )


@pytest.mark.parametrize("kind", ["yes or no", "labels"])
def test_gini_written_by_a_user_gives_the_built_in_tree(kind):
    own, built_in = (
        DecisionTreeClassifier(criterion=c).fit(X, TARGETS[kind])._trees[0] for c in (Gini(), "gini")
    )
    for name, array in own.arrays().items():
        assert_allclose(array, getattr(built_in, name), atol=1e-10, err_msg=name)


def test_a_criterion_may_give_several_values():
    class MeanAndVariance(Variance):
        def value(self, sums, xp):
            return [sums[1] / sums[0], self.impurity(sums, xp)]

        def impurity(self, sums, xp):
            return Variance().impurity(sums, xp)

    model = DecisionTreeRegressor(criterion=MeanAndVariance(), max_depth=2).fit(X, NUMBERS)
    assert_allclose(model.tree_.root.value, [NUMBERS.mean(), NUMBERS.var()])
    assert model.predict(X).shape == (len(X), model.n_outputs_) == (len(X), 2)
    with pytest.raises(ValueError, match="monotonic_cst needs one number"):
        model.set_params(monotonic_cst={"a": 1}).fit(X, NUMBERS)


def test_uplift_finds_who_responds():
    rows, targets = table(0, n_rows=3000)
    model = DecisionTreeRegressor(criterion=Uplift(least=50), max_depth=1).fit(rows, targets["trial"])
    assert (model.tree_.root.feature, round(model.tree_.root.threshold, 2)) == ("a", 1.05)
    assert_allclose([child.value for child in model.tree_.root.children], [0, 0.5], atol=0.06)
    assert model.predict(rows).shape == (3000,)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"sums": lambda self, y: np.eye(2)[y]}, "transpose it"),
        ({"sums": lambda self, y: [y + np.nan]}, "finite numbers"),
        ({"impurity": lambda self, sums, xp: -sums[0]}, "at least 0"),
        ({"impurity": lambda self, sums, xp: sums.sum()}, "answer for each"),
        ({"impurity": lambda self, sums, xp: sums[0] * xp.nan}, "not finite"),
        ({"value": lambda self, sums, xp: 0.9 * Gini().value(sums, xp)}, "add up to 1"),
        ({"value": lambda self, sums, xp: sums[0]}, "a probability for each of the 2 classes"),
    ],
)
def test_a_faulty_criterion_is_named(methods, message):
    with pytest.raises(ValueError, match=f"criterion Faulty.*{message}"):
        DecisionTreeClassifier(criterion=type("Faulty", (Gini,), methods)()).fit(X, LABELS)


@pytest.mark.parametrize(
    ("parameters", "kind", "message"),
    [
        ({"criterion": "absolute_error"}, "numbers", "'criterion'.*not a sum over samples"),
        ({"criterion": Variance}, "numbers", "'criterion'.*an instance of jaxtree.Criterion"),
        ({"criterion": "poisson"}, "numbers", "negative"),
        ({"splitter": "worst"}, "numbers", "'splitter'"),
        ({"monotonic_cst": [2] * 6}, "numbers", "'monotonic_cst'"),
        ({"monotonic_cst": "up"}, "numbers", "'monotonic_cst'"),
        ({"monotonic_cst": [1]}, "numbers", "monotonic_cst has shape 1"),
        ({"monotonic_cst": {"color": 1}}, "numbers", "monotonic_cst names 'color'.*'colour'"),
        ({"monotonic_cst": {"colour": 1}}, "numbers", "monotonic_cst.*'colour'.*no order"),
        ({"monotonic_cst": {"a": 1}}, "two numbers", "multiple outputs: monotonic_cst"),
        ({"monotonic_cst": {"a": 1}}, "labels", "multiclass classification: monotonic_cst"),
        ({"ordered_features": ["size"]}, "numbers", "'ordered_features'"),
        ({"ordered_features": {"size": set(SIZES)}}, "numbers", "'ordered_features'"),
        ({"ordered_features": {"sise": SIZES}}, "numbers", "ordered_features names 'sise'"),
        ({"ordered_features": {"size": SIZES * 2}}, "numbers", "ordered_features.*'size'.*each once"),
        ({"ordered_features": {"size": SIZES[1:]}}, "numbers", "'size' holds 'tiny'.*ordered_features"),
        ({"cost_matrix": [[0, -1], [1, 0]]}, "yes or no", "'cost_matrix'"),
        ({"cost_matrix": [[0, 1], [1]]}, "yes or no", "'cost_matrix'"),
        ({"cost_matrix": [[0, 1], [1, 0]]}, "labels", "cost_matrix has the shape"),
        ({"cost_matrix": [[1, 2], [1, 0]]}, "yes or no", "cost_matrix.*diagonal"),
        ({"cost_matrix": [[0, 0], [1, 0]]}, "yes or no", "cost_matrix charges nothing.*'no'"),
        ({"cost_matrix": pd.DataFrame(1 - np.eye(2))}, "yes or no", "cost_matrix has no rows labelled 'no'"),
        ({"cost_matrix": [[0, 1], [1, 0]]}, "two labels", "cost_matrix is for one output"),
        ({"cost_matrix": [[0, 1], [1, 0]], "pruning": "pessimistic"}, "yes or no", "with cost_matrix"),
        ({"cost_matrix": [[0, 1], [1, 0]], "criterion": Gini()}, "yes or no", "cost_matrix cannot steer"),
        ({"criterion": Gini()}, "two labels", "criterion of your own, a classifier takes one output"),
        ({"class_weight": {0: 2}}, "two labels", "class_weight should match"),
    ],
)
def test_a_bad_parameter_is_named_before_any_work(parameters, kind, message, monkeypatch):
    monkeypatch.delattr("jaxtree._data.dataset.bin_table")
    model = DecisionTreeRegressor if "numbers" in kind else DecisionTreeClassifier
    with pytest.raises(ValueError, match=message):
        model(**parameters).fit(X, TARGETS[kind])


@pytest.mark.parametrize("name", CASES)
def test_files_and_pickles_keep_everything(name, tmp_path):
    model, kind = estimator(name, max_depth=3)
    model.fit(X, TARGETS[kind]).save(tmp_path / "model")
    loaded = jaxtree.load(tmp_path / "model")
    for twin in loaded, pickle.loads(pickle.dumps(model)):
        assert_same_tree(twin, model)
        assert_array_equal(twin.predict(X), model.predict(X))
    if isinstance(model.criterion, str):
        assert loaded.get_params() == model.get_params()
    else:
        with pytest.raises(ValueError, match=f"criterion '{type(model.criterion).__name__}'.*set_params"):
            loaded.fit(X, TARGETS[kind])
