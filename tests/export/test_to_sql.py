"""`export_sql`, in DuckDB, SQLite and PostgreSQL."""

import datetime
import sys

import numpy as np
import pandas as pd
import pytest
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
)
from tests.helpers import engines
from tests.helpers.export_cases import (
    MODELS,
    answers,
    assert_predicts,
    chain,
    fitted,
    sparse_fitted,
    with_threshold,
)

sqlglot = pytest.importorskip("sqlglot")


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres"])
def engine(request):
    if request.param == "postgres":
        with engines.postgres() as server:
            yield server
    else:
        yield {"duckdb": engines.DuckDB, "sqlite": engines.SQLite}[request.param]()


@pytest.fixture(params=["cases", "walk"])
def form(request, monkeypatch):
    if request.param == "walk":
        monkeypatch.setattr("jaxtree._export.to_sql._MAX_VALUES", 0)


def assert_agrees(engine, model, X, table=None):
    engine.load(X if table is None else table)
    for proba in (False, True)[: 1 + hasattr(model, "predict_proba")]:
        result = engine.run(export_sql(model, dialect=engine.dialect, proba=proba))
        for suffix, predicted, classes, probabilities in answers(model, X):
            assert_predicts(result.pop(f"prediction{suffix}"), predicted, classes is not None)
            if proba:
                found = np.column_stack([result.pop(f"p{suffix}_{label}") for label in classes])
                np.testing.assert_allclose(found, probabilities, rtol=0, atol=1e-14)
        assert list(result) == []


@pytest.mark.parametrize("name", MODELS)
def test_every_sample_gets_the_models_prediction(engine, name):
    assert_agrees(engine, *fitted(name, durations=engine.dialect != "sqlite"))


@pytest.mark.parametrize(
    "name", ["subsets", "learned", "J48", "fractional forest", "costs of two", "two means"]
)
@pytest.mark.parametrize("form", ["walk"], indirect=True)
def test_so_it_does_from_a_table_of_branches(engine, form, name):
    assert_agrees(engine, *fitted(name, durations=engine.dialect != "sqlite"))


@pytest.mark.parametrize("name", ["subsets", "forest"])
def test_a_wrappers_threshold_decides(engine, name):
    assert_agrees(engine, *with_threshold(name, durations=engine.dialect != "sqlite"))


@pytest.mark.parametrize("depth", [12, 13, 40, 300])
def test_no_tree_is_too_deep(engine, depth):
    model, X = chain(depth)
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
    nan = "NULL" if engine.dialect == "sqlite" else "'NaN'"  # SQLite has none
    engine.connection.execute(f"UPDATE data SET x = {nan}, code = {nan}")
    assert engine.run(export_sql(model, dialect=engine.dialect))["prediction"].tolist() == [4] * 4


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
    schema = "public" if engine.dialect == "postgres" else "main"
    assert list(engine.run(export_sql(model, f"{schema}.inputs", dialect=engine.dialect, keep="id"))) == [
        "id",
        "prediction",
    ]


def test_a_column_that_the_table_lacks_is_an_error(engine):
    engine.load(pd.DataFrame({"other": [1]}))
    with pytest.raises(Exception, match=r"(?i)column.*x|x.*column"):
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


@pytest.mark.parametrize("dialect", ["bigquery", "mysql", "snowflake", "spark", "tsql"])
def test_other_dialects_get_the_same_text_values(dialect):
    model, _ = fitted("one vs rest", durations=False)

    def texts(dialect):
        query = sqlglot.parse_one(export_sql(model, dialect=dialect), read=dialect)
        return {literal.this for literal in query.find_all(sqlglot.exp.Literal) if literal.is_string}

    assert texts(dialect) == texts("duckdb") - {"NaN"}


def test_a_search_and_a_selection_are_looked_through():
    _, _, X = sparse_fitted()
    y = X["x7"] + X["x3"] > 0.3
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 3]}, cv=2)
    assert_agrees(engines.DuckDB(), make_pipeline(SelectKBest(k=3), search).fit(X, y), X)


def _tree_on(**columns):
    X = pd.DataFrame(columns)
    return DecisionTreeRegressor().fit(X, np.arange(len(X), dtype=float))


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: _tree_on(x=[1, 2]), {"dialect": "oracel"}, "dialect must be"),
        (lambda: _tree_on(x=[1, 2]), {"proba": True}, "is a regressor"),
        (lambda: _tree_on(x=[1, 2]), {"keep": ["prediction"]}, "same name"),
        (lambda: _tree_on(x=[1, 2]), {"table": ""}, "empty names"),
        (lambda: _tree_on(a=[1, 1, 2, 2], A=[1, 2, 1, 2]), {}, "'a' and 'A'"),
        (lambda: _tree_on(x=["a\0", "b"]), {}, "NUL"),
        (lambda: _tree_on(x=["a", 1]), {}, r"'x' holds both.*astype\(str\)"),
        (lambda: _tree_on(x=pd.to_timedelta([1, 2], "s")), {"dialect": "sqlite"}, "'x'.*total_seconds"),
        (lambda: chain(41)[0], {"dialect": "mysql"}, "Prune it"),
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
