"""Time `shap_values` beside shap.TreeExplainer, on the same trees and rows.

Run `python -m benchmarks.explaining`. A first call includes compiling, unless the cache has the kernel.
"""

from __future__ import annotations

import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import shap

from benchmarks.pruning_speed import seconds
from benchmarks.tables import higgs_like
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from jaxtree._runtime.threads import count_threads

TARGET = 2  # times shap's speed


def compare(title: str, model: DecisionTreeClassifier, n_classes: int, n_rows: int) -> None:
    table = higgs_like(100_000, n_classes)
    X, results = table.X[:n_rows], {}
    peer = shap.TreeExplainer(model.fit(table.X, table.y).to_sklearn())

    def ours() -> None:
        results["ours"] = model.shap_values(X)

    def theirs() -> None:
        with ThreadPoolExecutor(n_threads := count_threads(None)) as pool:  # it has no threads of its own
            parts = pool.map(
                lambda X: peer.shap_values(X, check_additivity=False), np.array_split(X, n_threads)
            )
            results["theirs"] = np.concatenate(list(parts))

    first, later, peers = (seconds(work, 1, warm_up=False) for work in (ours, ours, theirs))
    n_leaves = sum(tree.n_leaves for tree in model._trees)
    gap = abs(results["ours"] - results["theirs"]).max()
    verdict = "met" if peers >= TARGET * first else "missed"
    print(
        f"| {title}, {n_leaves:,} leaves | {n_rows:,} | {first:.3g} s | {later:.3g} s | {peers:.3g} s "
        f"| {peers / first:.2g}×, {verdict} | {gap:.0e} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.explaining", description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="to explain; a tenth for the forest")
    n_rows = parser.parse_args().rows
    print(
        f"| Model of depth 10 | Rows | First call | Second | shap | First call, for {TARGET}× | Largest gap |"
    )
    print("|---|---|---|---|---|---|---|")
    compare("Classifier", DecisionTreeClassifier(max_depth=10), 2, n_rows)
    compare("Regressor", DecisionTreeRegressor(max_depth=10), 0, n_rows)
    compare("Forest of 10", RandomForestClassifier(10, max_depth=10, random_state=0), 2, n_rows // 10)


if __name__ == "__main__":
    main()
