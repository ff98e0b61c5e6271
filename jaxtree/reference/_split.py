"""Finding the best split of one node on one feature."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import inf, log2, sqrt, ulp
from operator import add
from typing import Any, NamedTuple

from jaxtree.reference._criteria import ClassImpurity, NodeStats, SortKey, entropy
from jaxtree.reference._data import (
    TOLERANCE,
    Parameters,
    Samples,
    Table,
    at_least,
    first_largest,
    sort_values,
)
from jaxtree.reference._tree import Node, SplitRule

# The count of samples, their weight, and then the criterion's sums.
Sums = list[float]
COUNT, WEIGHT, MOMENTS = 0, 1, 2

MAX_EXHAUSTIVE_CATEGORIES = 8
MAX_CLASS_ORDERS = 16


class Partition(NamedTuple):
    """A way to divide a feature's values among branches, with the sums of each branch.

    In a binary split, `order[:size]` takes branch 0. In a multiway one, each value has a branch.
    """

    kind: str
    order: list[Any]
    size: int
    branches: list[Sums]
    missing_branch: int | None = None


class Candidate(NamedTuple):
    """The best split on one feature, with its gain and gain ratio."""

    rule: SplitRule
    gain: float
    ratio: float
    penalty: float = 0.0  # the gain that noise would give, under correct_for_chance

    def penalized(self) -> "Candidate":
        """Return the candidate with its penalty subtracted from its gain."""
        net = max(self.gain - self.penalty, 0)
        return self._replace(gain=net, ratio=self.ratio * (net / self.gain) if net else 0.0)


@dataclass
class FeatureSplitter:
    """Searches the splits of one node on one feature, from the sums of each distinct value."""

    table: Table
    params: Parameters
    node: Node
    samples: Samples
    column: int

    def __post_init__(self) -> None:
        table, cells = self.table, self.table.cells[self.column]
        self.histogram: dict[Any, Sums] = {}  # the sums of the samples with each value
        for row, fraction in self.samples:
            sums = self.histogram.setdefault(cells[row], [0.0] * (MOMENTS + table.criterion.n_sums))
            weight = fraction * table.weights[row]
            sums[COUNT] += fraction
            sums[WEIGHT] += weight
            for index, amount in table.criterion.terms(table.targets[row], self.node.value):
                sums[MOMENTS + index] += weight * amount
        self.missing = self.histogram.pop(None, [])
        self.values = sort_values(self.histogram)
        self.known = self.total(self.values)
        self.learns_missing = bool(self.missing) and self.params.missing == "learned"

    def best(self) -> Candidate | None:
        """Return the allowed split with the highest gain, or None if there is none."""
        if not self.values:
            return None
        tolerance = TOLERANCE * self.node.impurity
        chosen, gain, n_tried = None, -inf, 0
        for partitions in self.candidate_groups():
            allowed = [partition for partition in partitions if self.is_allowed(partition)]
            gains = [self.gain(partition) for partition in allowed]
            # A criterion forbids a split by a gain that is NaN or negative.
            scored = [(p, g) for p, g in zip(allowed, gains, strict=True) if g >= -tolerance]
            if (top := max((g for _, g in scored), default=-inf)) > gain + tolerance:
                chosen, gain, n_tried = next(p for p, g in scored if g >= top - tolerance), top, len(scored)
        if chosen is None:
            return None
        gain = gain if gain > tolerance else 0.0
        weights = [branch[WEIGHT] for branch in chosen.branches]
        if self.params.criterion != "j48":
            information = sum(weights) / self.node.weight * entropy(weights)
            return Candidate(self.rule_for(chosen), gain, gain / information)
        if chosen.kind == "numeric":
            gain -= log2(n_tried) / self.node.weight  # Quinlan's penalty for the choice of a threshold
            if gain <= tolerance:
                return None
        information = entropy([*weights, self.missing[WEIGHT]] if self.missing else weights)
        return Candidate(self.rule_for(chosen), gain, gain / information)

    def gain(self, partition: Partition) -> float:
        """Return the decrease in impurity, times the fraction of the node's weight that is partitioned."""
        whole = self.known if partition.missing_branch is None else add_sums(self.known, self.missing)
        return (self.cost(whole) - sum(map(self.cost, partition.branches))) / self.node.weight

    def candidate_groups(self) -> Iterator[list[Partition]]:
        """Yield the partitions to try, in groups.

        Within a group, the first of the best wins. A later group has to be strictly better.
        """
        is_categorical = self.table.columns[self.column].is_categorical
        kind = self.params.categorical_split if is_categorical else "numeric"
        if kind == "multiway":
            branches = [self.histogram[value] for value in self.values]
            if self.learns_missing:
                yield [Partition(kind, self.values, 0, [*branches, self.missing], len(branches))]
                return
            yield [Partition(kind, self.values, 0, branches)]
        elif len(self.values) > 1:
            for partitions in self.binary_groups(kind):
                yield [variant for partition in partitions for variant in self.with_missing(partition)]
        if self.missing and self.params.missing != "fractional" and self.params.criterion != "j48":
            kind = "subset" if is_categorical else "numeric"
            yield [Partition(kind, self.values, len(self.values), [self.known, self.missing], 1)]

    def binary_groups(self, kind: str) -> list[list[Partition]]:
        """Return the groups of two-way partitions of the known values."""
        values, node = self.values, self.node
        if self.params.splitter != "best":
            return [[self.random_partition(kind)]]
        if kind == "numeric":
            return [self.prefixes(kind, values)]
        if kind == "one_vs_rest":
            return [[self.against_rest(kind, [value]) for value in values]]
        keys = self.table.criterion.category_orders(NodeStats(node.impurity, node.value, node.is_pure))
        if isinstance(self.table.criterion, ClassImpurity) and len(keys) > MAX_CLASS_ORDERS:
            heaviest = sorted(range(len(keys)), key=lambda c: -round(2**32 * node.value[c]))
            keys = [keys[c] for c in heaviest[:MAX_CLASS_ORDERS]]
        if len(keys) == 1 or len(values) > MAX_EXHAUSTIVE_CATEGORIES:
            return [self.prefixes(kind, self.sorted_categories(key)) for key in keys]
        masks = range(1, 2 ** (len(values) - 1))
        return [[self.against_rest(kind, [v for j, v in enumerate(values) if m >> j & 1]) for m in masks]]

    def random_partition(self, kind: str) -> Partition:
        """Return the one partition of splitter="random", or the middle one that lookahead tries."""
        values, all_values = self.values, self.table.distinct[self.column]
        is_middle = self.params.splitter == "middle"
        random_bits = 2**31 if is_middle else random_uint32(self.column, self.node.path_hash >> 32)
        if kind == "numeric":
            low, high = all_values.index(values[0]), all_values.index(values[-1])
            last = low + random_bits * (high - low) // 2**32
            left = [value for value in values if value <= all_values[last]]
            return self.against_rest(kind, left)._replace(order=all_values, size=last + 1)
        index = random_bits * len(values) // 2**32
        left = [values[index]]
        if kind == "subset":
            others = [v for v in values if v not in (values[index], values[(index + 1) % len(values)])]
            left += [value for value in others if random_uint32(all_values.index(value) + 1, random_bits) % 2]
        return self.against_rest(kind, left)

    def prefixes(self, kind: str, order: list[Any]) -> list[Partition]:
        """Return the partition after each prefix of `order`.

        Each side has its own running sum, since subtracting from the total would lose small weights.
        """
        sums = [self.histogram[value] for value in order]
        lefts = list(accumulate(sums, add_sums))
        rights = list(accumulate(reversed(sums), add_sums))[::-1]
        return [Partition(kind, order, i, [lefts[i - 1], rights[i]]) for i in range(1, len(order))]

    def against_rest(self, kind: str, chosen: list[Any]) -> Partition:
        """Return the partition of the chosen values from all the others."""
        rest = [value for value in self.values if value not in chosen]
        return Partition(kind, chosen, len(chosen), [self.total(chosen), self.total(rest)])

    def sorted_categories(self, key: SortKey) -> list[Any]:
        """Return the categories sorted by a key. Keys are rounded, so that ties keep their order."""
        keys = {value: key(sums[WEIGHT], sums[MOMENTS:]) for value, sums in self.histogram.items()}
        return sorted(self.values, key=lambda value: round(2**32 * keys[value]))

    def with_missing(self, partition: Partition) -> list[Partition]:
        """Return the partition with the missing values on either side, if their side is learned."""
        if not self.learns_missing:
            return [partition]
        left, right = partition.branches
        return [
            partition._replace(branches=[left, add_sums(right, self.missing)], missing_branch=1),
            partition._replace(branches=[add_sums(left, self.missing), right], missing_branch=0),
        ]

    def is_allowed(self, partition: Partition) -> bool:
        n_large = sum(self.is_large_enough(branch, partition) for branch in partition.branches)
        return n_large >= 2 and self.is_monotonic(partition)

    def is_monotonic(self, partition: Partition) -> bool:
        """Return whether the branches' values keep the feature's monotonic constraint and the bounds."""
        directions, node = self.params.monotonic_cst, self.node
        if directions is None or not directions[self.column]:
            return True
        value, slack = self.table.criterion.value, TOLERANCE * sqrt(node.impurity)
        values_below = [value(sums[WEIGHT], sums[MOMENTS:], node.value)[-1] for sums in partition.branches]
        rising = [node.bounds[0], *values_below[:: int(directions[self.column])], node.bounds[1]]
        return all(low <= high + slack for low, high in pairwise(rising))

    def is_large_enough(self, branch: Sums, partition: Partition) -> bool:
        """Return whether a branch has the minimum size of a leaf."""
        params, count, weight = self.params, branch[COUNT], branch[WEIGHT]
        if params.criterion == "j48":
            tenth = 0.1 * self.known[WEIGHT] / self.table.criterion.n_sums
            is_raised = partition.kind == "numeric" and tenth > params.min_objects
            return at_least(weight, min(tenth, 25) if is_raised else params.min_objects)
        if self.missing and partition.missing_branch is None:
            share = weight / self.known[WEIGHT]
            count, weight = count + share * self.missing[COUNT], weight + share * self.missing[WEIGHT]
        min_weight = params.min_weight_fraction_leaf * self.table.total_weight
        return at_least(count, params.min_samples_leaf) and at_least(weight, min_weight)

    def total(self, values: list[Any]) -> Sums:
        return [sum(part) for part in zip(*(self.histogram[value] for value in values), strict=True)]

    def cost(self, sums: Sums) -> float:
        """Return weight × impurity."""
        return self.table.criterion.cost(sums[WEIGHT], sums[MOMENTS:])

    def rule_for(self, partition: Partition) -> SplitRule:
        """Return the rule that makes this partition."""
        kind, order, size, branches, missing_branch = partition
        weights = [branch[WEIGHT] for branch in branches]
        if self.params.missing == "learned" and not self.missing:
            missing_branch = first_largest(weights)
        fractions = [weight / sum(weights) for weight in weights]
        rule = SplitRule(kind, self.column, fractions, missing_branch=missing_branch)
        if kind == "numeric":
            rule.threshold = self.threshold(*order[size - 1 : size + 1]) if size < len(order) else inf
        elif kind == "multiway":
            rule.branch_of = {value: branch for branch, value in enumerate(order)}
        else:
            rule.branch_of = {value: 0 if value in order[:size] else 1 for value in self.values}
        return rule

    def threshold(self, low: float, high: float) -> float:
        """Return a threshold between two neighbouring values; for J48, the last value up to their middle."""
        column = self.table.columns[self.column]
        if self.params.criterion != "j48":
            return column.short_threshold(low, high)
        middle = column.rounded(low / 2 + high / 2)
        middle = middle if low <= middle < high else low
        # 0.15 counts as the midpoint of 0.1 and 0.2, whichever way the three were rounded.
        slack = 2 * ulp(max(abs(low), abs(high))) if -inf < low < high < inf else 0.0
        return max(x for x in self.table.distinct[self.column] if x <= middle + slack and x < high)


def add_sums(a: Sums, b: Sums) -> Sums:
    return list(map(add, a, b))


def splitmix64(value: int) -> int:
    """Hash an integer. The root has the hash of the seed, and a child that of its parent's + its branch."""
    value = (value + 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        value = (value ^ value >> shift) * factor % 2**64
    return value ^ value >> 31


def random_uint32(index: int, salt: int) -> int:
    """Return a pseudo-random integer below 2³², which depends only on the arguments."""
    value = (index * 0x9E3779B1 + salt) % 2**32
    for factor in 0x85EBCA6B, 0xC2B2AE35:
        value = (value ^ value >> 15) * factor % 2**32
    return value ^ value >> 16
