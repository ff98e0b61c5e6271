"""Splits of categorical features: multiway, one against the rest, and subsets.

Each search returns every (node, feature) pair's best split, and the branch of each of its categories.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._grow.criteria.base import BaseCriterion, Part, real
from jaxtree._grow.criteria.classification import ClassCriterion
from jaxtree._grow.evaluator import (
    BinarySplit,
    SparseHistograms,
    SplitEvaluator,
    best_binary_splits,
    pair_draw,
    random_bin,
    single_binary_split,
)
from jaxtree._grow.sampling import draw
from jaxtree._grow.state import ALL_KNOWN, NONE_MISSING, SplitInfo
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace

MAX_CLASS_ORDERS = 16  # each order costs a pass over all the classes
MAX_FOR_ALL_SUBSETS = 8
POSITION_BITS = 16

Positions = Annotated[Ints, "bin"]  # of each category in its pair


class Subsets(NamedTuple):
    """Each pair's binary split, and the categories that it sends left."""

    split: BinarySplit
    goes_left: Annotated[Bools, "bin"]


def categorical_splits(
    evaluator: SplitEvaluator, histograms: SparseHistograms, position: Positions
) -> tuple[SplitInfo, Ints]:
    """Return each pair's split of the kind that the search asks for, and each category's branch."""
    kind = evaluator.search.categorical_split
    if kind == "multiway":
        splits, branch = _multiway(evaluator, histograms, position)
    else:
        if evaluator.search.is_random:
            best = _random_subset(evaluator, histograms, position)
        elif kind == "one_vs_rest":
            best = _best_single_category(evaluator, histograms, position)
        else:
            best = _best_subset(evaluator, histograms, position)
        splits, branch = evaluator.binary_splits(best.split), (~best.goes_left).astype(np.intp)
    if evaluator.search.missing == "auto" or (evaluator.places_missing and kind != "multiway"):
        branch = branch * evaluator.xp.pick(splits.low_bin != ALL_KNOWN, histograms.pair)
    return splits, branch


def _multiway(
    evaluator: SplitEvaluator, histograms: SparseHistograms, position: Positions
) -> tuple[SplitInfo, Ints]:
    """Return the splits with a branch for each category, and those branches."""
    xp = evaluator.xp
    totals = [
        xp.add_at(xp.zeros(histograms.n_pairs, term.dtype), histograms.pair, term)
        for term in multiway_terms(evaluator, evaluator.part(histograms.sums), histograms.pair)
    ]
    return multiway_splits(evaluator, totals, histograms.size), position


def multiway_terms(evaluator: SplitEvaluator, branch: Part, pair: Ints | None) -> list[np.ndarray]:
    """Return each branch's cost, whether it is large enough, and its term of the intrinsic value."""
    xp = evaluator.xp
    cost = evaluator.criterion.cost(xp, branch, evaluator.part_by_pair(evaluator.placed, pair))
    if evaluator.criterion.may_refuse:
        cost = xp.where(branch.weight > 0, cost, 0)
    is_large = evaluator.is_large_enough(branch, pair).astype(np.int32)
    return [cost, is_large, evaluator.information(branch.weight, pair)]


def multiway_splits(evaluator: SplitEvaluator, totals: list[np.ndarray], n_categories: Ints) -> SplitInfo:
    """Return the multiway splits, given the sums of their categories' `multiway_terms`."""
    n_branches, missing_branch = n_categories, NONE_MISSING
    if evaluator.missing is not None:
        missing_branch = evaluator.xp.where(evaluator.missing.weight > 0, n_categories, NONE_MISSING)
        if evaluator.places_missing:  # in a last branch of their own
            terms = multiway_terms(evaluator, evaluator.missing, None)
            totals = [total + term for total, term in zip(totals, terms, strict=True)]
            n_branches = n_branches + (evaluator.missing.weight > 0)
    remaining, n_large, information = totals
    score = evaluator.score(remaining, n_large >= 2, None)
    return evaluator.split_info(score, information, n_branches, missing_branch, 0, 0, 0, 0)


def _best_single_category(
    evaluator: SplitEvaluator, histograms: SparseHistograms, position: Positions
) -> Subsets:
    split, index, _ = best_binary_splits(evaluator, histograms.pair, histograms.sums)
    return Subsets(split, position == evaluator.xp.pick(index - histograms.first, histograms.pair))


def _random_subset(evaluator: SplitEvaluator, histograms: SparseHistograms, position: Positions) -> Subsets:
    goes_left = random_sides(evaluator, histograms.size, histograms.pair, position, histograms.bin_index)
    return Subsets(single_binary_split(evaluator, histograms.sum_where(goes_left)), goes_left)


