"""correct_for_chance: what pure noise would gain on a column."""

from math import fsum, log, pi, sqrt

from jaxtree.reference._criteria import Classes
from jaxtree.reference._settings import Settings
from jaxtree.reference._table import Entries, Table
from jaxtree.reference._tree import Node, Test


def charge(test: Test, node: Node, entries: Entries, table: Table, settings: Settings) -> float:
    if not settings.correct_for_chance:
        return 0.0
    size, d = noise(node, entries, table, settings)
    if test.kind == "multiway":
        more = len(test.shares) - 2
        added = more + 0.7 * sqrt(more / d)
    else:
        excess = excess_in_one_direction(test, node, table, settings)
        added = (excess + 1.15 * sqrt(excess) * log(d)) / d
    return min(size * (1 + added) / max(node.n_samples * table.evenness - 1, 1), node.impurity)


def noise(node: Node, entries: Entries, table: Table, settings: Settings) -> tuple[float, float]:
    """Its size, and its number of directions."""
    rows = [(table.targets[row], fraction * table.weights[row] / node.weight) for row, fraction in entries]
    if not isinstance(table.criterion, Classes):
        mean = fsum(y * share for y, share in rows)
        variance = fsum((y - mean) ** 2 * share for y, share in rows)
        return variance / (2 * mean) if settings.criterion == "poisson" else variance, 1
    factors = table.criterion.factors
    weighed = [factor * fsum(share for y, share in rows if y == c) for c, factor in enumerate(factors)]
    present = [(own / sum(weighed), factor) for own, factor in zip(weighed, factors, strict=True) if own]
    squares = sum(p**2 for p, _ in present)
    terms = [
        p * (1 - 2 * p + squares) if settings.criterion == "gini" else (1 - p) / (2 * log(2))
        for p, _ in present
    ]
    largest = max(term / (1 - p) for term, (p, _) in zip(terms, present, strict=True))
    size = sum(term * factor for term, (_, factor) in zip(terms, present, strict=True))
    return size, max(sum(terms) / largest, 1)


def excess_in_one_direction(test: Test, node: Node, table: Table, settings: Settings) -> float:
    n_rows, n_categories = max(node.n_samples, 1), len(test.branch_of)
    if test.kind == "numeric":
        n_cuts = max(min(n_rows, len(table.distinct[test.column])) - 1, 1)
        return 3 * log(1 + 0.6 * log(n_cuts))
    more, thinness = max(n_categories - 2, 0), min(n_categories / n_rows, 1)
    if settings.categorical_split == "one_vs_rest":
        return 1.7 * log(1 + more)
    if settings.is_regression:
        kept = 2 / pi - 0.2 * thinness * (1 - thinness)
    else:
        kept = 2 / pi + (1 - 2 / pi) * thinness**2.5
    return kept * more + 0.5 * sqrt(more)
