"""The words for a tree's tests and leaves, which all exports share."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from jaxtree._columns.column import Column, shortest
from jaxtree._export.unwrap import unwrap
from jaxtree._printable import told_apart
from jaxtree._tree.arrays import FRACTIONAL, Kind, first_largest
from jaxtree._tree.node import FittedTree


@dataclass(frozen=True)
class Condition:
    """The values of one column that take a branch, or a whole path."""

    above: float | None = None
    at_most: float | None = None
    among: frozenset[int] | None = None  # category codes
    excluded: frozenset[int] = frozenset()
    takes_known: bool = True
    takes_missing: bool | None = None  # None: a share of each missing row

    def __and__(self, later: Condition) -> Condition:
        def tighter(pick: Any, first: Any, second: Any) -> Any:
            return second if first is None else first if second is None else pick(first, second)

        return Condition(
            above=tighter(max, self.above, later.above),
            at_most=tighter(min, self.at_most, later.at_most),
            among=tighter(frozenset.intersection, self.among, later.among),
            excluded=self.excluded | later.excluded,
            takes_known=self.takes_known and later.takes_known,
            takes_missing=self.takes_missing and later.takes_missing,
        )


class Wording:
    """A model's tree, with the exports' options checked. All text that it gives is printable."""

    def __init__(
        self,
        model: Any,
        feature_names: Iterable[Any] | None,
        class_names: Iterable[Any] | None,
        max_depth: int | None,
        decimals: int | None,
    ) -> None:
        self.source = source = unwrap(model)
        self.tree = tree = _tree_of(source.model)
        self.max_depth = _check_count(max_depth, "max_depth")
        self.decimals = _check_count(decimals, "decimals")
        self.names = told_apart(_check_names(feature_names, source.names, "feature_names"))
        self.classes = None
        if tree.classes is not None:
            self.classes = _check_names(class_names, tree.classes.tolist(), "class_names")
            self._class_labels = told_apart(self.classes)
        elif class_names is not None:
            raise ValueError("class_names was given, but the model is a regressor. Leave it out.")
        self.is_weighted = _is_weighted(tree, source.model._class_weights)
        self._category_labels = cache(_category_labels)
        # Nodes are in level order, so those within max_depth come first.
        self.n_shown = tree.levels[
            tree.max_depth if max_depth is None else min(max_depth, tree.max_depth)
        ].stop

    def children(self, node: int) -> range:
        """Empty for a leaf, and at max_depth."""
        first = int(self.tree.first_child[node])
        return range(first, min(first + int(self.tree.n_children[node]), self.n_shown))

    def walk(self) -> Iterator[tuple[int, int]]:
        """Each shown node and its depth, in reading order."""
        stack = [(0, 0)]
        while stack:
            node, depth = stack.pop()
            yield node, depth
            stack.extend((child, depth + 1) for child in reversed(self.children(node)))

    @cached_property
    def leaves_below(self) -> np.ndarray:
        counts = self.tree.is_leaf.astype(np.int64)
        for level in reversed(self.tree.levels[1:]):
            np.add.at(counts, self.tree.parent[level], counts[level].copy())
        return counts

    def branch(self, node: int) -> tuple[int, Condition]:
        """The column that the node's parent tests, and the values that lead to the node."""
        tree = self.tree
        parent = tree.parent[node]
        branch, missing_branch = node - tree.first_child[parent], tree.missing_branch[parent]
        missing = None if missing_branch == FRACTIONAL else bool(missing_branch == branch)
        if tree.kind[parent] == Kind.NUMERIC:
            threshold = float(tree.threshold[parent])
            if threshold == math.inf:
                condition = Condition(takes_known=bool(branch == 0), takes_missing=missing)
            elif branch == 0:
                condition = Condition(at_most=threshold, takes_missing=missing)
            else:
                condition = Condition(above=threshold, takes_missing=missing)
        else:
            listed = slice(tree.first_listed[parent], tree.first_listed[parent] + tree.n_listed[parent])
            is_rest = tree.kind[parent] == Kind.ONE_VS_REST and branch == 1
            taken = tree.listed_branch[listed] == (0 if is_rest else branch)
            codes = frozenset(tree.listed_category[listed][taken].tolist())
            if is_rest:
                condition = Condition(excluded=codes, takes_missing=missing)
            else:
                condition = Condition(among=codes, takes_known=bool(codes), takes_missing=missing)
        return int(tree.feature[parent]), condition

    def comparison(self, feature: int, condition: Condition, most_listed: int | None = None) -> str:
        """What follows the column's name, such as `<= 2.5` or `in {a, b}`. A range gives its upper end."""
        if not condition.takes_known:
            return "is missing"
        if condition.at_most is not None:
            return f"<= {self.threshold(feature, condition.at_most)}"
        if condition.above is not None:
            return f"> {self.threshold(feature, condition.above)}"
        if condition.among is not None:
            codes, one, several = condition.among - condition.excluded, "=", "in"
        elif condition.excluded:
            codes, one, several = condition.excluded, "!=", "not in"
        else:
            return "is not missing"
        label_of = self._category_labels(self.tree.schema.columns[feature])
        labels = [label_of[code] for code in sorted(codes)]
        if len(labels) == 1:
            return f"{one} {labels[0]}"
        if most_listed is not None and len(labels) > most_listed:
            labels[most_listed - 1 :] = [f"… {len(labels) - most_listed + 1:,} more"]
        return f"{several} {{{', '.join(labels)}}}"

    def threshold(self, feature: int, threshold: float) -> str:
        return self.tree.schema.columns[feature].threshold_label(threshold, self.decimals)

    def missing(self, node: int, condition: Condition) -> str:
        """How much of a row that lacks the tested column comes to this node; empty for none of it."""
        if condition.takes_missing is None:
            return f"{_percent(self.tree.share[node], 0)} of missing"
        return "or missing" if condition.takes_missing and condition.takes_known else ""

    def class_index(self, node: int) -> int:
        cutoff = self.source.cutoff
        return int((first_largest if cutoff is None else cutoff.choose)(self.tree.value[node]))

    def prediction(self, node: int) -> str:
        if self.classes is None:
            return self._quantity(self.tree.value[node, 0])
        return self._class_labels[self.class_index(node)]

    def support(self, node: int) -> tuple[str, str]:
        """The node's rows, and its rate or deviation."""
        n_rows = float(self.tree.n_samples[node])
        rows = f"{n_rows:.2g}" if n_rows < 0.95 else f"{n_rows:,.1f}".removesuffix(".0")
        rows += " row" if rows == "1" else " rows"
        if self.classes is None:
            spread = f"std {self._quantity(math.sqrt(max(self.tree.impurity[node], 0)))}"
        else:
            spread = _percent(self.tree.value[node, self.class_index(node)], 1)
        return rows, f"{spread} by weight" if self.is_weighted else spread

    def _quantity(self, value: float) -> str:
        """Four digits, or as many as tell the leaves apart when the target is far from zero."""
        if self.decimals is not None:
            return shortest(round(float(value), self.decimals))
        unit = min(math.sqrt(max(self.tree.impurity[0], 0)) / 100, 1.0)
        digits = 15
        if unit and value and math.isfinite(value):
            digits = min(max(math.floor(math.log10(abs(value))) - math.floor(math.log10(unit)) + 1, 4), 15)
        return f"{float(f'{value:.{digits}g}') + 0.0:.15g}"


