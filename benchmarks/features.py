"""Time extra trees, a user's criterion and Shapley values, each beside its nearest peer.

jaxtree's fits are warm, and both sides use every core. The first call of `shap_values` includes compiling,
unless the cache has the kernel.
"""

from __future__ import annotations

import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import sklearn.ensemble

import jaxtree
from benchmarks.race import seconds, usable_cores, warm_seconds
from benchmarks.report import COMPARISON, VERDICTS, duration, print_comparison, print_header, print_row
from benchmarks.tables import higgs_like

SHAP_SPEED_UP = 2  # the target for a first call


class Gini(jaxtree.Criterion):
    def sums(self, y):
        return [y == label for label in range(y.max() + 1)]

    def value(self, sums, xp):
        return sums / sums.sum(axis=0)

    def impurity(self, sums, xp):
        return 1 - (self.value(sums, xp) ** 2).sum(axis=0)


def time_extra_trees(scale: float) -> None:
    print_header(*COMPARISON)
    for name, n_classes, n_trees in ("ExtraTreesClassifier", 2, 24), ("ExtraTreesRegressor", 0, 8):
        table = higgs_like(int(200_000 * scale), n_classes)
        ours = getattr(jaxtree, name)(n_trees, random_state=0)
        theirs = getattr(sklearn.ensemble, name)(n_trees, random_state=0, n_jobs=-1)
        our_time = warm_seconds(ours.fit, table.X, table.y, repeats=1)
        their_time = seconds(theirs.fit, table.X, table.y)
        our_score, their_score = (model.score(table.X_held_out, table.y_held_out) for model in (ours, theirs))
        work = f"{name}, {n_trees} trees, {len(table.y):,} rows (score {our_score:.4f})"
        print_comparison(work, our_time, f"scikit-learn (score {their_score:.4f})", their_time, 1 / 2)


def time_own_criterion(scale: float) -> None:
    print_header(*COMPARISON)
    table = higgs_like(int(1_000_000 * scale))
    for depth in (10, None):
        models = [jaxtree.DecisionTreeClassifier(criterion=own, max_depth=depth) for own in (Gini(), "gini")]
        own, built_in = (warm_seconds(model.fit, table.X, table.y, repeats=2) for model in models)
        is_same = np.array_equal(*(model.tree_.threshold for model in models))
        work = f"A user's Gini, {len(table.y):,} rows, max_depth={depth}"
        print_comparison(f"{work} ({'the same' if is_same else 'another'} tree)", own, '"gini"', built_in, 2)


def time_shap_values(scale: float) -> None:
    print_header("Model of depth 10", "Rows", "First call", "Second call", "shap", "Speed-up", "Largest gap")
    forest = jaxtree.RandomForestClassifier(10, max_depth=10, random_state=0)
    for title, model, n_classes, n_rows in [
        ("Classifier", jaxtree.DecisionTreeClassifier(max_depth=10), 2, 100_000),
        ("Regressor", jaxtree.DecisionTreeRegressor(max_depth=10), 0, 100_000),
        ("Forest of 10", forest, 2, 10_000),
    ]:
        table = higgs_like(int(100_000 * scale), n_classes)
        _compare_with_shap(title, model.fit(table.X, table.y), table.X[: int(n_rows * scale)])


def _compare_with_shap(title, model, X: np.ndarray) -> None:
    import shap

    explainer, values = shap.TreeExplainer(model.to_sklearn()), {}

    def ours() -> None:
        values["ours"] = model.shap_values(X)

    def theirs() -> None:
        with ThreadPoolExecutor(usable_cores()) as pool:  # shap has no threads of its own
            parts = np.array_split(X, usable_cores())
            results = pool.map(lambda part: explainer.shap_values(part, check_additivity=False), parts)
            values["theirs"] = np.concatenate(list(results))

    first, second, peer = (seconds(work) for work in (ours, ours, theirs))
    n_leaves = sum(tree.get_n_leaves() for tree in getattr(model, "estimators_", [model]))
    print_row(
        f"{title}, {n_leaves:,} leaves",
        f"{len(X):,}",
        *map(duration, (first, second, peer)),
        f"{peer / first:.2g}× (target {SHAP_SPEED_UP}×, {VERDICTS[peer >= SHAP_SPEED_UP * first]})",
        f"{abs(values['ours'] - values['theirs']).max():.0e}",
    )


PARTS = {"extra-trees": time_extra_trees, "criterion": time_own_criterion, "shap": time_shap_values}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks features", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="default: all")
    parser.add_argument("--quick", action="store_true", help="a twentieth of the rows, to see that it works")
    arguments = parser.parse_args()
    for name in arguments.only or PARTS:
        PARTS[name](0.05 if arguments.quick else 1)
