"""Time extra trees beside scikit-learn's, and Gini as a user writes it beside the built-in one.

Run `python -m benchmarks.learning_speed`. jaxtree's times are warm. Both libraries use every core.
"""

from __future__ import annotations

import argparse
from functools import partial

import numpy as np
import sklearn.ensemble

import jaxtree
from benchmarks.pruning_speed import report, seconds
from benchmarks.tables import higgs_like


class Gini(jaxtree.Criterion):
    def sums(self, y):
        return [y == label for label in range(y.max() + 1)]

    def value(self, sums, xp):
        return sums / sums.sum(axis=0)

    def impurity(self, sums, xp):
        return 1 - (self.value(sums, xp) ** 2).sum(axis=0)


def time_extra_trees(scale: float) -> None:
    for name, n_classes, n_trees in ("ExtraTreesClassifier", 2, 24), ("ExtraTreesRegressor", 0, 8):
        table = higgs_like(int(200_000 * scale), n_classes)
        ours = getattr(jaxtree, name)(n_trees, random_state=0)
        theirs = getattr(sklearn.ensemble, name)(n_trees, random_state=0, n_jobs=-1)
        our_time = seconds(partial(ours.fit, table.X, table.y), 1)
        their_time = seconds(partial(theirs.fit, table.X, table.y), 1, warm_up=False)
        our_score, their_score = (model.score(table.X_held_out, table.y_held_out) for model in (ours, theirs))
        work = f"{name}, {n_trees} trees, {len(table.y):,} rows (score {our_score:.4f})"
        report(work, our_time, f"scikit-learn (score {their_score:.4f})", their_time, 1 / 3)


def time_own_criterion(scale: float) -> None:
    table = higgs_like(int(1_000_000 * scale))
    for depth in (10, None):
        models = [jaxtree.DecisionTreeClassifier(criterion=own, max_depth=depth) for own in (Gini(), "gini")]
        own, built_in = (seconds(partial(model.fit, table.X, table.y), 2) for model in models)
        is_same = np.array_equal(*(model.tree_.threshold for model in models))
        work = f"A user's Gini, {len(table.y):,} rows, max_depth={depth}"
        report(f"{work} ({'the same' if is_same else 'another'} tree)", own, '"gini"', built_in, 2)


CASES = {"extra-trees": time_extra_trees, "criterion": time_own_criterion}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learning_speed", description=__doc__)
    parser.add_argument("--only", choices=CASES, action="append", help="default: all")
    parser.add_argument("--quick", action="store_true", help="a twentieth of the rows, to see that it works")
    arguments = parser.parse_args()
    print("| Work | jaxtree | Beside | Ratio of times | Target, at most |\n|---|---|---|---|---|")
    for name in arguments.only or CASES:
        CASES[name](0.05 if arguments.quick else 1)


if __name__ == "__main__":
    main()
