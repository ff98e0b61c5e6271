"""Tests on categories: multiway, one against the rest, and the best subset."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._xla import at, take
from .criteria import NO_TEST, Scorer, real
from .cuts import Cut, best_cut, empty_scores
from .platform import loop
from .runs import Run, sums_at

_MOST_FOR_ALL_SUBSETS = 8
_RANK_BITS = 16
_LAST_KEY = jnp.iinfo(jnp.int64).max


class Categories(NamedTuple):
    """Each lane's categories that have any entry, by rank."""

    parts: Array  # [rank, channel, lane]; zero from the lane's size on
    position: Array  # [rank, lane], in the run
    size: Array  # [lane]
    length: Array  # the highest size

    def of_lanes(self, rank: Array, lane: Array) -> Array:
        return sums_at(self.parts, rank, lane)


class Division(NamedTuple):
    cut: Cut
    left_weight: Array  # known
    goes_left: Callable[[Array, Array], Array]  # of ranks in lanes


def list_categories(scorer: Scorer, run: Run, capacity: int) -> Categories:
    method, platform = scorer.method, scorer.method.platform
    n_positions, n_channels, n_lanes = run.sums.shape
    lane = jnp.arange(n_lanes, dtype=jnp.int32)

    def if_last(position: Array) -> Array:
        return jnp.where(run.ends_value(method, position), position, n_positions)

    ends = platform.fill(jnp.zeros((n_positions + 1, n_lanes), jnp.int32), if_last, run.length)
    count = platform.reduce(
        jnp.add,
        jnp.zeros_like(lane),
        lambda position: at(ends, position) < n_positions,
        run.length,
        n_positions,
    )
    ends = platform.sort(ends, run.length)

    def part(rank: Array) -> Array:
        before = jnp.where(rank > 0, run.sums_at(at(ends, jnp.maximum(rank - 1, 0)), lane), 0)
        return jnp.where(rank < count, run.sums_at(at(ends, rank), lane) - before, 0)

    parts = platform.fill(jnp.zeros((capacity, n_channels, n_lanes), run.sums.dtype), part, count.max())
    return Categories(parts, ends, count, count.max())


def multiway(scorer: Scorer, categories: Categories) -> tuple[Array, Array]:
    """The score, and the intrinsic value times the node's weight."""

    def terms(part: Array) -> Array:
        weight = scorer.method.weight(part)
        information = scorer.information(weight) if scorer.method.uses_ratio else jnp.zeros(weight.shape)
        return jnp.stack(
            [scorer.branch(part, weight), information, real(scorer.is_large_enough(part, weight))]
        )

    none = jnp.zeros((3, len(categories.size)))
    totals = scorer.method.platform.reduce(
        jnp.add,
        none,
        lambda rank: terms(at(categories.parts, rank)),
        categories.length,
        len(categories.parts),
    )
    if scorer.method.learns_missing and scorer.missing is not None:
        totals += terms(scorer.missing)
    score, information, n_large = totals
    return jnp.where(n_large >= 2, jnp.maximum(score, 0), NO_TEST), information


def one_vs_rest(scorer: Scorer, categories: Categories) -> Division:
    scores = _scores(scorer, len(categories.parts))
    cut, _ = best_cut(scorer, lambda rank: (at(categories.parts, rank), True), categories.length, scores)
    left = categories.of_lanes(cut.position, _lanes(scorer))
    return Division(cut, scorer.method.weight(left), lambda rank, lane: rank == take(cut.position, lane))


def subset(scorer: Scorer, categories: Categories) -> Division:
    n_classes = scorer.method.channels.n_classes
    if n_classes <= 2:
        channel = max(n_classes - 1, 0) if n_classes else 1
        cut, left_weight, last_key = _best_prefix(scorer, categories, channel)

        def is_in_prefix(rank: Array, lane: Array) -> Array:
            return _order_key(scorer, categories.of_lanes(rank, lane), channel, rank, lane) <= take(
                last_key, lane
            )

        return Division(cut, left_weight, is_in_prefix)

    is_small = categories.size <= _MOST_FOR_ALL_SUBSETS

    def try_order(label: Array, best: Any) -> Any:
        found = (*_best_prefix(scorer, categories, label), jnp.full_like(categories.size, label))
        is_first_test = (best[0].score == NO_TEST) & (found[0].score != NO_TEST)
        is_better = ~is_small & (is_first_test | (found[0].score > best[0].score + scorer.tolerance))
        return jax.tree.map(lambda new, old: jnp.where(is_better, new, old), found, best)

    cut, left_weight = _best_of_all_subsets(scorer, categories, is_small)
    start = (cut, left_weight, jnp.zeros(is_small.shape, jnp.int64), jnp.zeros_like(categories.size))
    cut, left_weight, last_key, label = loop(jnp.where(is_small.all(), 0, n_classes), try_order, start)

    def goes_left(rank: Array, lane: Array) -> Array:
        key = _order_key(scorer, categories.of_lanes(rank, lane), take(label, lane), rank, lane)
        is_in_mask = ((take(cut.position, lane) + 1) >> rank) & 1 == 1
        return jnp.where(take(is_small, lane), is_in_mask, key <= take(last_key, lane))

    return Division(cut, left_weight, goes_left)


