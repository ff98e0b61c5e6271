"""Check that a GPU grows the CPU's trees, and time its fits and predictions.

It needs only JAX, NumPy, pandas and scikit-learn, prints tables for docs/benchmarks.md, and fails if any
result differs from the CPU's. `--device cpu` runs the GPU's kernels on a CPU, to see that it works.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from typing import Any
from unittest import mock

import jax
import numpy as np
from sklearn.base import clone

import jaxtree
from benchmarks import tables
from benchmarks.race import seconds, warm_seconds
from benchmarks.report import duration, print_header, print_row
from jaxtree._grow.backends.device import DeviceBackend
from jaxtree._runtime.kernel import recording

N_TREES = 10
COPIES = (1, 4, 16, 32, 128)


def have_same_trees(model: Any, other: Any) -> bool:
    return all(
        np.array_equal(array, getattr(theirs, name), equal_nan=array.dtype.kind == "f")
        for ours, theirs in zip(model._trees, other._trees, strict=True)
        for name, array in ours.arrays().items()
    )


def first_fit(model: Any, X: Any, y: np.ndarray) -> tuple[str, str]:
    """Fit, and return the time and the number of kernels that were compiled."""
    with recording() as events:
        taken = seconds(model.fit, X, y)
    return duration(taken), str(sum(event.what == "compile" for event in events))


def time_large_table(device: jax.Device, n_rows: int) -> bool:
    """Print the times for a table that is already on the device. Return whether the tree is the CPU's."""
    table, on_device = tables.higgs_like(n_rows), {"backend": "arrays", "device": device}
    X, y = jax.device_put(table.X, device).block_until_ready(), table.y

    def predict(model: Any) -> None:
        jax.block_until_ready(model.predict_proba(X))

    print_header(f"{n_rows:,} × {tables.N_COLUMNS}, depth 10", "Time")
    tree = jaxtree.DecisionTreeClassifier(max_depth=10, **on_device)
    taken, n_kernels = first_fit(tree, X, y)
    print_row(f"First fit, which compiles {n_kernels} kernels", taken)
    print_row("Warm fit, binning included", duration(warm := warm_seconds(tree.fit, X, y)))
    print_row("Prediction by that tree", duration(warm_seconds(predict, tree)))

    forest = jaxtree.RandomForestClassifier(N_TREES, max_depth=10, max_features=None, **on_device)
    whole = warm_seconds(forest.set_params(random_state=0).fit, X, y, repeats=1)
    print_row(f"Warm fit of {N_TREES} trees, on all features", duration(whole))
    print_row("Each tree after the first", duration((whole - warm) / (N_TREES - 1)))
    print_row("Prediction by that forest", duration(warm_seconds(predict, forest)))

    for n_copies in COPIES:
        with mock.patch.object(DeviceBackend, "max_copies", n_copies):
            taken = duration(warm_seconds(tree.fit, X, y))
        print_row(f"Warm fit, with up to {n_copies} copies of a histogram", taken)

    on_cpu = clone(tree).set_params(backend="auto", device="cpu")
    print_row("First fit on this machine's CPU", duration(seconds(on_cpu.fit, table.X, y)))
    is_same = have_same_trees(tree, on_cpu)
    print(f"\nThe tree is {'the same as' if is_same else '**not the same as**'} the CPU's.")
    return is_same


def compare_with_numpy(device: jax.Device, n_rows: int, names: list[str]) -> bool:
    """Fit a table with text and missing values. Return whether every model is the same as NumPy's."""
    X, y, X_held_out, _, _ = tables.mixed(n_rows)
    print_header(f"{n_rows:,} rows with text and missing values", "First fit", "Kernels", "Same as NumPy's")
    verdicts = []
    for name in names:
        model, target = MODELS[name], y + X["b"].to_numpy() if "Regressor" in name else y
        expected = clone(model).set_params(backend="numpy").fit(X, target)
        found = clone(model).set_params(backend="arrays", device=device)
        cells = first_fit(found, X, target)
        predictions = (each.predict(X_held_out) for each in (found, expected))
        verdicts.append(have_same_trees(found, expected) and np.array_equal(*predictions))
        print_row(f"`{name}`", *cells, "yes" if verdicts[-1] else "**no**")
    return all(verdicts)


MODELS = {
    type(model).__name__: model
    for model in (
        jaxtree.DecisionTreeClassifier(max_depth=14),
        jaxtree.DecisionTreeRegressor(max_depth=14),
        jaxtree.J48Classifier(),
        jaxtree.RandomForestClassifier(4, max_depth=14, random_state=0),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks gpu", description=__doc__)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the large table")
    parser.add_argument("--model", choices=MODELS, action="append", help="to compare; default: all")
    options = parser.parse_args()
    os.environ["JAXTREE_CACHE_DIR"] = ""  # so that a first fit compiles
    try:
        device = jax.devices(options.device)[0]
    except RuntimeError:
        parser.error('JAX finds no GPU. For an NVIDIA card, run: pip install "jax[cuda13]"')

    start = time.perf_counter()
    print(f"These figures are from one {device.device_kind}, with jax {jax.__version__}.")
    verdicts = (
        time_large_table(device, options.rows),
        compare_with_numpy(device, min(options.rows, 50_000), options.model or list(MODELS)),
    )
    print(f"\nThe whole run took {time.perf_counter() - start:.0f} s.")
    sys.exit(not all(verdicts))
