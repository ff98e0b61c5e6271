"""Compare the pruning methods on real tables, by size and held-out score.

Run `python -m benchmarks.pruning_methods`. Each cell is a mean over seeded splits, with a quarter of the
rows held out. Nothing is timed, so the figures are the same on every machine.
"""

from __future__ import annotations

import argparse
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.tables import read_flights, read_real
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, J48Classifier

METHODS: dict[str, dict[str, Any]] = {
    "no pruning": {},
    '`"pre"`': {"pruning": "pre"},
    '`"reduced_error"`': {"pruning": "reduced_error"},
    '`"reduced_error"`, Brier': {"pruning": "reduced_error", "pruning_loss": "brier"},
    '`"cost_complexity"`': {"pruning": "cost_complexity"},
    '`"cost_complexity"`, `one_se`': {"pruning": "cost_complexity", "one_se": True},
    '`"cost_complexity"`, Brier': {"pruning": "cost_complexity", "pruning_loss": "brier"},
    '`"pessimistic"`': {"pruning": "pessimistic"},
}


class Task(NamedTuple):
    name: str
    metric: str
    X: pd.DataFrame
    y: pd.Series
    n_splits: int


def read_tasks() -> list[Task]:
    def task(name: str, metric: str, frame: pd.DataFrame, target: str, n_splits: int) -> Task:
        return Task(name, metric, frame.drop(columns=target), frame[target], n_splits)

    flights = read_flights()
    flights["arr_delay"] = flights["arr_delay"] > 90
    return [
        task("penguins", "accuracy", read_real("palmerpenguins", "penguins"), "species", 10),
        task("credit", "accuracy", read_real("modeldata", "credit_data"), "Status", 10),
        task("churn", "accuracy", read_real("modeldata", "mlc_churn"), "churn", 10),
        task("flights", "AUC", flights, "arr_delay", 1),
        task("wages", "R²", read_real("AER", "CPS1988"), "wage", 3),
        task("diamonds", "R²", read_real("ggplot2", "diamonds"), "price", 3),
    ]


def models_for(task: Task) -> dict[str, Any]:
    if task.metric != "R²":
        models = {name: DecisionTreeClassifier(**given, random_state=0) for name, given in METHODS.items()}
        return models | {"`J48Classifier`": J48Classifier()}
    return {
        name: DecisionTreeRegressor(**given, random_state=0)
        for name, given in METHODS.items()
        if "pruning_loss" not in given and given.get("pruning") != "pessimistic"
    }


def measure(model: Any, task: Task) -> str:
    results = []
    for seed in range(task.n_splits):
        X, X_test, y, y_test = train_test_split(task.X, task.y, random_state=seed)
        fitted = clone(model).fit(X, y)
        if task.metric == "AUC":
            score = roc_auc_score(y_test, fitted.predict_proba(X_test)[:, 1])
        else:
            score = fitted.score(X_test, y_test)
        results.append((score, fitted.get_n_leaves()))
    score, leaves = np.mean(results, axis=0)
    return f"{score:.3f} ({leaves:,.0f})"


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.pruning_methods", description=__doc__).parse_args()
    warnings.filterwarnings("ignore", category=UserWarning)  # such as of the flights' many tail numbers
    columns = {}
    for task in read_tasks():
        title = f"{task.name}: {len(task.y):,} rows, {task.metric}"
        columns[title] = {name: measure(model, task) for name, model in models_for(task).items()}
    table = pd.DataFrame(columns).fillna("")
    print("| Held-out score (leaves) |", " | ".join(table.columns), "|")
    print("|---" * (1 + table.shape[1]) + "|")
    for name, cells in table.iterrows():
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
