"""The words for a tree's tests and leaves, which all exports share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from jaxtree._data import Column
from jaxtree._export.arguments import check_count, check_flags, check_names
from jaxtree._export.outcomes import Classes, outcomes_of, percent
from jaxtree._export.unwrap import unwrap
from jaxtree._runtime.printable import told_apart
from jaxtree._tree import FRACTIONAL, FittedTree, SplitKind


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
        model: object,
        feature_names: Iterable[object] | None = None,
        class_names: Iterable[object] | bool | None = None,
        max_depth: int | None = None,
        decimals: int | None = None,
        *,
        target_class: object = None,
        missing_notes: bool = False,
    ) -> None:
        self.source = source = unwrap(model)
        if hasattr(source.model, "estimators_"):
            raise TypeError("The model has many trees. Pass one of them, such as model.estimators_[0].")
        self.tree = tree = source.model._trees[0]
        self.max_depth = check_count(max_depth, "max_depth")
        self.decimals = check_count(decimals, "decimals")
        check_flags(missing_notes=missing_notes)
        self._noted = set(tree.feature[(tree.saw_missing > 0) | missing_notes].tolist())
        self.names = told_apart(check_names(feature_names, source.names, "feature_names"))
        self.outcomes = outcomes_of(source, class_names, target_class, self.decimals)
        self.classes = self.outcomes[0].names if isinstance(self.outcomes[0], Classes) else None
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
        if (threshold := self._cut(parent)) is not None:
            if threshold == math.inf:
                condition = Condition(takes_known=bool(branch == 0), takes_missing=missing)
            elif branch == 0:
                condition = Condition(at_most=threshold, takes_missing=missing)
            else:
                condition = Condition(above=threshold, takes_missing=missing)
        else:
            listed = slice(tree.first_listed[parent], tree.first_listed[parent] + tree.n_listed[parent])
            is_rest = tree.kind[parent] == SplitKind.ONE_VS_REST and branch == 1
            taken = tree.listed_branch[listed] == (0 if is_rest else branch)
            codes = frozenset(tree.listed_category[listed][taken].tolist())
            if is_rest:
                condition = Condition(excluded=codes, takes_missing=missing)
            else:
                condition = Condition(among=codes, takes_known=bool(codes), takes_missing=missing)
        return int(tree.feature[parent]), condition

    def _cut(self, node: int) -> float | None:
        """The threshold of a numeric test. In an ordered column, the code of the last category below it."""
        tree = self.tree
        if tree.kind[node] == SplitKind.NUMERIC:
            return float(tree.threshold[node])
        if not (column := tree.schema.columns[tree.feature[node]]).is_ordered:
            return None
        last = tree.last_category(node)
        return math.inf if last is None else column.codes_of([last])[0]

    def comparison(
        self, feature: int, condition: Condition, most_listed: int | None = None, ellipsis: str = "…"
    ) -> str:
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
            n_more = len(labels) - most_listed + 1
            labels[-n_more:] = [
                f"{ellipsis} {n_more:,} more" if most_listed > 1 else f"{n_more:,} categories"
            ]
        return f"{several} {{{', '.join(labels)}}}"

    def threshold(self, feature: int, threshold: float) -> str:
        column = self.tree.schema.columns[feature]
        if column.is_ordered:
            return self._category_labels(column)[int(threshold)]
        return column.threshold_label(threshold, self.decimals)

    def notes_missing(self, feature: int) -> bool:
        """Whether to say where a row that lacks the column goes."""
        return feature in self._noted

    def missing(self, node: int, condition: Condition) -> str:
        """How much of a row that lacks the tested column comes to this node; empty for none of it."""
        if not self.notes_missing(self.tree.feature[self.tree.parent[node]]):
            return ""
        if condition.takes_missing is None:
            return f"{percent(self.tree.share[node], 0)} of missing"
        return "or missing" if condition.takes_missing and condition.takes_known else ""

    def class_index(self, node: int) -> int:
        assert isinstance(self.outcomes[0], Classes)
        return int(self.outcomes[0].chosen[node])

    def prediction(self, node: int) -> str:
        return " / ".join(outcome.prediction(node) for outcome in self.outcomes)

    def summary(self, node: int, between: str = " / ") -> str:
        """The rate or the mean of a node that does not show its prediction."""
        return self._by_weight(between.join(outcome.summary(node) for outcome in self.outcomes))

    def support(self, node: int) -> tuple[str, str]:
        """The node's rows, and its rate or deviation."""
        spread = " / ".join(filter(None, (outcome.spread(node) for outcome in self.outcomes)))
        return count_of_rows(self.tree.n_samples[node]), self._by_weight(spread)

    def _by_weight(self, measure: str) -> str:
        return measure + " by weight" if measure and self.is_weighted else measure


def count_of_rows(n_rows: float) -> str:
    count = f"{n_rows:.2g}" if n_rows < 0.95 else f"{n_rows:,.1f}".removesuffix(".0")
    return count + (" row" if count == "1" else " rows")


def _category_labels(column: Column) -> list[str]:
    """By code. Text is in quotes if it could be taken for another category, for several, or for none."""
    groups = [column.values_of(code) for code in range(column.n_codes)]
    values = [group[0] if len(group) == 1 else _Rare(len(group)) for group in groups]
    return told_apart(values, could_be_a_list)


@dataclass(frozen=True)
class _Rare:
    count: int

    def __str__(self) -> str:
        return f"({self.count:,} rare values)"


def could_be_a_list(text: str) -> bool:
    return not text or text != text.strip() or any(mark in text for mark in (", ", "{", "}"))


def _is_weighted(tree: FittedTree, class_weights: np.ndarray | None) -> bool:
    """Whether the nodes' shares and means are not just those of their rows."""
    if class_weights is not None and np.ptp(class_weights) > 0:
        return True
    if not np.allclose(tree.weight, tree.n_samples, rtol=1e-4, atol=1e-4):
        return True
    in_each_class = tree.value[0] * tree.n_samples[0]  # weights may average 1, but the root has whole rows
    return tree.classes is not None and not np.allclose(in_each_class, in_each_class.round(), 0, 1e-3)
