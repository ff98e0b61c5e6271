"""Run a benchmark by name. Results go to standard output as Markdown."""

from __future__ import annotations

import argparse
import ast
import json
import platform
import re
import sys
import time
from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import report

if TYPE_CHECKING:
    from benchmarks.bench import Bench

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


def main() -> int | None:
    commands = find_modules("def main(")
    if len(sys.argv) > 1 and sys.argv[1] in commands:
        name = sys.argv.pop(1)
        return import_module(f"benchmarks.{name}").main()
    modules = [import_module(f"benchmarks.{name}") for name in find_modules("SUITES = ")]
    suites = {suite.__name__: suite for module in modules for suite in module.SUITES}
    return run_suites(suites, parse_arguments(suites, commands))


def find_modules(definition: str) -> dict[str, str]:
    """Return the name and summary of each module that has a line starting with `definition`.

    The modules are not imported, since some need optional libraries, and others must start without JAX.
    """
    sources = {path.stem: path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("[!_]*.py"))}
    return {
        name: (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
        for name, source in sources.items()
        if f"\n{definition}" in source
    }


def parse_arguments(
    suites: dict[str, Callable[[Bench], None]], commands: dict[str, str]
) -> argparse.Namespace:
    listing = [
        "timing suites, which take the options above and can be combined:",
        *(f"  {name:12} {suite.__doc__}" for name, suite in suites.items()),
        "\nother benchmarks, each run alone and with its own --help:",
        *(f"  {name:12} {summary}" for name, summary in commands.items()),
    ]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all suites")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu", help="where jaxtree runs")
    parser.add_argument("--quick", action="store_true", help="small tables, to see that everything works")
    parser.add_argument("--complete", action="store_true", help="run slow peers everywhere and to their end")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results, for `pictures chart`")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in suites]:
        parser.error(
            f"there is no suite {unknown[0]!r}; choose from {', '.join(suites)}, "
            f"or start the command with one of {', '.join(commands)}"
        )
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: the folder {arguments.json.parent} does not exist")
    if not arguments.names:
        arguments.names = list(suites)
    return arguments


def run_suites(suites: dict[str, Callable[[Bench], None]], arguments: argparse.Namespace) -> int:
    """Run the chosen suites, and return the exit status: 1 only if a learner failed."""
    from benchmarks.bench import Bench

    machine, bench = describe_machine(arguments), Bench(arguments.device, arguments.quick, arguments.complete)
    print(report.machine_text(machine), flush=True)
    for name in arguments.names:
        start = time.perf_counter()
        suites[name](bench)
        print(f"The suite `{name}` took {time.perf_counter() - start:.0f} s.\n", flush=True)
        for case in bench.cases:
            case.setdefault("suite", name)
        if arguments.json:  # after each suite, so that an interrupted run keeps what it has
            arguments.json.write_text(json.dumps({"machine": machine, "cases": bench.cases}, indent=1) + "\n")
    print(report.targets_text(bench.cases))
    return int(any(result["has_failed"] for case in bench.cases for result in case["results"]))


def describe_machine(arguments: argparse.Namespace) -> report.Record:
    from benchmarks.race import usable_cores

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


if __name__ == "__main__":
    sys.exit(main())
