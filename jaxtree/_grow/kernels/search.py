"""Find the best test on a block of slots, for many nodes in one call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._xla import at, put, take
from . import categories
from .channels import Scales
from .codes import Block
from .criteria import NO_TEST, Limits, Method, Scorer, real, surprise
from .cuts import best_cut, empty_scores, parts_off_missing
from .entries import Entries, Whole, unpack
from .platform import loop
from .runs import Run, Scratch, histogram_run, sorted_run, sorted_scratch

NONE_MISSING, MISSING_APART = -1, 2  # besides the branches 0 and 1
BEST_LANE = -1


class Searched(NamedTuple):
    """The nodes of a call. Those of size 0 come last, and fill it up."""

    start: Whole
    size: Whole
    n_codes: Whole
    listed_lane: Whole  # whose categories to list, or BEST_LANE


class Found(NamedTuple):
    """For a gain ratio, each lane's test, since the choice needs every block's. Otherwise the node's best."""

    gain: Any  # or NO_TEST
    lane: Any  # among the node's
    information: Any  # the ratio's denominator
    n_cuts: Any  # for J48
    left_weight: Any  # known, like the next
    right_weight: Any
    missing_side: Any
    low_code: Any  # the two codes that a numeric test parts
    high_code: Any


class Listing(NamedTuple):
    """One lane's categories for each node [node, rank], with 0 past the last."""

    lane: Any  # [node]
    code_and_side: Any  # 2 × code + branch
    weight: Any


@partial(jax.jit, static_argnums=(0, 1, 2))
def search_histograms(
    method: Method, block: Block, tile: int, histograms: Array, packed: Array, slots: Array
) -> tuple[Array, Listing | None]:
    def make_run(index: Array, nodes: Searched, scales: Scales, slots: Array, scratch: Scratch) -> Run:
        return histogram_run(method, histograms, index, nodes.n_codes[0], scratch)

    def search() -> Any:
        return search_tiles(
            method,
            block,
            tile,
            make_run,
            {"sums": jnp.zeros(histograms.shape[1:], histograms.dtype)},
            packed,
            slots,
        )

    return method.platform.fused(search)()


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def search_entries(
    method: Method,
    block: Block,
    tile: int,
    capacity: int,
    words: Array,
    entries: Entries,
    packed: Array,
    slots: Array,
) -> tuple[Array, Listing | None]:
    def make_run(index: Array, nodes: Searched, scales: Scales, slots: Array, scratch: Scratch) -> Run:
        return sorted_run(method, block, (words, entries), (nodes.start, nodes.size, scales, slots), scratch)

    def search() -> Any:
        scratch = sorted_scratch(method, block, entries, tile, capacity)
        return search_tiles(method, block, tile, make_run, scratch, packed, slots)

    return method.platform.fused(search)()


def search_tiles(
    method: Method,
    block: Block,
    tile: int,
    make_run: Callable[..., Run],
    scratch: Scratch,
    packed: Array,
    slots: Array,
) -> tuple[Array, Listing | None]:
    """Gives `Found` as one array [node, field, test], and for categories a `Listing`."""
    n_nodes, capacity = packed.shape[1], len(scratch["sums"])
    n_ranks = min(capacity, block.n_codes)
    found = jnp.zeros((n_nodes, len(Found._fields), block.width if method.uses_ratio else 1))
    listing = None
    if block.is_categorical:
        ranks = (n_nodes, n_ranks)
        listing = Listing(jnp.zeros(n_nodes, jnp.int32), jnp.zeros(ranks, jnp.int32), jnp.zeros(ranks))
    else:
        scratch["scores"] = empty_scores(1 + method.learns_missing, capacity, tile * block.width)

    def search_tile(index: Array, state: Any) -> Any:
        results, scratch, first = state[0], dict(state[1]), index * tile
        nodes, scales, limits = unpack(
            lax.dynamic_slice_in_dim(packed, first, tile, axis=1), Searched, Scales, Limits
        )
        own_slots = lax.dynamic_slice_in_dim(slots, first, tile) if block.is_listed else slots
        run = make_run(index, nodes, scales, own_slots, scratch)
        limits = method.platform.apart(
            lambda: jax.tree.map(lambda limit: jnp.repeat(limit, block.width), limits)
        )
        scorer = Scorer(method, run.known, run.missing, limits, not block.is_categorical)
        is_allowed = own_slots.ravel() >= 0 if block.is_listed else True
        new: Any
        if block.is_categorical:
            new = _categorical(scorer, run, tile, is_allowed, nodes.listed_lane, n_ranks)
        else:
            new = _numeric(scorer, run, tile, is_allowed, scratch), None
        return jax.tree.map(lambda whole, part: put(whole, part, first), results, new), scratch

    n_tiles = (jnp.sum(packed[1] > 0, dtype=jnp.int32) + tile - 1) // tile
    return loop(n_tiles, search_tile, ((found, listing), scratch))[0]


