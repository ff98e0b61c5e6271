"""Time and peak memory of `fit_batches` on Parquet files, beside XGBoost from an iterator.

Each learner runs once in a fresh process with an empty cache, and reads the files in the same way.
The default of 3M rows takes a minute; --rows 30000000 writes 7 GB to the temporary folder. Linux only.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

N_COLUMNS, DEPTH = 28, 10
BATCH_ROWS, FILE_ROWS = 2**17, 2**20
MOST_BYTES = 2.5e9
Predict = Callable[[pa.Table], np.ndarray]


def write_files(folder: Path, n_rows: int) -> None:
    from benchmarks.tables import NOISE, signal

    random = np.random.default_rng(0)

    def write(name: str, size: int) -> None:
        X = random.standard_normal((N_COLUMNS, size))
        y = signal(X.T) + NOISE * random.standard_normal(size) > 0
        table = pa.table({**{f"x{j}": column for j, column in enumerate(X)}, "y": y.astype(np.int64)})
        pq.write_table(table, folder / name, BATCH_ROWS, use_dictionary=False)

    write("held-out.parquet", 200_000)
    for first in range(0, n_rows, FILE_ROWS):
        write(f"part-{first:012}.parquet", min(FILE_ROWS, n_rows - first))


def read_batches(folder: Path) -> Iterator[pa.Table]:
    for path in sorted(folder.glob("part-*")):
        file = pq.ParquetFile(path)
        yield from map(file.read_row_group, range(file.num_row_groups))


def fit_jaxtree(folder: Path) -> Predict:
    from jaxtree import DecisionTreeClassifier

    return (
        DecisionTreeClassifier(max_depth=DEPTH).fit_batches(lambda: read_batches(folder), target="y").predict
    )


def fit_xgboost(folder: Path) -> Predict:
    import xgboost

    class Batches(xgboost.DataIter):
        def reset(self) -> None:
            self.rest = read_batches(folder)

        def next(self, give: Callable[..., None]) -> bool:
            batch = next(self.rest, None)
            if batch is not None:
                give(data=batch.drop_columns("y"), label=batch["y"].to_numpy())
            return batch is not None

    batches = Batches()
    batches.reset()
    parameters = {"eta": 1, "base_score": 0.5, "max_depth": DEPTH, "lambda": 0, "min_child_weight": 0}
    model = xgboost.train(parameters, xgboost.QuantileDMatrix(batches), num_boost_round=1)
    return lambda table: model.inplace_predict(table.drop_columns("y")) > 0.5


LEARNERS = {"jaxtree": fit_jaxtree, "XGBoost": fit_xgboost}


def work(name: str, folder: Path) -> None:
    start, start_cpu = time.perf_counter(), time.process_time()
    predict = LEARNERS[name](folder)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu

    from benchmarks.processes import from_proc

    peak, held_out = 1024 * from_proc("status", "VmHWM"), pq.read_table(folder / "held-out.parquet")
    print(json.dumps([seconds, cpu_seconds, peak, np.mean(predict(held_out) == held_out["y"].to_numpy())]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks batches", description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        return work(arguments.work[0], Path(arguments.work[1]))
    if arguments.rows < 1:
        parser.error("--rows must be at least 1")

    print(f"{arguments.rows:,} × {N_COLUMNS} float64 values in Parquet, depth {DEPTH}, imports included.\n")
    print("| learner | fit | CPU time | peak memory | held-out accuracy |\n|---|---|---|---|---|", flush=True)
    results = {}
    with TemporaryDirectory(prefix="jaxtree-batches-") as folder:
        write_files(Path(folder), arguments.rows)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
        for name in LEARNERS:
            command = [sys.executable, "-m", "benchmarks", "batches", "--work", name, folder]
            printed = subprocess.check_output(command, env={**environment, "JAXTREE_CACHE_DIR": folder})
            seconds, cpu_seconds, peak, accuracy = results[name] = json.loads(printed)
            print(
                f"| {name} | {seconds:.1f} s | {cpu_seconds:.1f} s | {peak / 1e9:.2f} GB | {accuracy:.2%} |",
                flush=True,
            )
    (seconds, _, peak, _), (peers, *_) = results.values()
    print(f"\nWithin {MOST_BYTES / 1e9} GB: {'met' if peak <= MOST_BYTES else 'MISSED'}.")
    print(
        f"Faster than XGBoost: {'met' if seconds < peers else 'MISSED'}, at {seconds / peers:.2f}× its time."
    )