def _best_of_all_subsets(scorer: Scorer, categories: Categories, is_small: Array) -> tuple[Cut, Array]:
    """Position p stands for the ranks whose bits are set in p + 1. The last category always goes right."""
    n_bits = min(_MOST_FOR_ALL_SUBSETS - 1, len(categories.parts))
    n_subsets = jnp.where(is_small, (1 << jnp.maximum(categories.size - 1, 0)) - 1, 0)

    def left_of(position: Array) -> Array:
        return sum(jnp.where(((position + 1) >> bit) & 1, categories.parts[bit], 0) for bit in range(n_bits))  # type: ignore[return-value]

    def candidate(position: Array) -> tuple[Array, Array]:
        return scorer.method.platform.apart(lambda: left_of(position)), position < n_subsets

    cut, _ = best_cut(scorer, candidate, n_subsets.max(), _scores(scorer, 2**n_bits))
    return cut, scorer.method.weight(left_of(cut.position))


def _best_prefix(scorer: Scorer, categories: Categories, channel: Any) -> tuple[Cut, Array, Array]:
    """Order the categories by one channel's mean, and cut that order. Also gives the last key on the left."""
    platform, lane = scorer.method.platform, _lanes(scorer)
    capacity, length = len(categories.parts), categories.length

    def key(rank: Array) -> Array:
        found = _order_key(scorer, at(categories.parts, rank), channel, rank, None)
        return jnp.where(rank < categories.size, found, _LAST_KEY)

    keys = platform.sort(platform.fill(jnp.zeros((capacity + 1, len(lane)), jnp.int64), key, length), length)

    def in_order(position: Array) -> Array:
        rank = (at(keys, position) & (2**_RANK_BITS - 1)).astype(jnp.int32)
        return jnp.where(
            position < categories.size, categories.of_lanes(jnp.minimum(rank, capacity - 1), lane), 0
        )

    run = Run(platform.running_sum(jnp.zeros_like(categories.parts), in_order, length), None, length, None)
    cut, _ = best_cut(
        scorer, lambda position: (at(run.sums, position), True), length, _scores(scorer, capacity)
    )
    return cut, scorer.method.weight(run.sums_at(cut.position, lane)), take(keys, (cut.position, lane))


def _order_key(scorer: Scorer, part: Array, channel: Any, rank: Array, lane: Array | None) -> Array:
    """The mean, rounded so that equal means tie whatever their sums' rounding, and then the rank."""
    weight = real(jnp.maximum(scorer.method.weight(part), 1))
    if jnp.ndim(channel):
        mean = real(lax.reduce(_only(part, channel), part.dtype.type(0), lax.add, (0,))) / weight
    else:
        mean = real(at(part, channel)) / weight
    if not scorer.method.channels.n_classes:
        node = scorer.known if scorer.missing is None else scorer.known + scorer.missing
        centre, deviation = real(node[1]) / scorer.node_weight, jnp.sqrt(scorer.limits.impurity)
        if lane is not None:
            centre, deviation = take(centre, lane), take(deviation, lane)
        # Two categories can lie many deviations out, so the floor keeps their keys apart and in range.
        mean = (mean - centre) / jnp.maximum(deviation, 2.0**-13)
    return (jnp.rint(mean * 2**32).astype(jnp.int64) << _RANK_BITS) | rank


def _only(part: Array, channel: Array) -> Array:
    return jnp.where(lax.broadcasted_iota(jnp.int32, part.shape, 0) == channel, part, 0)


def _lanes(scorer: Scorer) -> Array:
    return jnp.arange(len(scorer.node_weight), dtype=jnp.int32)


def _scores(scorer: Scorer, capacity: int) -> Array:
    return empty_scores(1 + scorer.method.learns_missing, capacity, len(scorer.node_weight))
