"""Time jaxtree beside its peers. Markdown goes to standard output as each case ends."""

from __future__ import annotations

import argparse
import json
import platform
import re
import sys
import time
from importlib import metadata
from pathlib import Path

from benchmarks import report
from benchmarks.bench import Bench
from benchmarks.suites import SUITES
from benchmarks.worker import usable_cores

PACKAGES = (
    "jaxtree",
    "jax",
    "numpy",
    "scikit-learn",
    "scikit-learn-intelex",
    "lightgbm",
    "xgboost",
    "xgboost-cpu",
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:10} {suite.__doc__}" for name, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help="default: all (gpu only with --device gpu)"
    )
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu", help="where jaxtree runs")
    parser.add_argument("--quick", action="store_true", help="small tables, to see that everything works")
    parser.add_argument("--complete", action="store_true", help="run slow peers everywhere and to their end")
    parser.add_argument("--json", type=Path, metavar="FILE", help="keep the results, for benchmarks.chart")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: the folder {arguments.json.parent} does not exist")
    arguments.suites = arguments.suites or [
        name for name in SUITES if name != "gpu" or arguments.device == "gpu"
    ]
    return arguments


def describe_machine(arguments: argparse.Namespace) -> report.Record:
    installed = {
        package.name.lower().replace("_", "-"): package.version for package in metadata.distributions()
    }
    cpu_info = Path("/proc/cpuinfo")
    model = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    return {
        "command": " ".join(["python -m benchmarks", *sys.argv[1:]]),
        "processor": model[1] if model else platform.machine(),
        "n_cores": usable_cores(),
        "device": arguments.device,
        "quick": arguments.quick,
        "versions": {"Python": platform.python_version()}
        | {n: installed[n] for n in PACKAGES if n in installed},
    }


def main() -> int:
    """A missed target is a result. Only a learner that fails makes the exit status 1."""
    arguments = parse_arguments()
    machine, bench = describe_machine(arguments), Bench(arguments.device, arguments.quick, arguments.complete)
    print(report.machine_text(machine), flush=True)
    for name in arguments.suites:
        start = time.perf_counter()
        SUITES[name](bench)
        print(f"The suite `{name}` took {time.perf_counter() - start:.0f} s.\n", flush=True)
        for case in bench.cases:
            case.setdefault("suite", name)
        if arguments.json:  # after each suite, so that an interrupted run keeps what it has
            arguments.json.write_text(json.dumps({"machine": machine, "cases": bench.cases}, indent=1) + "\n")
    print(report.targets_text(bench.cases))
    return int(any(result["has_failed"] for case in bench.cases for result in case["results"]))


if __name__ == "__main__":
    sys.exit(main())
