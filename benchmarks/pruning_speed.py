"""Time pruning: the path beside scikit-learn's, cross-validation beside one fit, and J48 beside Weka.

Run `python -m benchmarks.pruning_speed`. jaxtree's times are warm, and the least of three runs.
"""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.tree

from benchmarks.tables import higgs_like
from jaxtree import DecisionTreeClassifier, J48Classifier
from jaxtree._prune import weakest_link_path

WEKA = Path("/usr/share/java/weka.jar")


def seconds(work: Callable[[], object], repeats: int = 3, warm_up: bool = True) -> float:
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[warm_up:])


def report(work: str, ours: float, peer: str, theirs: float, most: float) -> None:
    verdict = "met" if ours <= most * theirs else "missed"
    print(
        f"| {work} | {ours:.3g} s | {peer}: {theirs:.3g} s | {ours / theirs:.3g} | {most:g}, {verdict} |",
        flush=True,
    )


def time_path(scale: float) -> None:
    table = higgs_like(int(1_000_000 * scale))
    tree = DecisionTreeClassifier().fit(table.X, table.y).tree_
    ours = seconds(lambda: weakest_link_path(tree))
    # scikit-learn's public method grows the tree too, so its path is timed through the function it calls.
    theirs = sklearn.tree.DecisionTreeClassifier(random_state=0).fit(table.X, table.y)
    their_time = seconds(lambda: sklearn.tree._tree.ccp_pruning_path(theirs.tree_), 1, warm_up=False)
    peer = f"scikit-learn, {theirs.get_n_leaves():,} leaves"
    report(f"The whole path, {tree.n_leaves:,} leaves", ours, peer, their_time, 0.25)


def time_cross_validation(scale: float) -> None:
    table = higgs_like(int(1_000_000 * scale))
    for depth in (10, None):
        plain = DecisionTreeClassifier(max_depth=depth)
        pruned = DecisionTreeClassifier(max_depth=depth, pruning="cost_complexity", random_state=0)
        one, all_folds = (seconds(partial(model.fit, table.X, table.y)) for model in (plain, pruned))
        work = f"Five-fold choice of alpha, {len(table.y):,} rows, max_depth={depth}"
        report(work, all_folds, "one fit", one, 7)


def time_j48(scale: float) -> None:
    if not (WEKA.exists() and shutil.which("java")):
        print("| J48 | | skipped: weka is not installed | | |")
        return
    table = higgs_like(int(200_000 * scale))
    model = J48Classifier(max_bins=None)
    ours = seconds(lambda: model.fit(table.X, table.y))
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
    report(work, ours, peer, reported("Time taken to build model"), 0.1)


CASES = {"path": time_path, "cv": time_cross_validation, "j48": time_j48}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pruning_speed", description=__doc__)
    parser.add_argument("--only", choices=CASES, action="append", help="default: all")
    parser.add_argument("--quick", action="store_true", help="a twentieth of the rows, to see that it works")
    arguments = parser.parse_args()
    print("| Work | jaxtree | Beside | Ratio of times | Target, at most |\n|---|---|---|---|---|")
    for name in arguments.only or CASES:
        CASES[name](0.05 if arguments.quick else 1)


if __name__ == "__main__":
    main()
