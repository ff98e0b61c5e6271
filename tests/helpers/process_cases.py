"""What the processes of `test_processes` do. Run as: python -m tests.process_cases ADDRESS RANK FOLDER"""

import json
import os
import signal
import sys
import time
import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, J48Classifier, RandomForestClassifier
from jaxtree._grow.backends.loops import backend as loops
from jaxtree._grow.grower import TreeGrower
from tests.helpers.device_tables import passes_on_numpy, shop_table
from tests.helpers.tables import noisy_table

HEARTBEAT_SECONDS = 10
COMPILED = ("unequal", "binned", "binned, first empty")  # on "loops"; the rest run their passes on NumPy


def fits():
    """By name: an estimator, the arguments of `fit`, and how many rows process 0 has of each."""
    X, labels, values, weights = shop_table()
    X_val, y_val, _, weights_val = shop_table(seed=1)
    shop = {"X": X, "y": labels, "sample_weight": weights}
    validated = {**shop, "X_val": X_val, "y_val": y_val, "sample_weight_val": weights_val}
    # Process 0 lacks a class and a category, and never knows a price.
    is_first = (labels != "low") & (X["town"] != "a") & X["price"].isna()
    order = np.argsort(~is_first.to_numpy(), kind="stable")
    lacking = {"X": X.iloc[order], "y": labels[order], "sample_weight": weights[order]}
    weightless = {**shop, "sample_weight": np.where(np.arange(len(X)) < 100, 0, weights)}
    row = np.arange(len(X))
    texts = {"id": row.astype(str), "note": np.where(row % 3, row, row % 2).astype(str)}
    large = noisy_table(100_000, 2, n_columns=4)
    large.matrix[:, 3] = large.matrix[:, 3] > 0
    large.matrix[[5, 99_998], 3] = 7, 8  # values that the sample may miss
    binned, tree = {"X": large.matrix, "y": large.targets}, DecisionTreeClassifier
    forest = RandomForestClassifier(n_estimators=3, class_weight="balanced_subsample", random_state=0)
    return {
        "unequal": (tree(), shop, 200),
        "lacking": (tree(class_weight="balanced", min_samples_leaf=0.005), lacking, int(is_first.sum())),
        "first empty": (tree(), shop, 0),
        "last empty": (tree(pruning="reduced_error"), validated, len(X)),
        "weightless": (tree(), weightless, 100),
        "pooled": (tree(max_categories=4), shop, 200),
        "rare and identifier": (tree(max_depth=3), {**shop, "X": X.assign(**texts)}, 200),
        "pre": (tree(pruning="pre", pruning_loss="brier"), validated, 200),
        "pre, first empty": (tree(pruning="pre", pruning_loss="brier"), validated, 0),
        "cost complexity": (tree(pruning="cost_complexity"), validated, 200),
        "regressor": (DecisionTreeRegressor(), {**shop, "y": values}, 200),
        "regressor, first empty": (DecisionTreeRegressor(), {**shop, "y": values}, 0),
        "forest, last empty": (forest, shop, len(X)),
        "j48": (J48Classifier(subtree_raising=False), shop, 200),
        "forest": (forest, shop, 200),
        "binned": (tree(max_depth=10), binned, 30_000),
        "binned, first empty": (tree(max_depth=4), binned, 0),
        "binned on arrays": (tree(max_depth=3, backend="arrays"), binned, 50_000),
        "binned by weight": (tree(max_depth=4), {**binned, "sample_weight": np.arange(100_000) % 3}, 30_000),
    }


