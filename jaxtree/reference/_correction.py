"""correct_for_chance: what pure noise would gain on a column."""

from math import exp, fsum, log, pi, sqrt

from jaxtree.reference._criteria import Classes
from jaxtree.reference._settings import Settings
from jaxtree.reference._table import Entries, Table
from jaxtree.reference._tree import Node, Test


def charge(test: Test, node: Node, entries: Entries, table: Table, settings: Settings) -> float:
    if not settings.correct_for_chance:
        return 0.0
    size, d, odds = noise(node, entries, table, settings)
    n_rows, more = max(node.n_samples, 1), max(len(test.branch_of) - 2, 0)
    rows_each = max(n_rows / max(len(test.branch_of), 1), 1)
    if test.kind == "multiway":
        more = len(test.shares) - 2
        excess = more * per_branch(rows_each * odds, settings) + 0.7 * sqrt(more / d)
    else:
        if test.kind == "numeric":
            excess = 3 * log(1 + 0.6 * log(max(min(n_rows, len(table.distinct[test.column])) - 1, 1)))
        elif settings.categorical_split == "one_vs_rest":
            excess = 1.7 * log(1 + more)
        else:
            excess = more * per_category(1 / rows_each, rows_each * odds, settings) + 0.5 * sqrt(more)
        excess = (excess + 1.15 * sqrt(excess) * log(d)) / d
    return min(size * (1 + excess) / max(node.n_samples * table.evenness - 1, 1), node.impurity)


def noise(node: Node, entries: Entries, table: Table, settings: Settings) -> tuple[float, float, float]:
    """Its size, its number of directions, and the odds of an event."""
    rows = [(table.targets[row], fraction * table.weights[row] / node.weight) for row, fraction in entries]
    if not isinstance(table.criterion, Classes):
        mean = fsum(y * share for y, share in rows)
        variance = fsum((y - mean) ** 2 * share for y, share in rows)
        return (variance / (2 * mean), 1, mean**2 / variance) if takes_logs(settings) else (variance, 1, 1)
    factors = table.criterion.factors
    shares = [fsum(share for y, share in rows if y == c) for c in range(len(factors))]
    total = sum(share * factor for share, factor in zip(shares, factors, strict=True))
    weighed = [
        (share * factor / total, factor) for share, factor in zip(shares, factors, strict=True) if share
    ]
    squares = sum(p**2 for p, _ in weighed)

    def term(p: float) -> float:
        return (1 - p) / (2 * log(2)) if takes_logs(settings) else p * (1 - 2 * p + squares)

    d = sum(term(p) for p, _ in weighed) / max(term(p) / (1 - p) for p, _ in weighed)
    rarer = min(max(shares), 1 - max(shares))
    return sum(term(p) * factor for p, factor in weighed), max(d, 1), rarer / (1 - rarer)


def per_branch(events: float, settings: Settings) -> float:
    return (1 + 0.6 / (events + 1.5)) * (1 - exp(-2.2 * events**0.75)) if takes_logs(settings) else 1


def per_category(thinness: float, events: float, settings: Settings) -> float:
    thin = -0.2 * thinness * (1 - thinness) if settings.is_regression else (1 - 2 / pi) * thinness**2.5
    if takes_logs(settings):
        return max(2 / pi * (1 - exp(-10 * events)) + 0.22 * exp(-(log(events / 0.75) ** 2) / 0.9) + thin, 0)
    return 2 / pi + (thin if settings.is_regression else max(thin, 0.2 * exp(-1.5 * events)))


def takes_logs(settings: Settings) -> bool:
    return settings.criterion not in ("gini", "squared_error", "friedman_mse")
