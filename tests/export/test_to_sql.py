"""`export_sql`, in the engine of each dialect."""

import datetime
import re
import sys
from contextlib import ExitStack
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    J48Classifier,
    RandomForestClassifier,
    export_sql,
    load,
)
from jaxtree._cli import run
from tests.helpers import engines
from tests.helpers.export_cases import (
    MODELS,
    answers,
    assert_predicts,
    chain,
    fitted,
    on_thresholds,
    one_named_category,
    sparse_fitted,
    with_threshold,
)

N_FILES = 2


@pytest.fixture(scope="module")
def start_once():
    with ExitStack() as stack:
        yield cache(lambda dialect: stack.enter_context(engines.started(dialect)))


@pytest.fixture(params=engines.DIALECTS)
def engine(request, start_once):
    return start_once(request.param)


@pytest.fixture(params=["cases", "walk"])
def form(request, monkeypatch):
    """ClickHouse has only the first form."""
    if request.param == "walk" and request.node.callspec.params.get("engine") != "clickhouse":
        monkeypatch.setattr("jaxtree._export.to_sql._MAX_VALUES", 0)


def has_durations(engine):
    return engine.dialect in ("duckdb", "postgres")


def assert_agrees(engine, model, X, table=None, leaf=False):
    if engine.dialect == "mysql" and table is None:  # which has no infinity
        X = X.assign(**{name: X[name].clip(-1e308, 1e308) for name in X.select_dtypes("float64")})
    if table is not False:
        engine.load(X if table is None else table)
    for proba in (False, True)[: 1 + hasattr(model, "predict_proba")]:
        result = engine.run(export_sql(model, dialect=engine.dialect, proba=proba, leaf=leaf and not proba))
        for suffix, predicted, classes, probabilities in answers(model, X):
            assert_predicts(result.pop(f"prediction{suffix}"), predicted, classes is not None)
            if proba:
                found = np.column_stack([result.pop(f"p{suffix}_{label}") for label in classes])
                np.testing.assert_allclose(found, probabilities, rtol=0, atol=1e-14)
        if leaf and not proba:
            assert result.pop("leaf").tolist() == model.apply(X).tolist()
        assert list(result) == []


def on_engines(*cases):
    """Run a test on some engines only. Each case is the dialects, and the models for each of them."""
    pairs = [(dialect, name) for dialects, names in cases for dialect in dialects.split() for name in names]
    return pytest.mark.parametrize(("engine", "name"), pairs, indirect=["engine"])


@on_engines(
    ("sqlite", MODELS),
    (
        "duckdb postgres mysql",
        ["subsets", "one vs rest", "J48", "fractional forest", "costs", "ordered", "no split"],
    ),
    ("clickhouse", ["multiway, learned", "costs of two", "two labels"]),
)
def test_every_sample_gets_the_models_prediction(engine, name):
    assert_agrees(engine, *fitted(name, has_durations(engine)))


@on_engines(
    ("duckdb postgres mysql sqlite", ["J48", "fractional forest"]), ("sqlite", ["costs of two", "two means"])
)
@pytest.mark.parametrize("form", ["walk"], indirect=True)
def test_so_it_does_from_a_table_of_branches(engine, form, name):
    assert_agrees(engine, *fitted(name, has_durations(engine)))


@on_engines(("duckdb sqlite postgres mysql", ["subsets"]), ("sqlite", ["learned", "multiway", "no split"]))
def test_leaf_is_what_apply_gives(engine, form, name):
    assert_agrees(engine, *fitted(name, has_durations(engine)), leaf=True)


@on_engines(("sqlite", ["subsets", "forest"]), ("postgres", ["forest"]))
def test_a_wrappers_threshold_decides(engine, name):
    assert_agrees(engine, *with_threshold(name, has_durations(engine)))


@on_engines(("sqlite", [12, 13, 300]), ("duckdb postgres mysql clickhouse", [40]), ("duckdb mysql", [300]))
def test_no_tree_is_too_deep(engine, name):
    model, X = chain(depth := name)
    assert_agrees(engine, model, X.iloc[np.unique(np.linspace(3, depth, 6, dtype=int))])