def _numeric(scorer: Scorer, run: Run, n_nodes: int, is_allowed: Any, scratch: Scratch) -> Array:
    method = scorer.method

    def candidate(position: Array) -> tuple[Array, Any]:
        # An empty bin repeats the cut before it, which only matters where cuts are counted.
        is_plain = run.codes is None and method.criterion != "j48"
        return at(run.sums, position), True if is_plain else run.ends_value(method, position)

    cut, scores = best_cut(scorer, candidate, run.length - 1, scratch["scores"])
    scratch["scores"] = scores
    cut, is_apart = parts_off_missing(scorer, cut)
    n_cuts = jnp.ones(cut.score.shape)
    if method.criterion == "j48":
        n_cuts = method.platform.reduce(
            jnp.add, 0 * n_cuts, lambda position: at(scores, position) != NO_TEST, run.length - 1, len(scores)
        )
    score = jnp.where(is_allowed, cut.score, NO_TEST)
    lane = _reported_lanes(scorer, score, n_nodes)
    position = jnp.minimum(take(cut.position, lane), run.length - 1)
    left_weight = method.weight(run.sums_at(position, lane))
    found = _describe(scorer, score, lane, left_weight, cut.missing_left, is_apart)._replace(
        n_cuts=take(n_cuts, lane),
        low_code=run.code_at(position, lane),
        high_code=run.next_code(method, position, lane),
    )
    return _stack(found, n_nodes)


def _categorical(
    scorer: Scorer, run: Run, n_nodes: int, is_allowed: Any, listed_lane: Array, n_ranks: int
) -> tuple[Array, Listing]:
    method = scorer.method
    present = categories.list_categories(scorer, run, n_ranks)
    is_multiway = method.categorical_split == "multiway"
    if is_multiway:
        score, information = categories.multiway(scorer, present)
        left_weight, missing_left, is_apart = scorer.known_weight, jnp.zeros(score.shape, bool), score >= 0
    else:
        divide = categories.subset if method.categorical_split == "subset" else categories.one_vs_rest
        cut, left_weight, goes_left = divide(scorer, present)
        (score, _, missing_left), is_apart = parts_off_missing(scorer, cut)
    score = jnp.where(is_allowed, score, NO_TEST)
    lane = _reported_lanes(scorer, score, n_nodes)
    found = _describe(scorer, score, lane, take(left_weight, lane), missing_left, is_apart)
    if is_multiway and method.uses_ratio:
        found = found._replace(information=_per_weight(scorer, information))

    first_lane = jnp.arange(n_nodes, dtype=jnp.int32) * (len(score) // n_nodes)
    listed = _best_lanes(scorer, score, n_nodes) if method.uses_ratio else lane
    listed = jnp.where(listed_lane == BEST_LANE, listed, first_lane + listed_lane)

    def code_and_side(rank: Array) -> Array:
        ranks = jnp.full(n_nodes, rank)
        code = run.code_at(take(present.position, (ranks, listed)), listed).astype(jnp.int32)
        side = 0 if is_multiway else ~(goes_left(ranks, listed) | take(is_apart, listed))
        return jnp.where(rank < take(present.size, listed), 2 * code + side, 0)

    def weight(rank: Array) -> Array:
        return real(method.weight(present.of_lanes(jnp.full(n_nodes, rank), listed)))

    codes = method.platform.fill(jnp.zeros((n_ranks, n_nodes), jnp.int32), code_and_side, present.length)
    weights = jnp.zeros((n_ranks, n_nodes))
    if is_multiway:
        weights = method.platform.fill(weights, weight, present.length)
    return _stack(found, n_nodes), Listing(listed - first_lane, codes.T, weights.T)


def _best_lanes(scorer: Scorer, score: Array, n_nodes: int) -> Array:
    """Each node's first lane within the tolerance of its best."""
    score, tolerance = score.reshape(n_nodes, -1), scorer.tolerance.reshape(n_nodes, -1)
    lane = jnp.arange(score.size, dtype=jnp.int32).reshape(score.shape)
    is_good = score >= jnp.maximum(score.max(axis=1, keepdims=True) - tolerance, 0)
    return jnp.where(is_good, lane, lane[:, -1:]).min(axis=1)


def _reported_lanes(scorer: Scorer, score: Array, n_nodes: int) -> Array:
    if scorer.method.uses_ratio:
        return jnp.arange(len(score), dtype=jnp.int32)
    return _best_lanes(scorer, score, n_nodes)


def _describe(
    scorer: Scorer, score: Array, lane: Array, left_weight: Array, missing_left: Array, is_apart: Array
) -> Found:
    known_weight, missing_weight = take(scorer.known_weight, lane), take(scorer.missing_weight, lane)
    score, missing_left, is_apart = take(score, lane), take(missing_left, lane), take(is_apart, lane)
    left_weight = jnp.where(is_apart, known_weight, left_weight)
    zero = information = jnp.zeros(len(lane))
    if scorer.method.uses_ratio:
        placed_left = left_weight + jnp.where(missing_left, missing_weight, 0)
        sides = scorer.information(placed_left) + scorer.information(scorer.whole_weight - placed_left)
        information = _per_weight(scorer, sides)
    return Found(
        gain=jnp.where(score == NO_TEST, NO_TEST, score / take(scorer.node_weight, lane)),
        lane=lane,
        information=information,
        n_cuts=zero + 1,
        left_weight=left_weight,
        right_weight=known_weight - left_weight,
        missing_side=jnp.where(
            missing_weight == 0, NONE_MISSING, jnp.where(is_apart, MISSING_APART, ~missing_left)
        ),
        low_code=zero,
        high_code=zero,
    )


def _per_weight(scorer: Scorer, information: Array) -> Array:
    if scorer.method.criterion == "j48":  # the missing rows count as one more branch
        total = scorer.known_weight + scorer.missing_weight
        information += surprise(scorer.known_weight, total) + surprise(scorer.missing_weight, total)
    return information / scorer.node_weight


def _stack(found: Found, n_nodes: int) -> Array:
    return jnp.stack([real(field).reshape(n_nodes, -1) for field in found], axis=1)