def mistakes(rank):
    """By name: an estimator, the arguments of `fit`, and words that the error has in every process."""
    X, y, _, _ = shop_table(100, seed=rank)
    tree, many = DecisionTreeClassifier(), 500_001

    def in_last(wrong, right):
        return wrong if rank else right

    return {
        "missing target": (tree, (X, in_last(np.full(100, np.nan), y)), "target is missing"),
        "negative weight": (tree, (X, y, in_last(-np.ones(100), None)), "Negative values"),
        "lengths": (tree, (X, in_last(y[1:], y)), "inconsistent numbers of samples"),
        "fewer columns": (tree, (in_last(X.iloc[:, 1:], X), y), "4 columns in process 0, but 3 in process 1"),
        "other name": (tree, (X.rename(columns=in_last({"age": "Age"}, {})), y), "but 'Age' in process 1"),
        "other type": (tree, (in_last(X.assign(age="old"), X), y), "'age' of X holds numbers in process 0"),
        "other labels": (tree, (X, in_last(np.arange(100) % 2, y)), "y holds text in process 0"),
        "no rows": (tree, (X[:0], y[:0]), "no rows in any process"),
        "no weight": (tree, (X, y, np.zeros(100)), "zero for every row"),
        "bad parameter": (DecisionTreeClassifier(max_depth=in_last(-1, 3)), (X, y), "'max_depth' parameter"),
        "other parameter": (
            DecisionTreeClassifier(max_depth=3 + rank),
            (X, y),
            "max_depth is 3 in process 0",
        ),
        "sparse": (tree, (in_last(sparse.eye(100).tocsr(), X), y), "Sparse X cannot"),
        "held out": (DecisionTreeClassifier(pruning="cost_complexity"), (X, y), "Pass X_val and y_val"),
        "raising": (J48Classifier(), (X, y), "subtree_raising=True cannot"),
        "out of bag": (RandomForestClassifier(oob_score=True), (X, y), "oob_score cannot"),
        "exact bins": (
            DecisionTreeClassifier(max_bins=None),
            (np.zeros((many, 1)), np.arange(many) % 2),
            "max_bins=None takes at most 1,000,000 rows",
        ),
    }


def own_rows(values, rank, n_first):
    """As a file reader would give them: a column with nothing in it has lost its type."""
    values = values[n_first:] if rank else values[:n_first]
    if isinstance(values, pd.DataFrame):
        values = values.assign(**{name: None for name in values if values[name].isna().all()})
    return values


def main(address, rank, folder):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1 + rank)
    jax.distributed.initialize(
        address, 2, rank, coordinator_bind_address=address, heartbeat_timeout_seconds=HEARTBEAT_SECONDS
    )

    def together(estimator):
        return clone(estimator).set_params(device=jax.devices())

    # These come first, so the fits show that an error leaves the processes in step.
    errors = {}
    for name, (estimator, arguments, _) in mistakes(rank).items():
        try:
            together(estimator).fit(*arguments)
        except ValueError as error:
            errors[name] = str(error)
    (folder / f"errors {rank}.json").write_text(json.dumps(errors))

    compiled = loops.LoopsBackend
    for name, (estimator, arguments, n_first) in fits().items():
        loops.LoopsBackend = compiled if name in COMPILED else passes_on_numpy
        own = {key: own_rows(values, rank, n_first) for key, values in arguments.items()}
        model = together(estimator).fit(**own)
        model.save(folder / f"{name} {rank}.jaxtree")
        np.save(folder / f"{name} {rank}.npy", model.predict(arguments["X"][:500]))

    X, y, _, weights = shop_table(seed=rank)
    model = together(RandomForestClassifier(n_estimators=3)).fit(X, y, weights)
    model.save(folder / f"unseeded {rank}.jaxtree")

    # J48 wants a weight of 4 in all, which process 0 never has alone.
    warned = []
    for weight in (1, 3.5):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            own = np.full(len(X), (weight if rank else 1) / len(X))
            together(J48Classifier(subtree_raising=False)).fit(X, y, own)
        warned.append(any("one leaf" in str(warning.message) for warning in caught))
    (folder / f"warned {rank}.json").write_text(json.dumps(warned))

    step = TreeGrower.step

    def die_at_depth_3(grower, state, *others):
        if state.depth == 3:
            (folder / "killed at").write_text(str(time.time()))
            os.kill(os.getpid(), signal.SIGKILL)
        return step(grower, state, *others)

    if rank:
        TreeGrower.step = die_at_depth_3
    together(DecisionTreeClassifier()).fit(X, y, weights).save(folder / f"never {rank}.jaxtree")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
