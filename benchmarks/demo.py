"""Fit a tree on 260,000 flights with the compiled JAX back end, beside scikit-learn and pure Python."""

import argparse
import os

from sklearn.model_selection import train_test_split

import jaxtree
from benchmarks.learners import ScikitLearn, Settings
from benchmarks.race import seconds, usable_cores
from benchmarks.report import duration
from benchmarks.tables import Table, read_flights

DEPTH = 10
IDENTIFIERS = ["tailnum", "time_hour"]  # different for nearly every aircraft or hour


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks demo", description=__doc__)
    parser.add_argument(
        "--sample", type=int, default=2_000, help="the rows that the pure-Python learner fits"
    )
    n_sampled = parser.parse_args().sample
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # so that the first fit really compiles

    X = read_flights().drop(columns=IDENTIFIERS)
    y = X.pop("arr_delay").gt(15).map({True: "late", False: "on time"})
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    print("Will a flight from New York in 2013 arrive over 15 minutes late?")
    print(f"Fitting a tree of depth {DEPTH} on {len(X):,} flights and {X.shape[1]} features.\n", flush=True)

    model = jaxtree.DecisionTreeClassifier(max_depth=DEPTH, backend="loops")
    first = seconds(model.fit, X, y)
    warm = seconds(model.fit, X, y)
    print(jaxtree.export_text(model, max_depth=3))
    print(f'Back end: "{model.backend_}", compiled by JAX, on {usable_cores()} CPU cores.')
    print(f"The tree has {model.get_n_leaves():,} leaves.", end=" ")
    majority = y.mode()[0]
    print(f"Always predicting {majority!r} has an accuracy of {(y_test == majority).mean():.3f}.\n")

    def show(learner: str, n_rows: int, taken: float, predict) -> None:
        accuracy = (y_test == predict(X_test)).mean()
        print(f"{learner:48}{n_rows:>9,}{duration(taken):>10}{accuracy:>19.3f}", flush=True)

    print(f"{'Learner':48}{'Rows':>9}{'Fit':>10}{'Held-out accuracy':>19}")
    show("jaxtree, first fit (imports JAX and compiles)", len(X), first, model.predict)
    show("jaxtree, second fit", len(X), warm, model.predict)

    peer = ScikitLearn(Settings(is_regression=False, max_depth=DEPTH, n_trees=None, n_threads=1))
    taken = seconds(peer.fit, Table(X, y, X_test, y_test))
    show("scikit-learn (one core; includes encoding text)", len(X), taken, peer.predict)

    sample, fitted = (X.head(n_sampled), y.head(n_sampled)), []
    taken = seconds(lambda: fitted.append(jaxtree.reference.fit(*sample, max_depth=DEPTH)))
    show("jaxtree.reference (pure Python), on a sample", len(sample[0]), taken, fitted[0].predict)