def test_the_deepest_written_tree_leaves_sqlite_room_for_a_view():
    X = pd.DataFrame({"x": np.arange(13) / 7})
    for y in (4.0 ** np.arange(13), 4.0 ** -np.arange(13)):
        query = export_sql(DecisionTreeRegressor().fit(X, y), dialect="sqlite")
        assert "RECURSIVE" not in query
        (sqlite := engines.SQLite()).load(X)
        sqlite.connection.execute(f"CREATE VIEW scored AS {query}")
        assert sqlite.run("SELECT * FROM scored")["prediction"].tolist() == y.tolist()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_deepest_written_forest_is_within_sqlites_limit(order, n_classes):
    X = pd.DataFrame({"x": np.arange(13.0)[::order]})
    forest = RandomForestClassifier(2, bootstrap=False, missing="fractional")
    forest.fit(X, np.arange(13) % n_classes, sample_weight=3.0 ** np.arange(13))
    assert forest[0].get_depth() == 12 and "RECURSIVE" not in export_sql(forest, dialect="sqlite")
    assert_agrees(engines.SQLite(), forest, X.mask(X == 5))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_more_classes_than_a_function_takes_arguments():
    X = pd.DataFrame({"x": np.arange(1_000) / 3})
    model = DecisionTreeClassifier(max_depth=2).fit(X, np.arange(1_000) // 7)
    assert_agrees(engines.SQLite(), model, X.mask(X < 50)[::50])
    with pytest.raises(ValueError, match="too many classes"):
        export_sql(model.fit(X, np.arange(1_000)), dialect="postgres")


def test_a_model_fitted_on_a_sparse_table(engine):
    model, X, frame = sparse_fitted()
    assert_agrees(engine, model, X, frame)


def test_thresholds_of_any_size_are_read_back_exactly(engine, form):
    random = np.random.default_rng(0)
    values = random.normal(size=150) * 10.0 ** random.integers(-30, 30, 150)
    X = pd.DataFrame({"x": np.sort(values).repeat(2)})
    model = J48Classifier(pruning=None).fit(X, np.arange(300) // 20 % 3)  # its thresholds are training values
    assert model.get_n_leaves() > 10
    assert_agrees(engine, model, pd.concat([X, np.nextafter(X, np.inf)]))


def test_a_nan_in_the_table_is_missing(engine, form):
    X = pd.DataFrame({"x": [1.5, 2, 3, 4], "code": [7.0, 8, 7, 8]})
    model = DecisionTreeRegressor(categorical_features=["code"], categorical_split="multiway").fit(
        X, [0, 5, 2, 9]
    )
    engine.load(X)
    nan = {"sqlite": "NULL", "mysql": "NULL"}.get(engine.dialect, "CAST('NaN' AS DOUBLE PRECISION)")
    engine.execute("DROP TABLE IF EXISTS blank")
    engine.execute(f"CREATE TABLE blank AS SELECT {nan} AS x, {nan} AS code FROM data")
    assert engine.run(export_sql(model, "blank", dialect=engine.dialect))["prediction"].tolist() == [4] * 4


def test_plain_dates_and_long_integer_categories(engine, form):
    days = [datetime.date(2024, 1, day) for day in (1, 3, 5, 7)]
    X = pd.DataFrame({"day": days * 2, "id": np.repeat([2**60, 2**60 + 1], 4)})
    model = DecisionTreeRegressor(categorical_features=["id"]).fit(X, np.arange(8.0))
    assert_agrees(engine, model, X.assign(day=[day + datetime.timedelta(1) for day in X["day"]]))


def test_duckdb_keeps_nanoseconds(form):
    X = pd.DataFrame({"at": pd.to_datetime(np.arange(8) * 300 + 10**15, unit="ns")})
    assert_agrees(engines.DuckDB(), DecisionTreeRegressor().fit(X, np.arange(8.0)), X)


def test_kept_columns_come_first_and_unchanged(engine, form):
    X = pd.DataFrame({"x": [1, 2, 3, 4], "id": ["a", "b", "c", "d"], "row_id": [4, 3, 2, 1]})
    model = DecisionTreeClassifier().fit(X[["x"]], [0, 1, 2, 2])
    for table in ("inputs", 'a "b"; --', ("with.dot",)):
        engine.load(X, table if isinstance(table, str) else table[0])
        result = engine.run(export_sql(model, table, dialect=engine.dialect, keep=["id", "x", "row_id"]))
        pd.testing.assert_frame_equal(result, X[["id", "x", "row_id"]].assign(prediction=[0, 1, 2, 2]))
    schema = {"postgres": "public", "clickhouse": "default"}.get(engine.dialect, "main")
    assert list(engine.run(export_sql(model, f"{schema}.inputs", dialect=engine.dialect, keep="id"))) == [
        "id",
        "prediction",
    ]


def test_a_column_that_the_table_lacks_is_an_error(engine):
    engine.load(pd.DataFrame({"other": [1]}))
    with pytest.raises(Exception, match=r"(?i)column.*x|x.*column|identifier 't.x'"):
        engine.run(export_sql(chain(12)[0], dialect=engine.dialect))


def test_a_small_tree_reads_as_a_person_would_write_it():
    X = pd.DataFrame(
        {"age": [20, 30, 40, 50, 60, 70], "town": ["Oslo", "Lima", "Oslo", "Lima", "Pune", "Oslo"]}
    )
    model = DecisionTreeClassifier(missing="learned").fit(X, ["yes", "no", "yes", "no", "no", "no"])
    assert export_sql(model).partition("\n)\n")[2].splitlines() == [
        "SELECT",
        "  CASE",
        """    WHEN "age" <= 45 OR "age" IS NULL THEN""",
        "      CASE",
        """        WHEN "town" = 'Lima' THEN 'no'""",
        "        ELSE 'yes'",
        "      END",
        "    ELSE 'no'",
        """  END AS "prediction\"""",
        "FROM inputs",
    ]


def test_the_text_grows_with_the_nodes():
    for small, large in ((10, 40), (50, 300)):
        sizes = [len(export_sql(chain(depth)[0], proba=True).split()) / depth for depth in (small, large)]
        assert sizes[1] < 1.1 * sizes[0]


def test_a_search_and_a_selection_are_looked_through():
    _, _, X = sparse_fitted()
    y = X["x7"] + X["x3"] > 0.3
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 3]}, cv=2)
    assert_agrees(engines.DuckDB(), make_pipeline(SelectKBest(k=3), search).fit(X, y), X)


