"""Time, peak memory and bytes sent, for one table fitted by one process and by two.

Everything runs on this machine, with virtual CPU devices and the loopback address. So it shows what sharing
the work costs, and not what more hardware would gain. Linux only, since the figures come from /proc.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.tables import N_COLUMNS, higgs_like


class Setup(NamedTuple):
    n_processes: int
    n_devices: int  # in each
    hands_over: bool = True


SETUPS = {
    "one process": Setup(1, 1),
    "one process, two devices": Setup(1, 2),
    "two processes": Setup(2, 1),
    "two processes, summing every node": Setup(2, 1, hands_over=False),
}
HEADER = ("depth", "setup", "fit", "in collectives", "peak memory, a process", "sent, a process", "same tree")


def from_proc(file: str, field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self", file).read_text())
    assert found is not None
    return int(found[1])


def work(folder: Path, address: str, rank: int, setup: Setup, depth: int, repeats: int) -> None:
    """Fit this process's share of the rows with its share of the threads, and keep the fastest warm fit."""
    import jax

    import jaxtree
    from jaxtree._distributed import collectives
    from jaxtree._grow.backends.sharded import ShardedBackend

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", setup.n_devices)
    if setup.n_processes > 1:
        jax.distributed.initialize(address, setup.n_processes, rank, coordinator_bind_address=address)
    if not setup.hands_over:
        ShardedBackend.largest_small_node = lambda *_: 0
    waits, run = [], collectives.run

    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = run(*arguments)
        waits.append(time.perf_counter() - start)
        return result

    collectives.run = timed
    X, y = (np.load(folder / f"{name} {rank} of {setup.n_processes}.npy") for name in "Xy")
    n_jobs = max(len(os.sched_getaffinity(0)) // setup.n_processes, 1)
    model, fits = jaxtree.DecisionTreeClassifier(max_depth=depth, device=jax.devices(), n_jobs=n_jobs), []
    for _ in range(1 + repeats):
        waits.clear()
        start, written = time.perf_counter(), from_proc("io", "wchar")
        model.fit(X, y)
        fits.append((time.perf_counter() - start, sum(waits), from_proc("io", "wchar") - written))
    digest = hashlib.sha256(
        b"".join(array.tobytes() for array in model._trees[0].arrays().values())
    ).hexdigest()
    result = [*min(fits[1:]), from_proc("status", "VmHWM") * 1024, digest]
    (folder / f"result {rank}.json").write_text(json.dumps(result))


def measure(folder: Path, setup: Setup, depth: int, repeats: int) -> list[Any]:
    """Seconds, seconds in collectives, bytes sent and peak bytes, each at its highest; and the trees."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    ranks, command = range(setup.n_processes), [sys.executable, "-m", "benchmarks.processes", "--work"]
    jobs = [json.dumps([str(folder), address, rank, setup, depth, repeats]) for rank in ranks]
    workers = [subprocess.Popen([*command, job], stdout=subprocess.DEVNULL) for job in jobs]
    try:
        if any(worker.wait() for worker in workers):
            sys.exit("A process failed; its error is above.")
    finally:
        for worker in workers:
            worker.kill()
    results = [json.loads((folder / f"result {rank}.json").read_text()) for rank in ranks]
    *figures, digests = zip(*results, strict=True)
    return [*map(max, figures), set(digests)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks processes", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--depths", type=int, nargs="+", default=[10, 16])
    parser.add_argument("--repeats", type=int, default=2, help="warm fits, of which the fastest counts")
    parser.add_argument("--work", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        folder, address, rank, setup, *settings = arguments.work
        return work(Path(folder), address, rank, Setup(*setup), *settings)
    if min(arguments.rows // 10, arguments.repeats, *arguments.depths) < 1:
        parser.error("--rows must be at least 10, and --depths and --repeats at least 1")

    print(
        f"{arguments.rows:,} × {N_COLUMNS}, two classes, warm. Virtual CPU devices on one machine, "
        f"sharing its {len(os.sched_getaffinity(0))} cores. Time in collectives includes waiting.\n"
    )
    print(f"| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|", flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder, table = Path(name), higgs_like(arguments.rows)
        for n_parts in {setup.n_processes for setup in SETUPS.values()}:
            for label, values in (("X", table.X), ("y", table.y)):
                for rank, part in enumerate(np.array_split(values, n_parts)):
                    np.save(folder / f"{label} {rank} of {n_parts}.npy", part)
        for depth in arguments.depths:
            trees: set[str] = set()
            for label, setup in SETUPS.items():
                seconds, waited, sent, peak, digests = measure(folder, setup, depth, arguments.repeats)
                trees = trees or digests
                cells = f"{seconds:.2f} s | {waited:.2f} s | {peak / 1e6:,.0f} MB | {sent / 1e6:,.1f} MB"
                print(f"| {depth} | {label} | {cells} | {'yes' if digests == trees else 'NO'} |", flush=True)


if __name__ == "__main__":
    main()
