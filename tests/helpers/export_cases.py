"""Seeded tables and models on which every export and explanation has to agree with `predict`."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import FixedThresholdClassifier

import jaxtree
from jaxtree._tree import SplitKind
from jaxtree._tree.model import fitted_model

TOWNS = [
    "Oslo",
    "O'Hara",
    'a "b"',
    "back\\slash",
    "蓝",
    "",
    "two\n  lines",
    "%s {0} ?",
    "'); DROP TABLE data; --",
]


def hostile_table(n_rows, seed, durations=True):
    """Return every kind of column, with missing values and awkward names, and a target that uses all."""
    random = np.random.default_rng(seed)

    def ticks(unit):
        return pd.to_timedelta(random.integers(-40, 40, n_rows) * 7_654_321_987, unit=unit)

    frame = pd.DataFrame(
        {
            "select": random.normal(size=n_rows),
            'it\'s "odd"': random.normal(size=n_rows).round(1).astype(np.float32),
            "inputs": random.choice([-np.inf, -1, 1, 1e-7, 3e15, np.inf], n_rows),
            "town\n%s": pd.Series(random.choice(TOWNS, n_rows), dtype=object),
            "mean_0": pd.Categorical(random.zipf(1.4, n_rows).clip(max=40).astype(str)),
            "post code": pd.array(random.integers(150, 156, n_rows)),
            "sold": pd.array(random.random(n_rows) < 0.5),
            "day": (pd.Timestamp("1970-01-03") + ticks("us")).as_unit("us"),
            "年": (pd.Timestamp("2024-03-31", tz="UTC") + ticks("us"))
            .as_unit("us")
            .tz_convert("Europe/Paris"),
            "wait": ticks("us").as_unit("us"),
        }
    )
    frame = frame if durations else frame.drop(columns="wait")
    value = sum(
        np.sin(3.0 * pd.factorize(frame[name], sort=True)[0] / frame[name].nunique() * 2) for name in frame
    )
    return frame.mask(random.random(frame.shape) < 0.06), value + random.normal(size=n_rows) / 3


def later_rows(model, X, seed):
    """Return the training rows, new ones with unseen categories, and rows on and beside each threshold."""
    new = hostile_table(60, seed + 100, "wait" in X)[0]
    new.loc[::5, "town\n%s"], new.loc[::7, "post code"] = "Kyiv", 999
    new.loc[::4, "inputs"] = np.resize([0.0, 5e-324, -5e-324], 15)
    rows = [X, new]
    tree = fitted_model(model).trees[0]
    reached = (model.estimators_[0] if hasattr(model, "estimators_") else model).decision_path(X).tocsc()
    for node in np.flatnonzero((tree.kind == SplitKind.NUMERIC) & np.isfinite(tree.threshold))[:25]:
        column = tree.schema.columns[tree.feature[node]]
        if column.kind == "category":
            continue
        value, dtype = column.threshold_value(tree.threshold[node]), X[column.name].dtype
        if column.kind == "number":
            near = [np.nextafter(dtype.type(value), dtype.type(end)) for end in (-np.inf, value, np.inf)]
        else:
            near = [value.as_unit("us") + pd.Timedelta(step, "us") for step in (-1, 0, 1)]
        rows.append(
            X.iloc[reached[:, node].indices[[0, 0, 0]]].assign(**{column.name: pd.array(near, dtype)})
        )
    return pd.concat(rows, ignore_index=True)


def fit_one_feature(x, y, **parameters):
    return jaxtree.DecisionTreeClassifier(**parameters).fit(pd.DataFrame({"x": x}), y)


def conditions(model, **options):
    return list(jaxtree.export_rules(model, **options)["conditions"])


def _two(value):
    return np.where(value > np.median(value), "it's", "no")


def _three(value):
    return pd.qcut(value, 3, labels=False) * 10


class _RootMeanSquare(jaxtree.Criterion):
    """A node's value is not the mean of its children's."""

    def sums(self, y):
        return [y**0, y, y**2]

    def impurity(self, sums, xp):
        return sums[2] / sums[0] - (sums[1] / sums[0]) ** 2

    def value(self, sums, xp):
        return xp.sqrt(sums[2] / sums[0])


CART, Regressor = jaxtree.DecisionTreeClassifier, jaxtree.DecisionTreeRegressor
MODELS = {
    "subsets": (lambda: CART(max_depth=6), _two),
    "learned": (lambda: CART(max_depth=7, missing="learned"), _three),
    "one vs rest": (lambda: CART(max_depth=5, categorical_split="one_vs_rest"), _three),
    "multiway": (lambda: jaxtree.C45Classifier(max_depth=4), lambda value: value > 0),
    "multiway, learned": (
        lambda: Regressor(max_depth=3, categorical_split="multiway", missing="learned"),
        None,
    ),
    "J48": (jaxtree.J48Classifier, _two),
    "regression": (lambda: Regressor(max_depth=6), None),
    "forest": (lambda: jaxtree.RandomForestClassifier(n_estimators=4, max_depth=6, random_state=0), _two),
    "fractional forest": (
        lambda: jaxtree.RandomForestClassifier(
            n_estimators=3, max_depth=4, missing="fractional", random_state=0
        ),
        _three,
    ),
    "regression forest": (
        lambda: jaxtree.RandomForestRegressor(n_estimators=3, max_depth=4, random_state=0),
        None,
    ),
    "costs": (lambda: CART(max_depth=4, cost_matrix=[[0, 1, 4], [2, 0, 1], [1, 3, 0]]), _three),
    "costs of two": (
        lambda: jaxtree.ExtraTreesClassifier(3, max_depth=3, cost_matrix=[[0, 1], [3, 0]], random_state=0),
        _two,
    ),
    "ordered": (lambda: Regressor(max_depth=5, ordered_features={"town\n%s": TOWNS}), None),
    "monotonic": (lambda: Regressor(max_depth=5, monotonic_cst={"select": 1}), None),
    "poisson": (lambda: Regressor(max_depth=3, criterion="poisson"), lambda value: np.exp(value / 2)),
    "custom criterion": (lambda: Regressor(max_depth=3, criterion=_RootMeanSquare()), None),
    "two means": (lambda: Regressor(max_depth=3), lambda value: np.c_[value, value**2]),
    "two labels": (lambda: CART(max_depth=3), lambda value: np.c_[_three(value), value**2 > 2]),
    "no split": (lambda: CART(min_samples_split=10_000), _three),
    "one class": (CART, lambda value: np.full(len(value), "only")),
}


@cache
def fitted(name, durations=True):
    """Return a fitted model, and samples to try it on."""
    make, target = MODELS[name]
    seed = list(MODELS).index(name)
    X, value = hostile_table(200, seed, durations)
    model = make().set_params(categorical_features=["post code"], max_categories=10)
    with warnings.catch_warnings(action="ignore"):  # of the rare categories
        model.fit(X, target(value) if target else value)
    return model, later_rows(model, X, seed)


@cache
def chain(depth):
    """Return a tree with a leaf at each level, and samples with missing values."""
    X = pd.DataFrame({"x": np.arange(depth + 1) / 7})
    model = CART().fit(X, np.arange(depth + 1) % 2)
    assert model.get_depth() == depth
    return model, X.mask(X.index.to_series() % 50 == 3, axis=0)


@cache
def on_thresholds():
    """Return a tree whose thresholds are float64 training values, which float32 rounds up or down."""
    random = np.random.default_rng(0)
    values = np.sort([*random.normal(size=12), *random.normal(size=12).round(2), 2**24 + 3, 2**25])
    X = pd.DataFrame({"x": values.repeat(3)})
    model = jaxtree.J48Classifier(pruning=None, min_objects=1).fit(
        X, np.arange(78) // 3 // 2 % 3 + np.arange(78) // 75
    )
    assert model.get_n_leaves() > 8
    return model, X


def one_named_category():
    """Return a tree that tells one category from the rest, which are addresses."""
    X = pd.DataFrame({"x": ["common"] * 20 + [f"{i}@example.org" for i in range(10)] * 2})
    model = CART(categorical_split="one_vs_rest").fit(X, X["x"] == "common")
    assert model.get_n_leaves() == 2
    return model


def sparse_fitted():
    random = np.random.default_rng(0)
    X = sparse.random_array((120, 30), density=0.2, rng=random, dtype=np.float32).tocsr()
    model = CART(max_depth=8).fit(X, X[:, :5].sum(axis=1) > 0.4)
    return model, X, pd.DataFrame(X.toarray()).add_prefix("x")


def with_threshold(name, durations=True):
    """Wrap a model so that the first class wins at a probability that some samples have exactly."""
    model, X = fitted(name, durations)
    probabilities = model.predict_proba(X.dropna())[:, 0]
    threshold = np.sort(probabilities[(probabilities > 0) & (probabilities < 0.5)])[0]
    return FixedThresholdClassifier(model, threshold=threshold, pos_label=model.classes_[0]), X


def answers(model, X):
    """Return each output's name suffix, predictions, classes and probabilities."""
    predicted = model.predict(X)
    probabilities = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    if predicted.ndim == 1:
        return [("", predicted, getattr(model, "classes_", None), probabilities)]
    return [
        (f"_{i}", own, probabilities and model.classes_[i], probabilities and probabilities[i])
        for i, own in enumerate(predicted.T)
    ]


def assert_predicts(found, predicted, is_class):
    if is_class:
        assert found.tolist() == predicted.tolist()
    else:
        np.testing.assert_allclose(found, predicted, rtol=1e-13, atol=1e-14)