def test_a_column_transformer_that_only_passes_columns_on_is_looked_through():
    _, _, X = sparse_fitted()
    y = X["x7"] + X["x3"] > 0.3
    for table, kept in ((X.add_prefix("c"), ["cx7", "cx3"]), (X.to_numpy(), [7, 3])):
        steps = make_column_transformer(("passthrough", kept), ("drop", [0]), (SelectKBest(k=1), [4, 5]))
        pipeline = make_pipeline(steps, DecisionTreeClassifier()).fit(table, y)
        assert_agrees(engines.SQLite(), pipeline, table, table if hasattr(table, "columns") else X)
    steps.set_params(remainder=StandardScaler())
    with pytest.raises(ValueError, match="changes the values"):
        export_sql(pipeline.fit(table, y))


# How a column is stored


def file_table(seed, n_rows=120):
    """Return a file's cells, and the types that someone would declare for them."""
    random = np.random.default_rng(seed)

    def drawn(*values):
        return random.choice(values, n_rows)

    days = pd.Timestamp("1965-01-01") + pd.to_timedelta(random.integers(0, 4_000, n_rows), "D")
    money = random.integers(-3_000, 3_000, n_rows) * 1.25
    columns = {
        "answer": (drawn(*[("yes", "no"), ("TRUE", "FALSE"), ("T", "F")][seed % 3], ""), "boolean"),
        "town": (drawn("a", "A", "é", " a", "O'Hara", "NA", ""), "text"),
        "zip": (drawn("007", "012", "345", "9"), "text"),
        "kg": (drawn("-1.5", "0.1", "93.65", "93.7", "1e3", ""), "real"),
        "count": (drawn("1", "2", "10", "NA", "?", ""), "text"),
        "price": ([f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})" for x in money], "text"),
        "rate": (drawn("4%", "40%", "12.5%", "7.3%", ""), "text"),
        "born": (days.strftime("%Y-%m-%d"), "date"),
        "seen": ((days + pd.to_timedelta(money, "min")).strftime("%Y-%m-%d %H:%M:%S"), "timestamp"),
        "paid": ([f"{day.month}/{day.day}/{day.year}" for day in days + pd.Timedelta(days=20_000)], "text"),
    }
    return {name: list(cells) for name, (cells, _) in columns.items()}, {
        n: t for n, (_, t) in columns.items()
    }


