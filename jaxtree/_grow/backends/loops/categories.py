"""The search of one categorical (node, feature) pair within a kernel, by the rules of `categorical.py`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, NamedTuple

from jax import lax

from jaxtree._grow import categorical
from jaxtree._grow.backends.loops.thresholds import BestCandidate, BinList, Listed, best_candidate
from jaxtree._grow.backends.loops.tools import Buffer, Records, fold, index, repeat, unfused, xp
from jaxtree._grow.evaluator import BinarySplit, SplitEvaluator, SplitSearch, single_binary_split
from jaxtree._grow.state import ALL_KNOWN, NO_SPLIT, NodeStats, SplitInfo
from jaxtree._runtime.namespace import Array
from jaxtree._runtime.xla import at

Sums = Annotated[Array, "statistic 1"]


class Category(NamedTuple):
    """One of the categories that a split lists."""

    bin_index: Array
    branch: Array
    weight: Array

    @classmethod
    def records(cls, capacity: int) -> Records[Category]:
        return Records.like(cls(xp.int32(0), xp.int32(0), xp.int64(0)), capacity)


class CategorySearch:
    """Searches the categories that a `BinList` holds. Its positions count from 1, and the rules' from 0."""

    def __init__(self, search: SplitSearch, bins: BinList) -> None:
        self.search, self.bins = search, bins
        self.left_sums = Buffer((search.statistics.size, bins.capacity), search.statistics.dtype)
        self.keys, self.branch = Buffer(bins.capacity, xp.int64), Buffer(bins.capacity, xp.int32)

    def best_split(self, stats: NodeStats, listed: Listed, out: Records[Category], first: Array) -> SplitInfo:
        """Return the pair's split, and write its categories to `out`, from `first` on."""
        evaluator, count = listed.evaluator(self.search, stats, is_numeric=False), listed.n_bins
        kind = self.search.categorical_split
        if kind == "multiway":
            splits = self._multiway(evaluator, count)
        elif self.search.is_random:
            splits = evaluator.binary_splits(self._random_subset(evaluator, count))
        elif kind == "one_vs_rest":
            splits = evaluator.binary_splits(self._best_single_category(evaluator, count))
        else:
            splits = evaluator.binary_splits(self._best_subset(evaluator, count))
        has_branches = xp.all(splits.low_bin != ALL_KNOWN)

        def write(position: Array) -> None:
            branch = position if kind == "multiway" else self.branch[position]
            weight = evaluator.part(self.bins.sums_at(position + 1)).weight[0]
            out[first + position] = Category(self.bins.bins[position + 1], branch * has_branches, weight)

        repeat(count, write)
        return splits._replace(n_listed=count)

    def _multiway(self, evaluator: SplitEvaluator, count: Array) -> SplitInfo:
        def terms(position: Array) -> list[Array]:
            return categorical.multiway_terms(
                evaluator, evaluator.part(self.bins.sums_at(position + 1)), None
            )

        def add(position: Array, totals: list[Array]) -> list[Array]:
            return [total + term for total, term in zip(totals, terms(position), strict=True)]

        totals = fold(count, add, [xp.zeros_like(term) for term in terms(index(0))])
        return categorical.multiway_splits(evaluator, totals, count.astype(xp.int32))

    def _random_subset(self, evaluator: SplitEvaluator, count: Array) -> BinarySplit:
        def add(position: Array, left: Sums) -> Sums:
            size, bin_index = count.astype(xp.int64)[None], self.bins.bins[position + 1]
            goes_left = categorical.random_sides(evaluator, size, None, position, bin_index)
            self.branch[position] = ~goes_left
            return left + self.bins.sums_at(position + 1) * goes_left

        return single_binary_split(evaluator, fold(count, add, self._nothing))

    def _best_single_category(self, evaluator: SplitEvaluator, count: Array) -> BinarySplit:
        self._make_candidates(count, lambda position, _: self.bins.sums_at(position + 1))
        best = self._best(evaluator, count)
        repeat(count, lambda position: self.branch.__setitem__(position, position + 1 != best.position))
        return best.split

    def _best_subset(self, evaluator: SplitEvaluator, count: Array) -> BinarySplit:
        """Return the best subset: of all if there are few categories, or else of the category orders."""
        n_orders = categorical.count_orders(evaluator.criterion)
        tries_all = (count <= categorical.MAX_FOR_ALL_SUBSETS) & (n_orders > 1)
        n_ordered, n_subsets = count * ~tries_all, (1 << xp.maximum(count * tries_all, 1) - 1) - 1
        orders = categorical.heaviest_classes(evaluator)

        def category_at(rank: Array) -> Array:
            return index(self.keys[rank] & 2**categorical.POSITION_BITS - 1)

        def next_subset(before: Array, left: Sums) -> Sums:
            """Candidate k has the categories whose bits are set in k. So one comes, and all below it go."""
            lowest = index(xp.bitwise_count(before & ~(before + 1)))
            return left + self.bins.running_at(lowest + 1) - 2 * self.bins.running_at(lowest)

        def try_order(turn: Array, earlier: BinarySplit) -> BinarySplit:
            def make_key(position: Array) -> None:
                part = evaluator.part(self.bins.sums_at(position + 1))
                order = 0 if n_orders == 1 else turn if orders is None else at(orders, turn)[0]
                key = evaluator.criterion.order_key(xp, order, part, evaluator.node, evaluator.impurity)
                self.keys[position] = categorical.sort_keys(xp, key, position)

            repeat(n_ordered, make_key)
            _sort(self.keys, n_ordered)
            self._make_candidates(
                n_ordered, lambda rank, left: left + self.bins.sums_at(category_at(rank) + 1)
            )
            if n_orders > 1:
                self._make_candidates(n_subsets, next_subset)
            best = self._best(evaluator, n_ordered + n_subsets)
            is_better = evaluator.is_better(best.split.score, earlier.score)

            def keep(rank: Array) -> None:
                branch = xp.where(tries_all, best.position >> rank & 1 == 0, rank >= best.position)
                self.branch[xp.where(tries_all, rank, category_at(rank))] = branch

            repeat(count * is_better[0], keep)
            return BinarySplit._make(
                xp.where(is_better, *both) for both in zip(best.split, earlier, strict=True)
            )

        none = BinarySplit(xp.full(1, NO_SPLIT), xp.zeros(1, bool), self._nothing[0])
        return fold(xp.where(tries_all, 1, n_orders) * (count > 1), try_order, none)

    @property
    def _nothing(self) -> Sums:
        return xp.zeros((self.search.statistics.size, 1), self.search.statistics.dtype)

    def _make_candidates(self, count: Array, following: Callable[[Array, Sums], Sums]) -> None:
        """Write what each candidate sends left, given a function of its number and the one before."""

        def write(number: Array, left: Sums) -> Sums:
            self.left_sums[0, number + 1] = left = following(number, left)
            return left

        fold(count, write, self._nothing)

    def _best(self, evaluator: SplitEvaluator, count: Array) -> BestCandidate:
        return best_candidate(evaluator, self.left_sums.value, count, self.bins.scores)


def _sort(keys: Buffer, count: Array) -> None:
    """Sort the first keys by Shell's method, with Knuth's gaps."""

    def with_gap(gap: Array) -> Array:
        def insert(turn: Array) -> None:
            whole = keys.value
            key, before = unfused(lambda: (at(whole, turn + gap), at(whole, turn)))

            # The key before is read a turn early. Moved in one step, XLA would copy all the keys for it.
            def move_up(state: tuple[Array, Array]) -> tuple[Array, Array]:
                position, before = state
                keys[position] = before
                return position - gap, keys[xp.maximum(position, 2 * gap) - 2 * gap]

            position, _ = lax.while_loop(
                lambda state: (state[0] >= gap) & (state[1] > key), move_up, (turn + gap, before)
            )
            keys[position] = key

        repeat(xp.maximum(count, gap) - gap, insert)
        return gap // 3

    widest = lax.while_loop(lambda gap: 9 * gap < count, lambda gap: 3 * gap + 1, index(1))
    lax.while_loop(lambda gap: gap > 0, with_gap, widest)