def _percent(share: float, decimals: int) -> str:
    """Only all is 100%, and only none is 0%."""
    step = 10.0**-decimals
    percent = round(100 * share, decimals)
    if percent == 100 and share < 1 - 1e-12:
        return f">{100 - step:g}%"
    return f"<{step:g}%" if percent == 0 and share > 0 else f"{percent:g}%"


def _category_labels(column: Column) -> list[str]:
    """By code. Text is in quotes if it could be taken for another category, for several, or for none."""
    groups = [column.values_of(code) for code in range(column.n_codes)]
    values = [group[0] if len(group) == 1 else _Rare(len(group)) for group in groups]
    return told_apart(values, _could_be_a_list)


@dataclass(frozen=True)
class _Rare:
    count: int

    def __str__(self) -> str:
        return f"({self.count:,} rare values)"


def _could_be_a_list(text: str) -> bool:
    return not text or text != text.strip() or any(mark in text for mark in (", ", "{", "}"))


def _is_weighted(tree: FittedTree, class_weights: np.ndarray | None) -> bool:
    """Whether the nodes' shares and means are not just those of their rows."""
    if class_weights is not None and np.ptp(class_weights) > 0:
        return True
    if not np.allclose(tree.weight, tree.n_samples, rtol=1e-4, atol=1e-4):
        return True
    in_each_class = tree.value[0] * tree.n_samples[0]  # weights may average 1, but the root has whole rows
    return tree.classes is not None and not np.allclose(in_each_class, in_each_class.round(), 0, 1e-3)


def _tree_of(model: Any) -> FittedTree:
    if hasattr(model, "estimators_"):
        raise TypeError("The model has many trees. Pass one of them, such as model.estimators_[0].")
    return model._trees[0]


def _check_count(value: Any, parameter: str) -> int | None:
    if value is None or (isinstance(value, numbers.Integral) and int(value) >= 0):
        return None if value is None else int(value)
    raise ValueError(f"{parameter} must be None or a whole number from 0 up, not {value!r}.")


def _check_names(given: Iterable[Any] | None, own: list[Any], parameter: str) -> list[Any]:
    if given is None:
        return own
    names = [given] if isinstance(given, str) else list(given)
    if len(names) != len(own):
        what = "columns" if parameter == "feature_names" else "classes"
        raise ValueError(
            f"{parameter} has {len(names)} names, but the model has {len(own)} {what}. "
            "Give one for each, in the model's order."
        )
    return names
