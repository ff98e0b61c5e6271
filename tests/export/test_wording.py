"""Exports of trees with ordered categories, costs, several outputs and other criteria."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.model_selection import GridSearchCV

import jaxtree
from jaxtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    export_graphviz,
    export_html,
    export_rules,
    export_text,
    plot_pruning_path,
    plot_tree,
)

SIZES = ["small", "medium", "large", "huge"]
X = pd.DataFrame({"x": [1, 1, 1, 1, 2, 2, 2, 2]})
Y = np.array([1, 1, 1, 5, 10, 10, 12, 12])


class Doubled(jaxtree.Criterion):
    def sums(self, y):
        return [y**0, y, y**2]

    def impurity(self, sums, xp):
        return sums[2] / sums[0] - (sums[1] / sums[0]) ** 2

    def value(self, sums, xp):
        return 2 * sums[1] / sums[0]


def pictures(model):
    """The words of each kind of picture."""
    pyplot.switch_backend("agg")
    drawn = " ".join(text.get_text() for text in plot_tree(model, impurity=True).texts)
    pyplot.close("all")
    return drawn, export_graphviz(model, impurity=True), export_html(model).replace(r"\u2264", "≤")


def test_an_ordered_category_is_compared():
    sizes = pd.DataFrame({"size": [*SIZES, "huge"]})
    model = DecisionTreeClassifier(ordered_features={"size": SIZES}).fit(sizes, list("abbcc"))
    assert export_text(model).startswith("size <= large (3 rows, 66.7% b)\n|   size <= small -> a")
    assert list(export_rules(model)["conditions"]) == [
        "size <= small",
        "small < size <= large",
        "size > large",
    ]
    assert all("≤ large" in picture for picture in pictures(model))
    model.set_params(missing="learned").fit(pd.DataFrame({"size": [*SIZES, None]}), list("aaaab"))
    assert list(export_rules(model)["conditions"]) == ["size is not missing", "size is missing"]


def test_leaves_show_the_class_of_least_cost():
    model = DecisionTreeClassifier(cost_matrix=[[0, 1], [9, 0]]).fit(X, list("nnnynnnn"))
    assert export_text(model).startswith("x <= 1.5 -> y (4 rows, 25%)\nx > 1.5 -> n (4 rows, 100%)\n")
    assert list(export_rules(model)["prediction"]) == list(model.predict(X[::4])) == ["y", "n"]
    assert all("least expected cost" in picture for picture in (export_text(model), *pictures(model)))


def test_several_outputs():
    model = DecisionTreeClassifier().fit(X, np.c_[list("aaabbbbb"), list("pqrrpppq")])
    assert export_text(model, show_weights=True, legend=False).splitlines() == [
        "x <= 1.5 -> a / r (4 rows, 75% / 50%, weights [3, 1] / [1, 1, 2])",
        "x > 1.5 -> b / p (4 rows, 100% / 75%, weights [0, 4] / [3, 1, 0])",
    ]
    rules = export_rules(model, decimals=2)
    assert rules[["prediction_0", "prediction_1"]].to_numpy().tolist() == model.predict(X[::4]).tolist()
    assert all("a / r" in picture and "first output" in picture for picture in pictures(model))
    with pytest.raises(ValueError, match="target_class was given, but the model has several outputs"):
        export_text(model, target_class="a")

    model = DecisionTreeRegressor().fit(X, np.c_[Y, -100 * Y])
    assert export_text(model).startswith("x <= 1.5 -> 2 / -200 (4 rows)\n")
    assert export_rules(model).iloc[:, 3:].to_numpy() == pytest.approx(model.predict(X[::4]))
    assert all("11 / -1100" in picture for picture in pictures(model))


@pytest.mark.parametrize(
    ("criterion", "leaf", "root"), [("poisson", 2, "mean 6.5"), (Doubled(), 4, "value 13")]
)
def test_another_impurity_is_not_passed_off_as_a_deviation(criterion, leaf, root, tmp_path):
    DecisionTreeRegressor(criterion=criterion).fit(X, Y).save(tmp_path / "model")
    model = jaxtree.load(tmp_path / "model")
    assert export_text(model).startswith(f"x <= 1.5 -> {leaf} (4 rows)\n")
    assert list(export_rules(model)) == ["leaf", "conditions", "n_samples", "prediction"]
    assert all(root in picture and "std " not in picture for picture in pictures(model))


def test_one_of_the_extra_trees():
    tree = ExtraTreesRegressor(2, random_state=0).fit(X, Y)[0]
    assert export_rules(tree)[["prediction", "std"]].to_numpy() == pytest.approx(
        np.array([[2, 3**0.5], [11, 1]])
    )
    assert all("std 1.732" in picture for picture in pictures(tree))


def test_the_pruning_path_of_a_search():
    tree = DecisionTreeRegressor(pruning="cost_complexity", cv=2, random_state=0)
    search = GridSearchCV(tree, {"max_depth": [2]}, cv=2).fit(pd.concat([X] * 4), np.tile(Y, 4))
    pyplot.switch_backend("agg")
    assert list(plot_pruning_path(search).lines[-1].get_xdata()) == [2]
    pyplot.close("all")
