"""Seeded properties: a value means the same in any container, to any method, and in print."""

import datetime
import decimal
import re
import shlex
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet
from scipy import sparse

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, J48Classifier, RandomForestClassifier
from jaxtree._cli import run

pl = pytest.importorskip("polars")

N_ROWS = 60
Y = np.arange(N_ROWS) % 2


def two_values(first, second, **options):
    return pd.DataFrame({"x": pd.Series([first, second] * (N_ROWS // 2), **options)})


# What is printed is what is compared.


def printed_thresholds(model):
    """Return the root's threshold as each export prints it."""
    label = re.search(r'-> "1" \[label=" ≤ (.*?) "', jaxtree.export_graphviz(model))[1]
    return {
        re.match(r"x <= (.*?) \[", jaxtree.export_text(model, missing_notes=True))[1],
        jaxtree.export_rules(model)["conditions"][0].removeprefix("x <= "),
        label.replace(" \\n ", " "),
    }


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("seed", range(6))
def test_a_printed_number_sends_its_neighbours_as_predict_does(seed, dtype):
    rng = np.random.default_rng(seed)
    scale = 10.0 ** (rng.integers(2, 16) if dtype == np.int64 else rng.integers(-30, 30))
    pair = (np.sort(rng.choice(np.arange(-99, 99), 2, replace=False)) / 10 * scale).astype(dtype)
    model = (J48Classifier if seed % 3 == 0 else DecisionTreeClassifier)().fit(two_values(*pair), Y)
    (text,) = printed_thresholds(model)
    for kind in (np.float32, np.float64):
        at = kind(text)
        values = np.array([*pair, np.nextafter(at, kind("-inf")), at, np.nextafter(at, kind("inf"))], kind)
        if dtype == np.float32:  # the text stands for a float32, so the next value is the next float32
            values[-1] = np.nextafter(np.float32(at), np.float32("inf"))
        is_above = values.astype(np.float32) > np.float32(at) if dtype == np.float32 else values > at
        assert_array_equal(model.predict(pd.DataFrame({"x": values})), is_above)
    n_digits = len(re.sub(r"e.*|\D", "", text).strip("0"))
    assert n_digits < 2 or float(f"{float(text):.{n_digits - 1}g}") != float(text)


@pytest.mark.parametrize("kind", ["date", "zoned", "duration"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_printed_time_sends_its_neighbours_as_predict_does(unit, kind):
    rng, tick = np.random.default_rng(len(unit + kind)), pd.Timedelta(1, unit).as_unit(unit)
    origin = {
        "date": pd.Timestamp("2024-06-01"),
        "zoned": pd.Timestamp("2024-06-01", tz="Asia/Kolkata"),
        "duration": pd.Timedelta(days=-400),
    }[kind].as_unit(unit)
    for low, high in [(100, 300), *np.sort(rng.choice(10**6, (3, 2), replace=False)).tolist()]:
        model = DecisionTreeClassifier().fit(two_values(origin + low * tick, origin + high * tick), Y)
        (text,) = printed_thresholds(model)
        at = type(origin)(text)
        assert at == model.tree_.root.threshold
        values = [at.floor(unit) + step * tick for step in range(-2, 3)] + [origin + low * tick]
        assert list(model.predict(pd.DataFrame({"x": values}))) == [value > at for value in values]


# What fit takes, every other method takes.

LABELS = {
    "object integers": lambda y: y.astype(object),
    "decimals": lambda y: [decimal.Decimal(int(label)) for label in y],
    "huge integers": lambda y: [2**70 + int(label) for label in y],
    "object booleans": lambda y: (y > 0).astype(object),
    "one long text": lambda y: ["b" * 2_000 if label else "a" for label in y],
    "nullable": lambda y: pd.array(y, "Int8"),
    "categorical": lambda y: pd.Categorical(y),
    "masked": np.ma.array,
    "polars": lambda y: pl.Series(y.astype(str)),
    "arrow": lambda y: pa.array(y.astype(str)),
}
TABLES = {
    "array": lambda X: X,
    "rows": lambda X: X.tolist(),
    "sparse": sparse.csr_array,
    "pandas": pd.DataFrame,
    "objects": lambda X: X.astype(object),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize(("seed", "form"), [*enumerate(LABELS)])
def test_every_method_takes_the_labels_that_fit_takes(seed, form, tmp_path):
    rng = np.random.default_rng(seed)
    X, weights = Y[:, None] + rng.random((N_ROWS, 1)) / 2, rng.random(N_ROWS)
    y, is_wrong = LABELS[form](Y), rng.random(N_ROWS) < 0.3
    model = DecisionTreeClassifier(pruning="reduced_error").fit(X, y, X_val=X, y_val=y)
    model.prune(X_val=X, y_val=y).save(tmp_path / "m")
    assert model.score(X, y) == jaxtree.load(tmp_path / "m").score(X, y) == 1
    assert model.score(X, LABELS[form](Y ^ is_wrong), pl.Series(weights)) == pytest.approx(
        weights[~is_wrong].sum() / weights.sum()
    )
    assert RandomForestClassifier(n_estimators=25, oob_score=True, random_state=0).fit(X, y).oob_score_ == 1
    assert jaxtree.split_scores(X, y)["gain"][0] == pytest.approx(1)


def test_two_spellings_of_an_accent_are_told_apart():
    model = jaxtree.DecisionTreeClassifier().fit([["\xe9"], ["e\u0301"]], [0, 1])
    assert set(jaxtree.export_rules(model)["conditions"]) == {"x0 = \xe9", "x0 = 'e\\u0301'"}


def test_a_regressor_scores_what_it_fits():
    y = [decimal.Decimal(int(label)) / 4 for label in Y]
    assert DecisionTreeRegressor().fit(Y[:, None], y).score(Y[:, None], y) == 1


def test_score_refuses_labels_of_another_type():
    with pytest.raises(ValueError, match="such as '0', but the classes are such as 0"):
        DecisionTreeClassifier().fit(Y[:, None], Y).score(Y[:, None], Y.astype(str))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
@pytest.mark.parametrize(("seed", "form"), [*enumerate(TABLES)])
def test_every_method_takes_the_tables_that_fit_takes(seed, form, dtype):
    X = np.random.default_rng(seed).integers(0, 2, (N_ROWS, 3)).astype(dtype)
    y = X[:, 0] != X[:, 2]
    model = DecisionTreeClassifier().fit(TABLES[form](X), y)
    for later in (convert(X) for convert in TABLES.values()):
        assert model.score(later, y) == 1
        assert_array_equal(model.apply(later), model.apply(X))
        assert (model.decision_path(later) != model.decision_path(X)).nnz == 0
        assert model.prune(X_val=later, y_val=y).score(X, y) == 1


@pytest.mark.parametrize("nothing", [np.nan, None, pd.NaT])
@pytest.mark.parametrize("later", ["text", 1.5, pd.Timestamp("2024-01-01", tz="UTC")])
def test_a_column_with_no_value_in_training_is_ignored(nothing, later, tmp_path):
    X = two_values(0.0, 1.0).assign(note=nothing)
    DecisionTreeClassifier().fit(X, Y).save(tmp_path / "m")
    with warnings.catch_warnings(action="error"):
        assert_array_equal(jaxtree.load(tmp_path / "m").predict(X.assign(note=later)), Y)


def test_an_array_on_a_mesh_gives_the_same_answers():
    import jax

    X = np.random.default_rng(0).normal(size=(70_000, 2)).astype(np.float32)
    mesh = jax.make_mesh((len(jax.devices()),), ("rows",))
    sharded = jax.device_put(X, jax.NamedSharding(mesh, jax.P("rows")))
    model, expected = (DecisionTreeClassifier(max_depth=2).fit(table, X[:, 0] > 1) for table in (sharded, X))
    assert_array_equal(model.predict_proba(sharded), expected.predict_proba(X))
    for function in (model.to_jax(), jax.jit(model.to_jax())):
        assert_allclose(function(sharded), expected.predict_proba(X), atol=1e-6)


# A value means the same from any container or file.

NAMES = ["t", "T", "2024", 'say "hi", twice', "größe", "a.b", "select", "two\nlines", "('a', 'min')"]
FILES = ("csv", "parquet")


def awkward_table(seed, n_rows=90):
    """Each column decides the class of some rows, so a tree splits on them all."""
    rng = np.random.default_rng(seed)
    bits = np.eye(10, 9, dtype=int)[np.arange(n_rows) % 10].T
    unit, step = ["s", "ms", "us", "ns"][seed % 4], [3_600, 1_500, 7, 900][seed % 4]
    start = np.datetime64("2024-03-31T00:30", unit)

    def ticks(column):
        return ((4 * bits[column] + rng.integers(-3, -1, n_rows)) * step).astype(f"m8[{unit}]")

    columns = [
        pd.Series(start + ticks(0)),
        pd.Series(start + ticks(1)).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
        pd.Series(ticks(2)),
        pd.Series(bits[3] > 0),
        pd.Series(pd.Categorical.from_codes(bits[4], ["zebra", "Köln, am Rhein"])),
        pd.Series(np.where(bits[5], "007", "7a"), dtype=object),
        pd.Series(bits[6] + rng.integers(0, 5, n_rows) / 10),
        pd.Series(pd.array(bits[7] * 10**15 + 1, "Int64")),
        pd.Series([datetime.date(9999, 12, 31) if bit else datetime.date(2024, 1, 1) for bit in bits[8]]),
    ]
    for column in (0, 1, 2, 4, 6, 7):
        columns[column] = columns[column].mask((rng.random(n_rows) < 0.1) & (bits[column] == 0))
    return pd.DataFrame(dict(zip(rng.permutation(NAMES).tolist(), columns, strict=True))), np.arange(
        n_rows
    ) % 10


def in_form(frame, form, folder):
    if form == "csv":
        frame.to_csv(folder / "a.csv", index=False)
    elif form == "parquet":
        frame.to_parquet(folder / "a.parquet")
    if form in FILES:
        return folder / f"a.{form}"
    table = pa.Table.from_pandas(frame)
    return {"pandas": frame, "arrow": table, "polars": pl.from_arrow(table)}[form]


def command(*arguments):
    assert run([str(argument) for argument in arguments]) == 0


@pytest.mark.parametrize("source", ["pandas", "polars", "arrow", *FILES])
@pytest.mark.parametrize("seed", range(4))
def test_fitted_from_any_form_and_predicted_from_any_other(seed, source, tmp_path, capsys):
    (X, y), path = awkward_table(seed), tmp_path / "m"
    expected = DecisionTreeClassifier().fit(X, y)
    assert (expected.feature_importances_ > 0).all()
    if source in FILES:
        command("fit", in_form(X.assign(y=y), source, tmp_path), "--target", "y", "--output", path)
    else:
        DecisionTreeClassifier().fit(in_form(X, source, tmp_path), y).save(path)
    later = awkward_table(seed)[0].iloc[::-1, ::-1].reset_index(drop=True)
    for form in ("pandas", "polars", "arrow", *FILES):
        given = in_form(later, form, tmp_path)
        if form in FILES:
            command("predict", path, given, "--proba", "--output", tmp_path / "p.parquet")
            probabilities = pd.read_parquet(tmp_path / "p.parquet").iloc[:, 1:]
        else:
            with warnings.catch_warnings(action="error"):
                probabilities = jaxtree.load(path).predict_proba(given)
        assert_allclose(probabilities, expected.predict_proba(later), atol=1e-12, err_msg=form)
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "values",
    [
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.to_timedelta([-5, 1], unit="ns"),
        pd.Categorical(pd.to_datetime(["2024-01-01", "2024-01-02"])),
        pd.Categorical(np.float32([0.1, 0.2])),
        pd.interval_range(0, 2),
        [decimal.Decimal("0.1"), decimal.Decimal("0.3")],
        np.float32([0.8, 1.0]),
        ["NA", "nan"],
        [datetime.time(1, 0, 0, 500), datetime.time(2)],
        ["a\r\nb", "a b"],
    ],
    ids=lambda values: f"{type(values).__name__} {values[0]!r}",
)
@pytest.mark.parametrize("form", FILES)
def test_rarer_types_come_back_from_a_file(values, form, tmp_path, capsys):
    X = pd.DataFrame({"x": values, "other": 1})
    J48Classifier().fit(X.iloc[Y], Y).save(tmp_path / "m")
    if form == "csv" and isinstance(values, pd.PeriodIndex):
        X["x"] = values.to_timestamp()
    command("predict", tmp_path / "m", in_form(X, form, tmp_path))
    assert capsys.readouterr() == ("prediction\n0\n1\n", "")


def test_a_duration_from_arrow_alone_keeps_its_unit_and_type(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DecisionTreeClassifier().fit(two_values(pd.Timedelta("-1h"), pd.Timedelta("5h")), Y).save("m")
    table = pa.table({"x": pa.array([-3_600_000, None, 18_000_000] * 30_000, pa.duration("ms"))})
    parquet.write_table(table, "a.parquet", row_group_size=7_001)
    command(*shlex.split("predict m a.parquet --keep x --output p.parquet"))
    written = parquet.read_table("p.parquet")
    assert written["x"].equals(table["x"]) and written["prediction"].to_pylist() == [0, 0, 1] * 30_000
    command(*shlex.split("predict m a.parquet --keep x"))
    assert capsys.readouterr().out.startswith("x,prediction\n'-1 days +23:00:00,0\n,0\n0 days 05:00:00,1\n")
