"""The short programs that `first_runs` times in fresh processes, written as a new user would write them.

Each imports only what it needs, and finds its table in the working folder. Some print the time of one step.
"""

from __future__ import annotations

import sys
import time
from importlib import import_module
from typing import Any


def _read_table() -> tuple[Any, Any]:
    import pandas as pd

    return pd.read_pickle("mixed.pickle")


def _make_tree(learner: str, **parameters: Any) -> Any:
    if learner == "jaxtree":
        from jaxtree import DecisionTreeClassifier
    else:
        from sklearn.tree import DecisionTreeClassifier
    return DecisionTreeClassifier(random_state=0, **parameters)


def _make_encoder() -> Any:
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.preprocessing import OrdinalEncoder

    ranks = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    texts = make_column_selector(dtype_exclude="number")
    return make_column_transformer((ranks, texts), remainder="passthrough")


def _make_model(learner: str) -> Any:
    """Return a model that takes text and missing values."""
    if learner == "jaxtree":
        return _make_tree(learner)
    from sklearn.pipeline import Pipeline

    return Pipeline([("encoder", _make_encoder()), ("tree", _make_tree(learner))])


def fit_and_predict(learner: str) -> None:
    X, y = _read_table()
    _make_model(learner).fit(X, y).predict(X)


def grid_search(learner: str, n_jobs: int) -> None:
    """Search sixteen candidates on five folds."""
    from sklearn.model_selection import GridSearchCV

    step = "" if learner == "jaxtree" else "tree__"
    grid = {f"{step}max_depth": [3, 5, 8, None], f"{step}min_samples_leaf": [1, 5, 20, 50]}
    GridSearchCV(_make_model(learner), grid, cv=5, n_jobs=n_jobs, error_score="raise").fit(*_read_table())


def boost(learner: str) -> None:
    """AdaBoost itself takes neither text nor NaN, so both learners get the same numbers."""
    import numpy as np
    from sklearn.ensemble import AdaBoostClassifier

    X, y = _read_table()
    X = np.nan_to_num(_make_encoder().fit_transform(X), nan=-9)
    model = AdaBoostClassifier(_make_tree(learner, max_depth=1), n_estimators=50, random_state=0)
    start = time.perf_counter()
    model.fit(X, y)
    print(time.perf_counter() - start)


def first_large_fit(learner: str, n_threads: int) -> None:
    import numpy as np

    from benchmarks.learners import LEARNERS, Settings
    from benchmarks.tables import Table

    table = Table(np.load("X.npy"), np.load("y.npy"), None, np.empty(0))
    model = LEARNERS[learner](Settings(False, 10, None, n_threads))
    if "jax" in sys.modules:
        raise RuntimeError("JAX was imported before the clock started")
    start = time.perf_counter()
    model.fit(table)
    print(time.perf_counter() - start)


def first_full_tree(learner: str) -> None:
    """Fit a full tree on a pickled table. scikit-learn's time includes its encoder."""
    import pandas as pd
    from sklearn.pipeline import make_pipeline

    X, y = pd.read_pickle("table.pickle")
    module = import_module("jaxtree" if learner == "jaxtree" else "sklearn.tree")
    model = module.DecisionTreeRegressor() if y.dtype.kind == "f" else module.DecisionTreeClassifier()
    if learner != "jaxtree" and isinstance(X, pd.DataFrame):
        model = make_pipeline(_make_encoder(), model)
    start = time.perf_counter()
    model.fit(X, y)
    print(time.perf_counter() - start)


def save(learner: str) -> None:
    import joblib

    model = _make_model(learner).fit(*_read_table())
    if learner == "jaxtree":
        model.save("model.jaxtree")
    else:
        joblib.dump(model, "model.joblib")


def load_and_predict(learner: str) -> None:
    if learner == "jaxtree":
        import jaxtree

        model = jaxtree.load("model.jaxtree")
    else:
        import joblib

        model = joblib.load("model.joblib")
    model.predict(_read_table()[0].head(1))


if __name__ == "__main__":
    name, learner, *numbers = sys.argv[1:]
    globals()[name](learner, *map(int, numbers))
