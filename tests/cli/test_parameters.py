"""From the flags of jaxtree fit to an estimator."""

import numpy as np
import pandas as pd
import pytest

import jaxtree
from jaxtree._tree.model import fitted_model
from jaxtree.datasets import load_play_tennis
from tests.helpers.commands import noisy, orders

pytest_plugins = ["tests.helpers.commands"]


def test_from_100_rows_fit_prunes_and_holds_rows_out(cli):
    frame = orders(103)
    frame.loc[:2, "late"] = None
    frame.to_csv("a.csv", index=False)
    result = cli("fit a.csv --target late --drop days --output m")
    assert "dropped 3 rows" in result.err
    assert "on 20 held-out rows" in result.out
    model = jaxtree.load("m")
    assert (model.pruning, model.pruning_loss, model.tree_.root.n_samples) == (
        "cost_complexity",
        "auto",
        100,
    )
    cli("fit a.csv --target late --drop days --pruning none --set min_samples_leaf=3 --output m")
    assert (jaxtree.load("m").pruning, jaxtree.load("m").min_samples_leaf) == (None, 3)


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("id3", "ID3Classifier"),
        ("c45", "C45Classifier"),
        ("j48", "J48Classifier"),
        (
            "forest --set n_estimators=3 --set max_features=none --set bootstrap=false",
            "RandomForestClassifier",
        ),
    ],
)
def test_algorithms(cli, flags, name):
    X, y = load_play_tennis()
    X.join(y).to_csv("a.csv", index=False)
    cli(f"fit a.csv --target play --algorithm {flags} --output m")
    assert type(jaxtree.load("m")).__name__ == name
    assert list(cli("predict m a.csv").frame()["prediction"]) == list(y)
    assert cli("show m").out.startswith("outlook")


def test_lookahead_finds_what_no_single_column_shows(cli):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 8)), columns=list("abcdefgh"))
    X.assign(y=(X["c"] > 0) ^ (X["f"] > 0)).to_csv("xor.csv", index=False)
    cli("fit xor.csv --target y --max-depth 2 --lookahead 8 --output m")
    root = jaxtree.load("m").tree_.root
    assert {root.feature, *(child.feature for child in root.children)} == {"c", "f"}
    for flags in ("", "--max-depth 2 --algorithm forest"):
        assert "--max-depth" in cli(f"fit xor.csv --target y --lookahead 8 {flags}", status=1).err


@pytest.mark.parametrize("algorithm", ["cart", "forest"])
def test_fit_keeps_the_estimators_defaults_for_many_categories(cli, algorithm):
    shop = [f"shop {number}" for number in np.random.default_rng(0).integers(40, size=90)]
    orders(90).assign(shop=shop).to_csv("a.csv", index=False)
    cli(f"fit a.csv --target late --drop days --algorithm {algorithm} --output m")
    model = jaxtree.load("m")
    assert model.get_params() == type(model)(random_state=0).get_params()


def test_flags_name_classes_that_are_numbers(cli):
    noisy(60, {0: 0.5, 1: 0.5}).to_csv("a.csv", index=False)
    assert "is rare" not in cli("fit a.csv --target y --class-weight 1=2.5 --cost 0:1=3 --output m").out
    model = jaxtree.load("m")
    assert (model.class_weight, fitted_model(model).trees[0].costs.tolist()) == ({1: 2.5}, [[0, 3], [1, 0]])


def test_force_names_a_column_a_threshold_or_categories(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a=b": rng.integers(0, 9, 400), "city": rng.choice(["Rome, IT", "Oslo", "Bern"], 400)}
    )
    frame.assign(x=rng.random(400), y=rng.choice(["p", "q"], 400)).to_csv("a.csv", index=False)
    cli("""fit a.csv --target y --force 'city="Rome, IT", oslo' --force 'a=b<=4' --force x --output m""")
    root = jaxtree.load("m").tree_.root
    assert root.categories[0] == ("Oslo", "Rome, IT")
    assert {(node.feature, node.threshold) for node in root.children} == {("a=b", 4)}
    assert {node.feature for child in root.children for node in child.children} == {"x"}
    assert "'city'" in cli("fit a.csv --target y --force citty=Oslo", status=1).err
    assert "'Paris'" in cli("fit a.csv --target y --force city=Paris", status=1).err
    assert "cart" in cli("fit a.csv --target y --force x --algorithm forest", status=1).err
