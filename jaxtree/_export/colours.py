"""The colours of a picture's nodes, and their key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtree._export.outcomes import Classes, Numbers, Outcome, percent

INK, FAINT_INK, LINE, WHITE = "#1f2933", "#323f4b", "#9aa5b1", "#ffffff"
# Okabe and Ito's colours, which stay apart for colour-blind readers, then a few more.
COLOURS = ("#E69F00", "#56B4E9", "#009E73", "#CC79A7", "#F0E442", "#0072B2", "#D55E00", "#8E6BBF", "#8C8C8C")
ORANGE, BLUE, RED = COLOURS[0], COLOURS[1], COLOURS[6]
N_SWATCHES = 5  # in the key of a scale


class Colouring(NamedTuple):
    fills: list[str]  # of the nodes that were asked for
    meaning: str
    swatches: list[tuple[str, str]]  # a colour and its label


def colour_nodes(outcomes: Sequence[Outcome], nodes: Sequence[int]) -> Colouring:
    """Scales span these nodes alone, so that a picture uses their whole range."""
    outcome = outcomes[0]
    if isinstance(outcome, Numbers):
        colouring = _by_mean(outcome, nodes)
    elif outcome.target is None:
        colouring = _by_class(outcome, nodes)
    else:
        colouring = _by_rate(outcome.rates[nodes], f"Share of {outcome.nouns[outcome.target]}")
    return colouring._replace(meaning=colouring.meaning + " (first output)" * (len(outcomes) > 1))


def class_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _by_class(outcome: Classes, nodes: Sequence[int]) -> Colouring:
    chosen, even = outcome.chosen[nodes].tolist(), 1 / max(len(outcome.names), 2)
    purities = ((outcome.rates[nodes] - even) / (1 - even)).clip(0)
    fills = [_tint(class_colour(index), 0.15 + 0.85 * p) for index, p in zip(chosen, purities, strict=True)]
    shown = sorted(set(chosen))
    swatches = [(_tint(class_colour(index), 1), outcome.labels[index]) for index in shown]
    if len(shown) > len(COLOURS):
        swatches[len(COLOURS) :] = [(WHITE, f"{len(shown) - len(COLOURS):,} more, in the same colours")]
    return Colouring(fills, "Prediction, deeper where purer", swatches)


def _by_rate(rates: np.ndarray, meaning: str) -> Colouring:
    most = float(rates.max())
    swatches = [
        (_tint(RED, part), percent(part * most, 0 if most > 0.1 else 2))
        for part in np.linspace(0, 1, N_SWATCHES if most else 1)
    ]
    return Colouring([_tint(RED, rate / (most or 1.0)) for rate in rates], meaning, swatches)


def _by_mean(outcome: Numbers, nodes: Sequence[int]) -> Colouring:
    """Blue below the overall mean, and orange above it."""
    means, overall = outcome.means[nodes].tolist(), float(outcome.means[0])
    lowest, highest = min(means), max(means)

    def fill(mean: float) -> str:
        colour, end = (BLUE, lowest) if mean < overall else (ORANGE, highest)
        # Halves cannot overflow.
        return _tint(colour, (mean / 2 - overall / 2) / ((end / 2 - overall / 2) or 1.0))

    marks = dict.fromkeys([lowest, overall, highest])
    labels = [outcome.quantity(mean) + (" (all rows)" if mean == overall else "") for mean in marks]
    return Colouring(
        list(map(fill, means)), outcome.noun.capitalize(), list(zip(map(fill, marks), labels, strict=True))
    )


def _tint(colour: str, strength: float) -> str:
    """At full strength, dark text is still easy to read on it."""
    opacity = 0.03 + 0.62 * strength
    return "#" + "".join(f"{round(255 - opacity * (255 - part)):02x}" for part in bytes.fromhex(colour[1:]))
