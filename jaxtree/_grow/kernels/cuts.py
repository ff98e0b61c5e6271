"""The best of a list of two-way divisions, in each lane."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ..._xla import at
from .criteria import NO_TEST, Scorer

Candidate = Callable[
    [Array], tuple[Array, Array | bool]
]  # a position's left part, and whether it is a candidate


class Cut(NamedTuple):
    score: Array
    position: Array
    missing_left: Array


def empty_scores(n_sides: int, capacity: int, n_lanes: int) -> Array:
    """A buffer [position × side of the missing rows, lane] for `best_cut`."""
    return jnp.zeros((capacity * n_sides, n_lanes))


def best_cut(scorer: Scorer, candidate: Candidate, length: Array, scores: Array) -> tuple[Cut, Array]:
    """The first candidate within the tolerance of the best, and the scores of them all."""
    platform, is_learned = scorer.method.platform, scorer.method.learns_missing
    capacity, n_lanes = scores.shape

    def score(index: Array) -> Array:
        left, is_candidate = candidate(index >> is_learned)
        if is_learned:
            weight = scorer.method.weight(left)
            is_candidate &= (weight > 0) & (weight < scorer.known_weight)
            left += jnp.where(index & 1, scorer.missing, 0)
        return jnp.where(is_candidate, scorer.binary(left), NO_TEST)

    length <<= is_learned
    scores = platform.fill(scores, score, length)
    best = platform.reduce(
        jnp.maximum, jnp.full(n_lanes, NO_TEST), lambda index: at(scores, index), length, capacity
    )
    good_enough = jnp.maximum(best - scorer.tolerance, 0)

    def if_good(index: Array) -> Array:
        return jnp.where(at(scores, index) >= good_enough, index, capacity - 1)

    first = platform.reduce(
        jnp.minimum, jnp.full(n_lanes, capacity - 1, jnp.int32), if_good, length, capacity
    )
    return Cut(best, first >> is_learned, (first & is_learned) == 1), scores


def parts_off_missing(scorer: Scorer, cut: Cut) -> tuple[Cut, Array]:
    """The cut, or the known rows against the missing in the lanes where that is better."""
    if not scorer.method.learns_missing:
        return cut, jnp.zeros(cut.score.shape, bool)
    score = scorer.binary(scorer.known)
    is_better = (score != NO_TEST) & ((cut.score == NO_TEST) | (score > cut.score + scorer.tolerance))
    return Cut(jnp.where(is_better, score, cut.score), cut.position, cut.missing_left & ~is_better), is_better