@pytest.fixture(scope="module")
def fitted_on_file(tmp_path_factory):
    """Return a function from a seed to a file, its types, and the commands' model and answer."""

    @cache
    def fit(seed):
        cells, types = file_table(seed)
        frame, random = pd.DataFrame(cells), np.random.default_rng(seed)
        data, model, scored = (tmp_path_factory.mktemp("file") / name for name in ("a.csv", "m", "b.csv"))
        frame.assign(y=random.normal(size=len(frame))).to_csv(data, index=False)
        # With one feature drawn for each node, a small tree reads every column.
        options = f"--target y --pruning none --max-depth 9 --set max_features=1 --output {model}"
        assert run(["fit", str(data), *options.split()]) == 0
        assert run(["predict", str(model), str(data), "--output", str(scored)]) == 0
        assert load(model).feature_importances_.all()
        return data, {**types, "y": "real"}, load(model), pd.read_csv(scored)["prediction"]

    return fit


@on_engines(("duckdb sqlite", range(N_FILES)), ("postgres mysql clickhouse", range(1, N_FILES, 2)))
def test_a_file_gets_the_command_lines_predictions(engine, name, fitted_on_file):
    path, types, model, predicted = fitted_on_file(seed := name)
    engine.load_csv(path, dict.fromkeys(types, "text") if engine.dialect == "sqlite" and seed % 2 else types)
    found = engine.run(export_sql(model, dialect=engine.dialect))["prediction"]
    np.testing.assert_allclose(found, predicted, rtol=1e-12)


def test_text_that_cannot_be_read_stops_the_query(engine):
    for column, text in (([1, 2], "1 kg"), (pd.to_datetime(["2024-01-01", "2024-03-01"]), "2/1/24")):
        engine.load(pd.DataFrame({"x": [text]}))
        with pytest.raises(Exception, match=r"(?i)column x|1 kg|timestamp"):
            engine.run(export_sql(_tree_on(x=column), dialect=engine.dialect))


def test_text_is_compared_exactly_under_any_collation(engine, form):
    X = pd.DataFrame({"x": ["a", "A", "a ", "á", "b\\", "b\\'"]})
    collation = {"duckdb": "COLLATE NOCASE.NOACCENT", "sqlite": "COLLATE NOCASE"}.get(engine.dialect, "")
    engine.load(X, "plain")
    engine.execute("DROP TABLE IF EXISTS data")
    engine.execute(f"CREATE TABLE data (x TEXT {collation})")
    engine.execute("INSERT INTO data SELECT x FROM plain")
    assert_agrees(engine, _tree_on(**X), X, table=False)


def test_a_name_stays_a_name(engine):
    X = pd.DataFrame({"a\\": [1, 1, 2, 2], "`\"\\'; --": ["p", "q", "p", "q"]})
    assert_agrees(engine, _tree_on(**X), X)


@on_engines(("postgres", ["ab      ", "ab"]))
def test_a_padded_column_is_read_as_it_was_in_training(engine, name):
    engine.execute("DROP TABLE IF EXISTS data; CREATE TABLE data (x CHAR(8))")
    engine.execute("INSERT INTO data VALUES ('ab'), ('abcdefgh'), (NULL)")
    X = pd.DataFrame({"x": [name, "abcdefgh", None]})
    assert_agrees(engine, _tree_on(**X), X, table=False)


