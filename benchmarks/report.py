"""Print results as Markdown. The timing suites' records are those that the JSON file holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

Record = dict[str, Any]

VERDICTS = {True: "met", False: "**missed**", None: "not measured"}
COMPARISON = ("Work", "jaxtree", "Compared with", "Ratio of times", "Target, at most")


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_header(*titles: str) -> None:
    """Start a table whose rows are printed as they are measured."""
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_comparison(work: str, ours: float, peer: str, theirs: float, goal: float) -> None:
    """Print a row under `COMPARISON`. `goal` is the highest ratio of times that meets the target."""
    target = f"{goal:.2g}, {VERDICTS[ours <= goal * theirs]}"
    print_row(work, duration(ours), f"{peer}: {duration(theirs)}", f"{ours / theirs:.3g}", target)


def machine_text(machine: Record) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    lines = [
        f"`{machine['command']}` on {machine['n_cores']} cores of {machine['processor']}, "
        f"with jaxtree on the {machine['device'].upper()}. {versions}.",
        "Each learner has a process of its own, and they take turns. Cold is the first run there, with "
        "the import of JAX, and warm is the best later one; slow fits are run once. Ratios are of the best. "
        "Where jaxtree begins on NumPy, it is fitted until it moves to its compiled back end, for a few "
        "seconds at most; the back end of its last fit is in brackets. "
        "Prediction is of the table that was fitted. The score is held-out accuracy, or R² for regression. "
        "Peak memory is the whole process's on the host, with the table and the libraries.",
    ]
    if machine["quick"]:
        lines.append("**This quick run has small tables, so its verdicts say nothing about the targets.**")
    return "\n\n".join(lines) + "\n"


def case_text(case: Record) -> str:
    finished = [result for result in case["results"] if not result["note"]]
    steps = [step for step in ("fit", "predict") if any(result[step] for result in finished)]
    header = ["learner", *(f"{step}, {run}" for step in steps for run in ("cold", "warm"))]
    rows = [
        [
            result["name"] + (f" ({result['backend']})" if result["backend"] else ""),
            *(text for step in steps for text in _cold_and_warm(result[step])),
            f"{result['score']:.4f}",
            f"{result['n_leaves']:,}",
            f"{result['peak_bytes'] / 1e9:.2f} GB",
        ]
        for result in finished
    ]
    return _section(case, _table([*header, "score", "leaves", "peak memory"], rows))


def programs_text(case: Record) -> str:
    steps = [step for step in ("process", "fit") if any(result[step] for result in case["results"])]
    rows = [
        [result["name"], *(duration(min(result[step])) for step in steps)]
        for result in case["results"]
        if not result["note"]
    ]
    return _section(case, _table(["in a fresh process", *steps], rows))


def _section(case: Record, table: str) -> str:
    remarks = [f"- {result['name']}: {result['note']}" for result in case["results"] if result["note"]]
    remarks += ["- {}: {} (target {}): {}".format(*_target_cells(target)) for target in case["targets"]]
    parts = [f"## {case['title']}", table, "\n".join(remarks)]
    return "\n\n".join(filter(None, parts)) + "\n"


def targets_text(cases: Sequence[Record]) -> str:
    rows = [[case["title"], *_target_cells(target)] for case in cases for target in case["targets"]]
    return "## Targets\n\n" + _table(["case", "measure", "reached", "target", "verdict"], rows) + "\n"


def _cold_and_warm(times: Sequence[float]) -> list[str]:
    return [duration(times[0]), duration(min(times[1:])) if times[1:] else "–"]


def _target_cells(target: Record) -> list[str]:
    reached, unit = target["reached"], target["unit"]
    if reached is None:
        text = "–"
    elif isinstance(reached, int):
        text = f"{reached}{unit}"
    else:
        text = f"{reached:.2f}{unit}" if unit else f"{reached:+.4f}"
    return [target["what"], text, f"{target['relation']} {target['goal']:g}{unit}", VERDICTS[target["met"]]]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
