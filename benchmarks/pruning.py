"""Compare the pruning methods by held-out score, and time them beside scikit-learn and Weka.

`methods` gives means over seeded splits of real tables, with a quarter of the rows held out, so its figures
are the same on every machine. The other parts are timed: jaxtree's times are warm, and the best of three.
"""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn.tree
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.race import seconds, warm_seconds
from benchmarks.report import COMPARISON, print_comparison, print_header, print_row
from benchmarks.tables import higgs_like, read_flights, read_real
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, J48Classifier
from jaxtree._prune import weakest_link_path

WEKA = Path("/usr/share/java/weka.jar")
METHODS: dict[str, dict[str, Any]] = {
    "no pruning": {},
    '`"pre"`': {"pruning": "pre"},
    '`"reduced_error"`': {"pruning": "reduced_error"},
    '`"reduced_error"`, Brier': {"pruning": "reduced_error", "pruning_loss": "brier"},
    '`"cost_complexity"`': {"pruning": "cost_complexity"},
    '`"cost_complexity"`, `one_se`': {"pruning": "cost_complexity", "one_se": True},
    '`"cost_complexity"`, error rate': {"pruning": "cost_complexity", "pruning_loss": "error"},
    '`"pessimistic"`': {"pruning": "pessimistic"},
}


class Task(NamedTuple):
    name: str
    metric: str
    X: pd.DataFrame
    y: pd.Series
    n_splits: int


def read_tasks(scale: float) -> list[Task]:
    def task(name: str, metric: str, frame: pd.DataFrame, target: str, n_splits: int) -> Task:
        frame = frame if scale == 1 else frame.sample(max(int(scale * len(frame)), 200), random_state=0)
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


def compare_methods(scale: float) -> None:
    warnings.filterwarnings("ignore", category=UserWarning)  # such as of the flights' many tail numbers
    columns = {}
    for task in read_tasks(scale):
        title = f"{task.name}: {len(task.y):,} rows, {task.metric}"
        columns[title] = {name: measure(model, task) for name, model in models_for(task).items()}
    table = pd.DataFrame(columns).fillna("")
    print_header("Held-out score (leaves)", *table.columns)
    for name, cells in table.iterrows():
        print_row(name, *cells)


def time_path(scale: float) -> None:
    print_header(*COMPARISON)
    table = higgs_like(int(1_000_000 * scale))
    tree = DecisionTreeClassifier().fit(table.X, table.y).tree_
    ours = warm_seconds(weakest_link_path, tree)
    # Both libraries' public methods grow the tree too, so the paths are timed through private functions.
    theirs = sklearn.tree.DecisionTreeClassifier(random_state=0).fit(table.X, table.y)
    their_time = seconds(sklearn.tree._tree.ccp_pruning_path, theirs.tree_)
    peer = f"scikit-learn, {theirs.get_n_leaves():,} leaves"
    print_comparison(f"The whole path, {tree.n_leaves:,} leaves", ours, peer, their_time, 0.25)


def time_cross_validation(scale: float) -> None:
    print_header(*COMPARISON)
    table = higgs_like(int(1_000_000 * scale))
    for depth in (10, None):
        plain = DecisionTreeClassifier(max_depth=depth)
        pruned = DecisionTreeClassifier(max_depth=depth, pruning="cost_complexity", random_state=0)
        one, all_folds = (warm_seconds(model.fit, table.X, table.y) for model in (plain, pruned))
        work = f"Five-fold choice of alpha, {len(table.y):,} rows, max_depth={depth}"
        print_comparison(work, all_folds, "one fit", one, 7)


def time_j48(scale: float) -> None:
    print_header(*COMPARISON)
    if not (WEKA.exists() and shutil.which("java")):
        print("| J48 | | skipped: weka is not installed | | |")
        return
    table = higgs_like(int(200_000 * scale))
    model = J48Classifier(max_bins=None)
    ours = warm_seconds(model.fit, table.X, table.y)
    with tempfile.TemporaryDirectory() as folder:
        header = [f"@attribute x{i} numeric" for i in range(table.X.shape[1])]
        for name, X, y in [("train", table.X, table.y), ("test", table.X_held_out, table.y_held_out)]:
            with open(Path(folder, f"{name}.arff"), "w") as file:
                print("@relation table", *header, "@attribute y {0,1}", "@data", sep="\n", file=file)
                pd.DataFrame(X).assign(y=y).to_csv(file, header=False, index=False)
        command = ["java", "-cp", WEKA, "weka.classifiers.trees.J48", "-t", "train.arff", "-T", "test.arff"]
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout

    def reported(label: str) -> float:
        return float(re.findall(rf"{label}\s*:?\s*([\d.]+)", output)[-1])

    accuracy = np.mean(model.predict(table.X_held_out) == table.y_held_out)
    their_accuracy = reported("Correctly Classified Instances") / len(table.y_held_out)
    work = f"J48, {len(table.y):,} rows, unbinned ({model.get_n_leaves():,} leaves, accuracy {accuracy:.4f})"
    peer = f"Weka ({reported('Number of Leaves'):,.0f} leaves, accuracy {their_accuracy:.4f})"
    print_comparison(work, ours, peer, reported("Time taken to build model"), 0.1)


PARTS = {"methods": compare_methods, "path": time_path, "cv": time_cross_validation, "j48": time_j48}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks pruning", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="default: all")
    parser.add_argument("--quick", action="store_true", help="a twentieth of the rows, to see that it works")
    arguments = parser.parse_args()
    for name in arguments.only or PARTS:
        PARTS[name](0.05 if arguments.quick else 1)