def random_sides(
    evaluator: SplitEvaluator, n_categories: Ints, pair: Ints | None, position: Positions, bin_index: Ints
) -> Bools:
    """Send one random category left. In a subset, the next goes right and the others toss a coin."""
    size = evaluator.xp.maximum(n_categories, 1)
    chosen = random_bin(evaluator.search, evaluator.stats, 0 * size, size)
    goes_left = position == evaluator.by_pair(chosen, pair)
    if evaluator.search.categorical_split == "one_vs_rest":
        return goes_left
    coin = draw(bin_index, evaluator.by_pair(pair_draw(evaluator.stats), pair)) & 1 == 1
    return goes_left | (coin & (position != evaluator.by_pair((chosen + 1) % size, pair)))


def _best_subset(evaluator: SplitEvaluator, histograms: SparseHistograms, position: Positions) -> Subsets:
    """Return the best subset: of all if a pair has few categories, or else of the category orders."""
    xp, n_category_orders = evaluator.xp, count_orders(evaluator.criterion)
    categories = evaluator.part(histograms.sums)
    node = evaluator.part_by_pair(evaluator.node, histograms.pair)
    impurity = xp.pick(evaluator.impurity, histograms.pair)
    if (heaviest := heaviest_classes(evaluator)) is not None:
        classes = xp.pick(heaviest, histograms.pair)
        categories = categories._replace(sums=xp.take_along_axis(categories.sums, classes, axis=0))

    def best_of_order(index: Ints | int) -> Subsets:
        order_key = evaluator.criterion.order_key(xp, index, categories, node, impurity)
        return _best_of_order(evaluator, histograms, position, order_key)

    if n_category_orders == 1:
        return best_of_order(0)
    is_small = histograms.size <= MAX_FOR_ALL_SUBSETS

    def try_order(index: Ints, best: Subsets) -> Subsets:
        result = best_of_order(index)
        is_better = ~is_small & evaluator.is_better(result.split.score, best.split.score)
        split = BinarySplit._make(
            xp.where(is_better, new, old) for new, old in zip(result.split, best.split, strict=True)
        )
        return Subsets(split, xp.where(xp.pick(is_better, histograms.pair), result.goes_left, best.goes_left))

    best = _best_of_all_subsets(evaluator, histograms, position, is_small)
    return xp.loop(xp.where(is_small.all(), 0, n_category_orders), try_order, best)


def count_orders(criterion: BaseCriterion) -> int:
    """Return how many category orders are tried."""
    n_orders = criterion.n_category_orders
    return min(n_orders, MAX_CLASS_ORDERS) if isinstance(criterion, ClassCriterion) else n_orders


def heaviest_classes(evaluator: SplitEvaluator) -> Annotated[Ints, "rank pair"] | None:
    """Return the classes whose orders are tried, the heaviest in the node first; or None if all are."""
    if count_orders(evaluator.criterion) == evaluator.criterion.n_category_orders:
        return None
    probability = real(evaluator.node.sums[: evaluator.criterion.n_sums]) / evaluator.node_weight
    return evaluator.xp.argsort(-_rounded(evaluator.xp, probability), axis=0, stable=True)[:MAX_CLASS_ORDERS]


def _rounded(xp: Namespace, key: Floats) -> Ints:
    """Round a sort key, so that equal values tie whatever their sums' rounding."""
    return xp.rint(key * 2**32).astype(np.int64)


def sort_keys(xp: Namespace, order_key: Floats, position: Positions) -> Ints:
    """Return integers that sort categories by their keys, and those that tie by their positions."""
    return _rounded(xp, order_key) << POSITION_BITS | position


def _best_of_order(
    evaluator: SplitEvaluator, histograms: SparseHistograms, position: Positions, order_key: Floats
) -> Subsets:
    """Return the best split of the categories in the order of a key."""
    xp, pair = evaluator.xp, histograms.pair
    key = sort_keys(xp, order_key, position)
    order = xp.order_within(pair, key)
    split, last, _ = best_binary_splits(
        evaluator, pair, histograms.accumulate(xp.pick(histograms.sums, order))[0]
    )
    return Subsets(split, key <= xp.pick(xp.pick(key, xp.pick(order, last)), pair))


def _best_of_all_subsets(
    evaluator: SplitEvaluator, histograms: SparseHistograms, position: Positions, is_small: Bools
) -> Subsets:
    """Try every subset. Candidate k sends left the categories whose bits are set in k, and never the last."""
    xp, n_bits = evaluator.xp, MAX_FOR_ALL_SUBSETS - 1
    n_subsets = 1 << xp.where(is_small, xp.maximum(histograms.size - 1, 0), 0)
    pair, bits = xp.spread(n_subsets, histograms.n_pairs << n_bits)
    first = xp.pick(histograms.first, pair)
    left = xp.zeros((len(histograms.sums), len(pair)), histograms.sums.dtype)
    for bit in range(min(xp.length(histograms.size.max(), n_bits), n_bits)):
        left += xp.pick(histograms.sums, first + bit) * (bits >> bit & 1).astype(bool)
    split, index, _ = best_binary_splits(evaluator, pair, left)
    return Subsets(
        split, xp.pick(xp.pick(bits, index), histograms.pair) >> xp.minimum(position, n_bits) & 1 == 1
    )
