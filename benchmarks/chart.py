"""Draw the benchmark's JSON: `python -m benchmarks.chart RESULTS.json CHART.png`."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.report import Record, duration

N_ACROSS = 3
OURS, THEIRS = "#1f66b3", "#aab2bb"


def draw(results: Record, suites: list[str]) -> Figure:
    """A panel of best times for each fit, and then for each prediction, of the chosen suites."""
    cases = [case for case in results["cases"] if case["suite"] in suites]
    panels = [
        (case, step)
        for step in ("fit", "predict")
        for case in cases
        if any(r.get(step) for r in case["results"])
    ]
    if not panels:
        raise ValueError(f"The file has no times for {', '.join(suites)}. Choose others with --suites.")
    n_down, n_across = -(-len(panels) // N_ACROSS), min(len(panels), N_ACROSS)
    figure = Figure(figsize=(4.4 * n_across, 2 * n_down + 0.4), layout="constrained")
    for index, (case, step) in enumerate(panels, start=1):
        _draw_panel(figure.add_subplot(n_down, n_across, index), case, step)
    machine = results["machine"]
    figure.supxlabel(
        f"Best times on {machine['n_cores']} cores, with jaxtree on the {machine['device'].upper()}.",
        fontsize=9,
    )
    return figure


def _draw_panel(axes: Any, case: Record, step: str) -> None:
    results = case["results"]
    times = [min(result[step], default=0) for result in results]
    labels = [
        duration(time) if time else result["note"].partition(",")[0].partition(":")[0].partition(";")[0]
        for result, time in zip(results, times, strict=True)
    ]
    colours = [OURS if result["name"].startswith("jaxtree") else THEIRS for result in results]
    axes.bar_label(axes.barh([result["name"] for result in results], times, color=colours), labels, padding=3)
    axes.set_title(f"{step.capitalize()}: {case['title']}", loc="right", fontsize=9, fontweight="bold")
    axes.set(xticks=[], xlim=(0, 1.25 * max(times)))
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description="Draw a benchmark run.")
    parser.add_argument("results", type=Path, help="a file written by python -m benchmarks --json")
    parser.add_argument("chart", type=Path, help="a .png, .svg or .pdf file")
    parser.add_argument("--suites", nargs="+", default=["headline"], help="those to draw (default: headline)")
    arguments = parser.parse_args()
    try:
        draw(json.loads(arguments.results.read_text()), arguments.suites).savefig(arguments.chart, dpi=130)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
