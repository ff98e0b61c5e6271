"""Turn levels and their splits into trees."""

from dataclasses import replace

import numpy as np

from .._binning import BinnedTable
from .._tree import FRACTIONAL, TOLERANCE, Kind, Tree
from .kernels.search import MISSING_APART, NONE_MISSING
from .route import missing_branches
from .splits import Splits, join
from .summary import Summary


class Record:
    """What is kept of the levels. Nodes are numbered through all of them."""

    def __init__(self, table: BinnedTable, missing: str, learns_missing: bool, target_unit: float):
        self.table, self.missing, self.learns_missing, self.target_unit = (
            table,
            missing,
            learns_missing,
            target_unit,
        )
        self.nodes: list[tuple[np.ndarray, ...]] = []
        self.splits: list[Splits] = []
        self.n_nodes = 0

    def add(self, summary: Summary, share: np.ndarray, splits: Splits | None) -> None:
        self.nodes.append((share, summary.n_samples, summary.weight, summary.impurity, summary.value))
        if splits is not None:
            self.splits.append(splits._replace(node=splits.node + self.n_nodes))
        self.n_nodes += len(share)

    def empty(self) -> "Record":
        return Record(self.table, self.missing, self.learns_missing, self.target_unit)

    def trees(self) -> Tree:
        """All the trees, as one with many roots."""
        share, n_samples, weight, impurity, value = (
            np.concatenate(field) for field in zip(*self.nodes, strict=True)
        )
        if self.target_unit != 1:
            with np.errstate(over="ignore"):
                impurity, value = impurity * self.target_unit * self.target_unit, value * self.target_unit
        tree = Tree(
            kind=np.zeros(self.n_nodes, np.uint8),
            feature=np.full(self.n_nodes, -1, np.int32),
            threshold=np.full(self.n_nodes, np.nan),
            n_children=np.zeros(self.n_nodes, np.int32),
            missing_branch=np.full(self.n_nodes, FRACTIONAL, np.int32),
            share=share,
            n_samples=n_samples,
            weight=weight,
            impurity=impurity,
            value=np.ascontiguousarray(value),
            n_listed=np.zeros(self.n_nodes, np.int32),
            listed_category=np.empty(0, np.int32),
            listed_branch=np.empty(0, np.int32),
        )
        return self._with_tests(tree, join(self.splits)) if self.splits else tree

    def _with_tests(self, tree: Tree, splits: Splits) -> Tree:
        node, column = splits.node, self.table.column_of_slot[splits.slot]
        tree.kind[node], tree.feature[node], tree.n_listed[node] = splits.kind, column, splits.n_listed
        n_branches = tree.n_children[node] = splits.n_branches(self.learns_missing)
        is_numeric = splits.kind == Kind.NUMERIC
        is_cut = is_numeric & (splits.missing_side != MISSING_APART)
        tree.threshold[node[is_numeric]] = np.inf
        tree.threshold[node[is_cut]] = self.table.thresholds(
            column[is_cut], splits.low_code[is_cut], splits.high_code[is_cut]
        )
        if self.missing == "learned" and len(node):
            branch = missing_branches(splits, n_branches)
            heaviest = _heaviest_branches(tree.share[tree.n_nodes - n_branches.sum() :], n_branches)
            tree.missing_branch[node] = np.where(branch == NONE_MISSING, heaviest, branch)
        category, branch = (splits.listed_code - 1).astype(np.int32), splits.listed_branch.astype(np.int32)
        return replace(tree, listed_category=category, listed_branch=branch)


def _heaviest_branches(share: np.ndarray, n_branches: np.ndarray) -> np.ndarray:
    first = n_branches.cumsum() - n_branches
    is_heaviest = share >= np.maximum.reduceat(share, first).repeat(n_branches) * (1 - TOLERANCE)
    return np.minimum.reduceat(np.where(is_heaviest, np.arange(len(share)), len(share)), first) - first
