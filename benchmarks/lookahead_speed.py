"""Time lookahead: beside the optimal trees of ConTree, and beside scikit-learn's greedy fit on a large table.

Run `python -m benchmarks.lookahead_speed`. ConTree (`pip install pycontree`) finds the fewest training
errors, while lookahead lowers the Gini impurity.
"""

from __future__ import annotations

import argparse
from functools import partial

import numpy as np
import pandas as pd
import sklearn.tree

from benchmarks.pruning_speed import seconds
from benchmarks.small_trees import LOOKAHEAD, OF_CLASSES, read_tasks
from benchmarks.tables import higgs_like
from jaxtree import DecisionTreeClassifier

NUMERIC_TABLES = ("breast cancer", "digits", "diamond cuts", "spam")


def beside_optimal(time_limit: float) -> None:
    from pycontree import ConTree

    print("| Training errors; time | greedy | lookahead | ConTree |\n|---|---|---|---|")
    for task in read_tasks({name: OF_CLASSES[name] for name in NUMERIC_TABLES}, 1):
        X, y = pd.get_dummies(task.X).to_numpy(np.float64), np.unique(task.y, return_inverse=True)[1]
        for depth in (3, 4):
            cells = []
            for model in (
                DecisionTreeClassifier(max_depth=depth, backend="numpy"),
                DecisionTreeClassifier(max_depth=depth, lookahead=LOOKAHEAD, backend="numpy"),
                ConTree(max_depth=depth, time_limit=time_limit),
            ):
                took = seconds(partial(model.fit, X, y), 1, warm_up=False)
                was_stopped = isinstance(model, ConTree) and took >= time_limit
                cells.append(f"{np.sum(model.predict(X) != y):,}; {took:.2g} s" + ", stopped" * was_stopped)
            print(f"| {task.name}, depth {depth} |", " | ".join(cells), "|", flush=True)


def beside_greedy(n_rows: int) -> None:
    table = higgs_like(n_rows)
    ours = DecisionTreeClassifier(max_depth=4, lookahead=LOOKAHEAD)
    print(f"\n| {n_rows:,} × {table.X.shape[1]}, depth 4 | Time | Training accuracy |\n|---|---|---|")
    for name, model in {
        f"jaxtree, lookahead={LOOKAHEAD}, first fit": ours,
        f"jaxtree, lookahead={LOOKAHEAD}, second fit": ours,
        "scikit-learn, greedy": sklearn.tree.DecisionTreeClassifier(max_depth=4, random_state=0),
    }.items():
        took = seconds(partial(model.fit, table.X, table.y), 1, warm_up=False)
        print(f"| {name} | {took:.3g} s | {model.score(table.X, table.y):.4f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lookahead_speed", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the large table; 0 leaves it out")
    parser.add_argument(
        "--time-limit", type=float, default=6, help="ConTree's seconds for a tree; 0 leaves it out"
    )
    options = parser.parse_args()
    if options.time_limit:
        beside_optimal(options.time_limit)
    if options.rows:
        beside_greedy(options.rows)


if __name__ == "__main__":
    main()
