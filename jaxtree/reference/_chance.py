"""`correct_for_chance`: the gain that a split would have if its feature were pure noise."""

from math import exp, fsum, inf, log, pi, sqrt
from statistics import fmean

from jaxtree.reference._criteria import (
    ClassImpurity,
    Criterion,
    MultiOutput,
    Poisson,
    WeightedTargets,
    entropy,
)
from jaxtree.reference._data import TOLERANCE, Parameters, Samples, Table
from jaxtree.reference._split import Candidate
from jaxtree.reference._tree import Node, SplitRule

MANY_CATEGORIES, VERY_MANY_CATEGORIES, MARGIN, HARMLESS = 20, 255, 1.15, 0.02  # of correct_for_chance="auto"


def is_corrected(column: int, table: Table, params: Parameters) -> bool:
    """Return whether a feature's gain is corrected for chance."""
    if params.correct_for_chance != "auto":
        return bool(params.correct_for_chance)
    searches_groups = params.splitter == "best" and params.categorical_split != "one_vs_rest"
    has_many = table.columns[column].is_categorical and len(table.distinct[column]) >= MANY_CATEGORIES
    return searches_groups and has_many and isinstance(params.criterion, str)


def without_refused(splits: list[Candidate], node: Node, table: Table, params: Parameters) -> list[Candidate]:
    """Return the splits that "auto" allows. If all are corrected, each must beat its penalty."""
    may_refuse = params.correct_for_chance == "auto" and table.has_even_weights
    if not (splits and may_refuse and all(is_corrected(s.rule.column, table, params) for s in splits)):
        return splits
    return [
        split
        for split in splits
        if split.penalty <= HARMLESS * node.impurity or split.gain - split.penalty > TOLERANCE * node.impurity
    ]


def chance_gain(rule: SplitRule, node: Node, samples: Samples, table: Table, params: Parameters) -> float:
    """Return a split's penalty: what the best split of its kind would gain on a feature of pure noise."""
    if not is_corrected(rule.column, table, params):
        return 0.0
    fixed_gain, d, odds = node_noise(node, samples, table)
    excess = excess_of(rule, max(node.n_samples, 1), d, odds, table, params)
    multiple = 1.0
    if params.correct_for_chance == "auto":
        multiple = MARGIN * (2 if len(table.distinct[rule.column]) > VERY_MANY_CATEGORIES else 1)
    return min(multiple * fixed_gain * (1 + excess), node.impurity)


def node_noise(node: Node, samples: Samples, table: Table) -> tuple[float, float, float]:
    """Return what one fixed split of a node gains on noise, and the rest of `noise_model`."""
    rows = [(table.targets[row], fraction * table.weights[row] / node.weight) for row, fraction in samples]
    scale, d, odds = noise_model(rows, table.criterion)
    return scale / max(node.n_samples * table.evenness - 1, 1), d, odds


def excess_of(
    rule: SplitRule, n_samples: float, d: float, odds: float, table: Table, params: Parameters
) -> float:
    """Return what choosing the best of a feature's splits adds, in gains of one fixed split."""
    if rule.threshold == inf or (rule.kind == "subset" and not any(rule.branch_of.values())):
        return 0.0  # known against missing values, which is not chosen among others
    n_extra, mean_count = max(len(rule.branch_of) - 2, 0), max(n_samples / max(len(rule.branch_of), 1), 1)
    if rule.kind == "multiway":
        n_extra = len(rule.fractions) - 2
        return n_extra * per_branch(mean_count * odds, table.criterion) + 0.7 * sqrt(n_extra / d)
    if rule.kind == "numeric":
        excess = 3 * log(1 + 0.6 * log(max(min(n_samples, len(table.distinct[rule.column])) - 1, 1)))
    elif params.categorical_split == "one_vs_rest":
        excess = 1.7 * log(1 + n_extra)
    else:
        excess = n_extra * per_category(1 / mean_count, mean_count * odds, table.criterion) + 0.5 * sqrt(
            n_extra
        )
    return (excess + 1.15 * sqrt(excess) * log(d)) / d


def noise_model(rows: WeightedTargets, criterion: Criterion) -> tuple[float, float, float]:
    """Return the scale of a noise split's gain, its degrees of freedom, and the odds of an event.

    The rows' weights add up to 1.
    """
    if isinstance(criterion, MultiOutput):
        outputs = enumerate(output for output, _, _ in criterion.parts)
        return fmean(noise_model([(y[k], w) for y, w in rows], output)[0] for k, output in outputs), 1, 1
    if len({y for y, _ in rows}) == 1:  # one of several outputs can be pure
        return 0, 1, 1
    if not isinstance(criterion, ClassImpurity):
        mean = fsum(y * w for y, w in rows)
        variance = fsum((y - mean) ** 2 * w for y, w in rows)
        return (variance / (2 * mean), 1, mean**2 / variance) if takes_logs(criterion) else (variance, 1, 1)
    factors = criterion.factors
    probabilities = [fsum(w for y, w in rows if y == c) for c in range(len(factors))]
    total = sum(w * factor for w, factor in zip(probabilities, factors, strict=True))
    weighted = [(w * factor / total, factor) for w, factor in zip(probabilities, factors, strict=True) if w]
    squares = sum(p**2 for p, _ in weighted)

    def term(p: float) -> float:
        return (1 - p) / (2 * log(2)) if takes_logs(criterion) else p * (1 - 2 * p + squares)

    d = sum(term(p) for p, _ in weighted) / max(term(p) / (1 - p) for p, _ in weighted)
    rarer = min(max(probabilities), 1 - max(probabilities))
    return sum(term(p) * factor for p, factor in weighted), max(d, 1), rarer / (1 - rarer)


def per_branch(events: float, criterion: Criterion) -> float:
    """Return what each further branch of a multiway split adds, given the events in a branch."""
    return (1 + 0.6 / (events + 1.5)) * (1 - exp(-2.2 * events**0.75)) if takes_logs(criterion) else 1


def per_category(sparsity: float, events: float, criterion: Criterion) -> float:
    """Return what each further category of a subset split adds, given the events in a category."""
    has_classes = isinstance(criterion, ClassImpurity)
    sparse = (1 - 2 / pi) * sparsity**2.5 if has_classes else -0.2 * sparsity * (1 - sparsity)
    if takes_logs(criterion):
        return max(
            2 / pi * (1 - exp(-10 * events)) + 0.22 * exp(-(log(events / 0.75) ** 2) / 0.9) + sparse, 0
        )
    return 2 / pi + (max(sparse, 0.2 * exp(-1.5 * events)) if has_classes else sparse)


def takes_logs(criterion: Criterion) -> bool:
    return isinstance(criterion, Poisson) or (
        isinstance(criterion, ClassImpurity) and criterion.measure is entropy
    )
