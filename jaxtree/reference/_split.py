"""The best test on one column of one node."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import inf, log2, sqrt, ulp
from operator import add
from typing import Any, NamedTuple

import numpy as np

from jaxtree.reference._chance import draw
from jaxtree.reference._criteria import Key, Summary, entropy
from jaxtree.reference._settings import TOLERANCE, Settings, first_largest, reaches
from jaxtree.reference._table import Column, Entries, Table, in_order
from jaxtree.reference._tree import Node, Test

# Rows, weight, and then the criterion's sums.
Sums = list[float]
ROWS, WEIGHT, MOMENTS = 0, 1, 2

MOST_CATEGORIES_TRIED_IN_FULL = 8


class Division(NamedTuple):
    """In a binary test `order[:size]` takes branch 0. In a multiway one, `order` has a value a branch."""

    kind: str
    order: list[Any]
    size: int
    branches: list[Sums]
    missing_branch: int | None = None


class Split(NamedTuple):
    test: Test
    gain: float
    ratio: float
    charge: float = 0.0  # for chance

    def after_charge(self) -> "Split":
        net = max(self.gain - self.charge, 0)
        return self._replace(gain=net, ratio=self.ratio * (net / self.gain) if net else 0.0)


@dataclass
class ColumnSearch:
    table: Table
    settings: Settings
    node: Node
    entries: Entries
    column: int

    def __post_init__(self) -> None:
        table, cells = self.table, self.table.cells[self.column]
        self.groups: dict[Any, Sums] = {}  # the sums of each value's rows
        for row, fraction in self.entries:
            sums = self.groups.setdefault(cells[row], [0.0] * (MOMENTS + table.criterion.n_sums))
            weight = fraction * table.weights[row]
            sums[ROWS] += fraction
            sums[WEIGHT] += weight
            for index, amount in table.criterion.terms(table.targets[row], self.node.value):
                sums[MOMENTS + index] += weight * amount
        self.missing = self.groups.pop(None, [])
        self.values = in_order(self.groups)
        self.known = self.total(self.values)
        self.places_missing = bool(self.missing) and self.settings.missing == "learned"

    def best(self) -> Split | None:
        if not self.values:
            return None
        tolerance = TOLERANCE * self.node.impurity
        before = self.cost(plus(self.known, self.missing) if self.places_missing else self.known)
        chosen, gain, n_tried = None, -inf, 0
        for divisions in self.rounds():
            allowed = [division for division in divisions if self.is_allowed(division)]
            gains = [(before - sum(map(self.cost, d.branches))) / self.node.weight for d in allowed]
            # A criterion rules a test out by a gain that is NaN, or negative.
            scored = [(d, g) for d, g in zip(allowed, gains, strict=True) if g >= -tolerance]
            if (top := max((g for _, g in scored), default=-inf)) > gain + tolerance:
                chosen, gain, n_tried = next(d for d, g in scored if g >= top - tolerance), top, len(scored)
        if chosen is None:
            return None
        gain = gain if gain > tolerance else 0.0
        weights = [branch[WEIGHT] for branch in chosen.branches]
        if self.settings.criterion != "j48":
            return Split(self.test(chosen), gain, gain / (sum(weights) / self.node.weight * entropy(weights)))
        if chosen.kind == "numeric":
            gain -= log2(n_tried) / self.node.weight
            if gain <= tolerance:
                return None
        information = entropy([*weights, self.missing[WEIGHT]] if self.missing else weights)
        return Split(self.test(chosen), gain, gain / information)

    def rounds(self) -> Iterator[list[Division]]:
        """Lists of candidates. Within one the first of the best wins; a later one has to be better."""
        is_categorical = self.table.columns[self.column].is_categorical
        kind = self.settings.categorical_split if is_categorical else "numeric"
        if kind == "multiway":
            branches = [self.groups[value] for value in self.values]
            if self.places_missing:
                yield [Division(kind, self.values, 0, [*branches, self.missing], len(branches))]
            else:
                yield [Division(kind, self.values, 0, branches)]
            return
        for divisions in self.binary_rounds(kind) if len(self.values) > 1 else []:
            yield [placed for division in divisions for placed in self.place_missing(division)]
        if self.places_missing:
            kind = "subset" if is_categorical else "numeric"
            yield [Division(kind, self.values, len(self.values), [self.known, self.missing], 1)]

    def binary_rounds(self, kind: str) -> list[list[Division]]:
        values, node = self.values, self.node
        if self.settings.splitter != "best":
            return [[self.drawn(kind)]]
        if kind == "numeric":
            return [self.prefixes(kind, values)]
        if kind == "one_vs_rest":
            return [[self.against_rest(kind, [value]) for value in values]]
        keys = self.table.criterion.line_ups(Summary(node.impurity, node.value, node.is_pure))
        if len(keys) == 1 or len(values) > MOST_CATEGORIES_TRIED_IN_FULL:
            return [self.prefixes(kind, self.lined_up(key)) for key in keys]
        masks = range(1, 2 ** (len(values) - 1))
        return [[self.against_rest(kind, [v for j, v in enumerate(values) if m >> j & 1]) for m in masks]]

    def drawn(self, kind: str) -> Division:
        """The one candidate of splitter="random", or the middle cut that lookahead tries."""
        values, everywhere = self.values, self.table.distinct[self.column]
        chance = 2**31 if self.settings.splitter == "middle" else draw(self.column, self.node.path >> 32)
        if kind == "numeric":
            low, high = everywhere.index(values[0]), everywhere.index(values[-1])
            last = low + chance * (high - low) // 2**32
            left = [value for value in values if value <= everywhere[last]]
            return self.against_rest(kind, left)._replace(order=everywhere, size=last + 1)
        place = chance * len(values) // 2**32
        left = [values[place]]
        if kind == "subset":
            others = [v for v in values if v not in (values[place], values[(place + 1) % len(values)])]
            left += [value for value in others if draw(everywhere.index(value) + 1, chance) % 2]
        return self.against_rest(kind, left)

    def prefixes(self, kind: str, order: list[Any]) -> list[Division]:
        """One sweep from each end, since subtracting from the total would lose small weights."""
        groups = [self.groups[value] for value in order]
        lefts = list(accumulate(groups, plus))
        rights = list(accumulate(reversed(groups), plus))[::-1]
        return [Division(kind, order, i, [lefts[i - 1], rights[i]]) for i in range(1, len(order))]

    def against_rest(self, kind: str, chosen: list[Any]) -> Division:
        rest = [value for value in self.values if value not in chosen]
        return Division(kind, chosen, len(chosen), [self.total(chosen), self.total(rest)])

    def lined_up(self, key: Key) -> list[Any]:
        """Keys are rounded, so that equal ones leave their categories in order."""
        keys = {value: key(sums[WEIGHT], sums[MOMENTS:]) for value, sums in self.groups.items()}
        return sorted(self.values, key=lambda value: round(2**32 * keys[value]))

    def place_missing(self, division: Division) -> list[Division]:
        if not self.places_missing:
            return [division]
        left, right = division.branches
        return [
            division._replace(branches=[left, plus(right, self.missing)], missing_branch=1),
            division._replace(branches=[plus(left, self.missing), right], missing_branch=0),
        ]

    def is_allowed(self, division: Division) -> bool:
        n_large = sum(self.is_large_enough(branch, division.kind) for branch in division.branches)
        return n_large >= 2 and self.keeps_order(division)

    def keeps_order(self, division: Division) -> bool:
        directions, node = self.settings.monotonic_cst, self.node
        if directions is None or not directions[self.column]:
            return True
        value, slack = self.table.criterion.value, TOLERANCE * sqrt(node.impurity)
        levels = [value(sums[WEIGHT], sums[MOMENTS:], node.value)[-1] for sums in division.branches]
        rising = [node.bounds[0], *levels[:: int(directions[self.column])], node.bounds[1]]
        return all(low <= high + slack for low, high in pairwise(rising))

    def is_large_enough(self, branch: Sums, kind: str) -> bool:
        settings, rows, weight = self.settings, branch[ROWS], branch[WEIGHT]
        if settings.criterion == "j48":
            tenth = 0.1 * self.known[WEIGHT] / self.table.criterion.n_sums
            is_raised = kind == "numeric" and tenth > settings.min_objects
            return reaches(weight, min(tenth, 25) if is_raised else settings.min_objects)
        if self.missing and not self.places_missing:
            share = weight / self.known[WEIGHT]
            rows, weight = rows + share * self.missing[ROWS], weight + share * self.missing[WEIGHT]
        least_weight = settings.min_weight_fraction_leaf * self.table.total_weight
        return reaches(rows, settings.min_samples_leaf) and reaches(weight, least_weight)

    def total(self, values: list[Any]) -> Sums:
        return [sum(part) for part in zip(*(self.groups[value] for value in values), strict=True)]

    def cost(self, sums: Sums) -> float:
        """Weight times impurity."""
        return self.table.criterion.cost(sums[WEIGHT], sums[MOMENTS:])

    def test(self, division: Division) -> Test:
        kind, order, size, branches, missing_branch = division
        weights = [branch[WEIGHT] for branch in branches]
        if self.settings.missing == "learned" and not self.missing:
            missing_branch = first_largest(weights)
        test = Test(kind, self.column, [w / sum(weights) for w in weights], missing_branch=missing_branch)
        if kind == "numeric":
            test.threshold = self.threshold(*order[size - 1 : size + 1]) if size < len(order) else inf
        elif kind == "multiway":
            test.branch_of = {value: branch for branch, value in enumerate(order)}
        else:
            test.branch_of = {value: 0 if value in order[:size] else 1 for value in self.values}
        return test

    def threshold(self, low: float, high: float) -> float:
        middle = midpoint(low, high, self.table.columns[self.column])
        if self.settings.criterion != "j48":
            return middle
        # 0.15 counts as the midpoint of 0.1 and 0.2, whichever way the three were rounded.
        slack = 2 * ulp(max(abs(low), abs(high))) if -inf < low < high < inf else 0.0
        return max(x for x in self.table.distinct[self.column] if x <= middle + slack and x < high)


def midpoint(low: float, high: float, column: Column) -> float:
    middle = low / 2 + high / 2
    middle = column.number(float(np.float32(middle)) if column.is_float32 else middle)
    return middle if low <= middle < high else low


def plus(a: Sums, b: Sums) -> Sums:
    return list(map(add, a, b))
