"""The segment table of `export_rules`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, export_rules


def loans(n_rows, seed, missing=0.0, shift=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.normal(shift, size=n_rows), "home": rng.choice(list("abc"), n_rows)})
    loss = X["debt"] + (X["home"] == "a") + rng.normal(size=n_rows)
    return X.mask(rng.random(X.shape) < missing), np.where(loss > 1, "bad", "good"), loss.to_numpy() + 10


def test_the_figures_equal_a_group_by_on_the_leaves():
    (X, y, _), (later, y_later, _) = loans(900, 0), loans(500, 1, shift=0.5)
    model = DecisionTreeClassifier(max_depth=3).fit(X, y)
    table = export_rules(model, X=later, y=y_later, target_class="bad")
    now, then = (
        pd.Series(labels == "bad").groupby(model.apply(rows)).agg(["size", "sum", "mean"]).loc[table["leaf"]]
        for rows, labels in ((later, y_later), (X, y))
    )
    share, train_share = now["size"] / 500, then["size"] / 900
    intervals = [stats.binomtest(k, n).proportion_ci(method="wilson") for n, k in now[["size", "sum"]].values]
    expected = {
        "n_samples": now["size"],
        "share": share,
        "rate": now["mean"],
        "rate_low": [interval.low for interval in intervals],
        "rate_high": [interval.high for interval in intervals],
        "lift": now["mean"] / np.mean(y_later == "bad"),
        "cumulative_capture": now["sum"].cumsum() / now["sum"].sum(),
        "train_n_samples": then["size"],
        "train_share": train_share,
        "train_rate": then["mean"],
        "psi": (share - train_share) * np.log(share / train_share),
    }
    assert list(table) == ["leaf", "conditions", "prediction", *expected]
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, atol=1e-12, err_msg=name)
    assert table["train_rate"].is_monotonic_decreasing
    assert table.attrs["psi"] == pytest.approx(table["psi"].sum())


def test_regression_has_means_with_students_interval():
    (X, _, y), (later, _, y_later) = loans(900, 0), loans(500, 1)
    model = DecisionTreeRegressor(max_depth=2).fit(X, y + 1e9)
    table, leaves = export_rules(model, X=later, y=y_later + 1e9), model.apply(later)
    for row in table.itertuples():
        values = y_later[leaves == row.leaf]
        expected = [values.mean(), *stats.ttest_1samp(values, 0).confidence_interval()]
        assert np.array([row.mean, row.mean_low, row.mean_high]) - 1e9 == pytest.approx(expected, abs=1e-5)
    assert table["cumulative_capture"].iloc[-1] == pytest.approx(1)
    assert table["share"] @ table["lift"] == pytest.approx(1)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "parameters", [{}, {"missing": "learned"}, {"class_weight": "balanced"}, {"shrinkage": 50}]
)
def test_the_training_rows_give_the_training_figures(parameters, weighted, tmp_path):
    X, y, _ = loans(600, 2, missing=0.2)
    weights = np.arange(600) % 4 if weighted else None
    DecisionTreeClassifier(max_depth=4, **parameters).fit(X, y, weights).save(tmp_path / "m")
    for options in ({"target_class": "bad"}, {"max_depth": 2}):
        table = export_rules(jaxtree.load(tmp_path / "m"), X=X, y=y, sample_weight=weights, **options)
        for name in ("n_samples", "share", "rate"):
            np.testing.assert_allclose(table[name], table[f"train_{name}"], rtol=1e-3, atol=1e-4)
        assert table.attrs["psi"] < 1e-6
    assert table.groupby("prediction")["cumulative_capture"].is_monotonic_increasing.all()


def test_an_empty_leaf_and_a_category_without_a_branch():
    X, y = jaxtree.datasets.load_play_tennis()
    model = jaxtree.ID3Classifier().fit(X, y)
    later = X.astype(str).replace({"outlook": {"overcast": "snow"}})
    table = export_rules(model, X=later, y=y, target_class="yes").set_index("conditions")
    empty, new = table.loc["outlook = overcast"], table.loc["outlook not in {overcast, rain, sunny}"]
    assert (empty["n_samples"], new["n_samples"], new["leaf"], new["train_n_samples"]) == (0, 4, 0, 0)
    assert np.isnan([empty["rate"], empty["rate_low"], new["train_rate"]]).all()
    assert table["n_samples"].sum() == 14 and table["cumulative_capture"].iloc[-1] == pytest.approx(1)
    assert table.attrs["psi"] == pytest.approx(2 * 3.5 / 14 * np.log(8))


def test_without_targets_pipelines_and_sparse_tables():
    X, y, _ = loans(300, 3)
    X = X[["debt"]] * 100
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier(max_depth=2)).fit(X, y)
    table = export_rules(model, X=X)
    assert "rate" not in table and table["n_samples"].tolist() == table["train_n_samples"].tolist()
    matrix = sparse.csc_array(X.clip(0).to_numpy())
    assert export_rules(DecisionTreeClassifier(max_depth=2).fit(matrix, y), X=matrix).attrs["psi"] == 0


def test_bad_arguments():
    X, y, loss = loans(50, 4)
    model = DecisionTreeClassifier(max_depth=1).fit(X, y)
    for arguments, message in [
        ({"y": y}, "y was given without X"),
        ({"X": X, "y": y[1:]}, "X has 50 rows and y has 49"),
        ({"X": X, "y": np.arange(50) % 2}, "y has none of the classes seen in training"),
        ({"X": X[["debt"]], "y": y}, "home"),
        ({"X": X[:0], "y": y[:0]}, "X"),
        ({"X": X, "sample_weight": -np.ones(50)}, "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            export_rules(model, **arguments)
    with pytest.raises(ValueError, match="2 outputs"):
        export_rules(DecisionTreeRegressor().fit(X, np.c_[loss, loss]), X=X)
    with pytest.raises(ValueError, match="y has 2 columns"):
        export_rules(DecisionTreeRegressor().fit(X, loss), X=X, y=np.c_[loss, loss])
    with pytest.warns(UserWarning, match="never saw in 1 of 50 rows"):
        table = export_rules(model, X=X, y=["Bad", *y[1:]], target_class="good")
    assert table["rate"] @ table["n_samples"] == pytest.approx(np.sum(y[1:] == "good"))