@on_engines(("mysql", ["J48"]))
def test_times_with_a_zone_need_a_mysql_session_in_utc(engine, name):
    X = pd.DataFrame({"x": pd.to_datetime([0, 3_600], unit="s", utc=True) + pd.Timedelta(days=1)})
    engine.load(X)
    engine.execute("SET time_zone = '+09:00'")
    try:
        with pytest.raises(Exception, match="SET time_zone"):
            engine.run(export_sql(_tree_on(**X), dialect="mysql"))
    finally:
        engine.execute("SET time_zone = '+00:00'")


def test_float32_values_get_the_answers_of_the_float64_ones(engine, form):
    model, X = on_thresholds()
    assert_agrees(engine, model, X, X if engine.dialect == "sqlite" else X.astype(np.float32))
    narrow = X.astype(np.float32)
    model = clone(model).fit(narrow, model.predict(X))
    assert_agrees(engine, model, narrow, narrow.astype(float))


def test_thresholds_are_short(engine):
    for dtype in (np.float64, np.float32):
        query = export_sql(_tree_on(x=dtype([93.65, 93.7])), dialect=engine.dialect)
        assert re.findall(r"<= (\S+)", query)[0] == "93.675"


def test_an_ordered_column_is_ranked_once(engine, form):
    levels = [f"level {i}" for i in range(60)]
    X = pd.DataFrame({"x": pd.Categorical(levels, levels, ordered=True)})
    model = DecisionTreeRegressor(max_depth=3).fit(X, np.sqrt(np.arange(60)))
    assert export_sql(model, dialect=engine.dialect).count("'level 7'") == 1
    assert_agrees(engine, model, pd.DataFrame({"x": [*levels, "other", None]}), leaf=True)


def test_a_loaded_model_gives_the_same_answers(tmp_path):
    model, X = fitted("one vs rest")
    model.save(tmp_path / "m")
    assert_agrees(engines.DuckDB(), load(tmp_path / "m"), X)


def test_only_the_categories_that_a_split_names_are_written(form):
    query = export_sql(one_named_category(), dialect="sqlite")
    assert "'common'" in query and "@" not in query


def _tree_on(**columns):
    X = pd.DataFrame(columns)
    return DecisionTreeRegressor().fit(X, np.arange(len(X), dtype=float))


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: _tree_on(x=[1, 2]), {"dialect": "oracle"}, "dialect must be"),
        (lambda: _tree_on(x=[1, 2]), {"dialect": "tableau"}, "dialect must be"),
        (lambda: _tree_on(x=[1, 2]), {"leaf": True, "keep": "leaf"}, "same name"),
        (lambda: fitted("forest")[0], {"leaf": True}, "single tree"),
        (lambda: _tree_on(x=[1, 2]), {"proba": True}, "is a regressor"),
        (lambda: _tree_on(x=[1, 2]), {"keep": ["prediction"]}, "same name"),
        (lambda: _tree_on(x=[1, 2]), {"table": ""}, "empty names"),
        (lambda: _tree_on(a=[1, 1, 2, 2], A=[1, 2, 1, 2]), {}, "'a' and 'A'"),
        (lambda: _tree_on(x=["a\0", "b"]), {}, "NUL"),
        (lambda: _tree_on(x=["a", 1]), {}, r"'x' holds both.*astype\(str\)"),
        (lambda: _tree_on(x=pd.to_timedelta([1, 2], "s")), {"dialect": "sqlite"}, "'x'.*total_seconds"),
        (lambda: chain(41)[0], {"dialect": "clickhouse"}, "Prune it"),
        (
            lambda: make_pipeline(StandardScaler(), DecisionTreeRegressor()).fit([[1], [2]], [1, 2]),
            {},
            r"'standardscaler' changes the values.*pipeline\[-1\]",
        ),
        (DecisionTreeRegressor, {}, "not fitted"),
    ],
)
def test_what_cannot_be_written_is_refused(make, options, message):
    with pytest.raises(ValueError, match=message):
        export_sql(make(), **options)


def test_without_sqlglot_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ImportError, match=r"pip install sqlglot$"):
        export_sql(chain(12)[0])
