"""`correct_for_chance`: the gain that a split would have if its feature were pure noise."""

from math import exp, fsum, log, pi, sqrt

from jaxtree.reference._criteria import ClassImpurity
from jaxtree.reference._data import Parameters, Samples, Table
from jaxtree.reference._tree import Node, SplitRule


def chance_gain(rule: SplitRule, node: Node, samples: Samples, table: Table, params: Parameters) -> float:
    """Return the expected gain of the best split of this kind on a feature of pure noise."""
    if not params.correct_for_chance:
        return 0.0
    scale, d, odds = noise_model(node, samples, table, params)
    n_samples, n_extra = max(node.n_samples, 1), max(len(rule.branch_of) - 2, 0)
    mean_count = max(n_samples / max(len(rule.branch_of), 1), 1)
    if rule.kind == "multiway":
        n_extra = len(rule.fractions) - 2
        excess = n_extra * per_branch(mean_count * odds, params) + 0.7 * sqrt(n_extra / d)
    else:
        if rule.kind == "numeric":
            excess = 3 * log(1 + 0.6 * log(max(min(n_samples, len(table.distinct[rule.column])) - 1, 1)))
        elif params.categorical_split == "one_vs_rest":
            excess = 1.7 * log(1 + n_extra)
        else:
            excess = n_extra * per_category(1 / mean_count, mean_count * odds, params) + 0.5 * sqrt(n_extra)
        excess = (excess + 1.15 * sqrt(excess) * log(d)) / d
    return min(scale * (1 + excess) / max(node.n_samples * table.evenness - 1, 1), node.impurity)


def noise_model(node: Node, samples: Samples, table: Table, params: Parameters) -> tuple[float, float, float]:
    """Return the scale of a noise split's gain, its degrees of freedom, and the odds of an event."""
    rows = [(table.targets[row], fraction * table.weights[row] / node.weight) for row, fraction in samples]
    if not isinstance(table.criterion, ClassImpurity):
        mean = fsum(y * w for y, w in rows)
        variance = fsum((y - mean) ** 2 * w for y, w in rows)
        return (variance / (2 * mean), 1, mean**2 / variance) if is_logarithmic(params) else (variance, 1, 1)
    factors = table.criterion.factors
    probabilities = [fsum(w for y, w in rows if y == c) for c in range(len(factors))]
    total = sum(w * factor for w, factor in zip(probabilities, factors, strict=True))
    weighted = [(w * factor / total, factor) for w, factor in zip(probabilities, factors, strict=True) if w]
    squares = sum(p**2 for p, _ in weighted)

    def term(p: float) -> float:
        return (1 - p) / (2 * log(2)) if is_logarithmic(params) else p * (1 - 2 * p + squares)

    d = sum(term(p) for p, _ in weighted) / max(term(p) / (1 - p) for p, _ in weighted)
    rarer = min(max(probabilities), 1 - max(probabilities))
    return sum(term(p) * factor for p, factor in weighted), max(d, 1), rarer / (1 - rarer)


def per_branch(events: float, params: Parameters) -> float:
    """Return what each further branch of a multiway split adds, given the events in a branch."""
    return (1 + 0.6 / (events + 1.5)) * (1 - exp(-2.2 * events**0.75)) if is_logarithmic(params) else 1


def per_category(sparsity: float, events: float, params: Parameters) -> float:
    """Return what each further category of a subset split adds, given the events in a category."""
    sparse = -0.2 * sparsity * (1 - sparsity) if params.is_regression else (1 - 2 / pi) * sparsity**2.5
    if is_logarithmic(params):
        return max(
            2 / pi * (1 - exp(-10 * events)) + 0.22 * exp(-(log(events / 0.75) ** 2) / 0.9) + sparse, 0
        )
    return 2 / pi + (sparse if params.is_regression else max(sparse, 0.2 * exp(-1.5 * events)))


def is_logarithmic(params: Parameters) -> bool:
    return params.criterion not in ("gini", "squared_error", "friedman_mse")
