"""The passes as array code, which NumPy runs as it stands and JAX compiles."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from jaxtree._data import MISSING
from jaxtree._grow.backends.codes import Codes
from jaxtree._grow.backends.interface import Block, Histograms
from jaxtree._grow.channels import Channels
from jaxtree._grow.choice import list_key
from jaxtree._grow.entries import Entries, Groups
from jaxtree._grow.fixed_point import Extremes, Scales
from jaxtree._grow.routes import Division, Tests, are_divided, branches, draws_for
from jaxtree._grow.runs import Cells
from jaxtree._grow.scorer import Facts, Search, facts_by_lane
from jaxtree._grow.search import Found, search_cells
from jaxtree._grow.shuffle import draw
from jaxtree._runtime.namespace import Floats, Ints, Namespace

ItemFacts = Annotated[Floats, "field item"]
Slots = Annotated[Ints, "item lane"]


def extremes(xp: Namespace, channels: Channels, groups: Groups) -> Extremes:
    entries, node = groups.unfold(xp, len(groups.entries.row))
    bounds = channels.bounds(xp, entries)
    return xp.stack([xp.max_at(xp.full(len(groups.size), -np.inf), node, values) for values in bounds])


def totals(xp: Namespace, channels: Channels, groups: Groups, scales: Floats | None) -> Ints:
    entries, node = groups.unfold(xp, len(groups.entries.row))
    terms = channels.terms(xp, entries, None if scales is None else Scales(*scales).at(xp, node))
    return channels.add_up(xp, terms, node, len(groups.size))


def _scales_of(xp: Namespace, channels: Channels, facts: ItemFacts, item: Ints) -> Scales | None:
    return None if channels.is_whole else Facts.of_items(facts).scales.at(xp, item)


def histograms(
    xp: Namespace,
    shape: tuple[Channels, Block, int],
    codes: Codes,
    groups: Groups,
    slots: Slots,
    facts: ItemFacts,
) -> Histograms:
    """Every item's weighted histogram at once, mapped over the lanes. A fragment weighs its part."""
    channels, block, most_entries = shape
    entries, item = groups.unfold(xp, most_entries)
    terms = channels.terms(xp, entries, _scales_of(xp, channels, facts, item))
    per_item = block.n_codes * channels.size
    firsts = [item * per_item + xp.asarray(channel, item.dtype) for channel, _ in terms]

    def of_lane(slot: Annotated[Ints, "item"]) -> Ints:
        offset = codes.at(xp, entries.row, xp.pick(slot, item)).astype(item.dtype) * channels.size
        sums = xp.zeros(len(slots) * per_item, channels.dtype)
        for first, term in zip(firsts, terms, strict=True):
            sums = xp.add_at(sums, first + offset, term.amount)
        return sums

    return xp.vmap(of_lane, slots).reshape(len(slots), block.n_codes, channels.size, block.width)


def add(xp: Namespace, _: None, some: Histograms, more: Histograms) -> Histograms:
    return some + more


def search_histograms(
    xp: Namespace, shape: tuple[Search, Block], histograms: Histograms, first: Ints, facts: ItemFacts
) -> Found:
    search, block = shape
    own = xp.take(histograms, first + xp.arange(facts.shape[1]), axis=0, mode="clip")
    is_item = Facts.of_items(facts).weight > 0  # and not padding
    sums = (own * is_item[:, None, None, None]).transpose(2, 0, 3, 1).reshape(search.channels.size, -1)
    return _search(xp, search, block, xp.arange(sums.shape[1]), sums, facts)


def search_entries(
    xp: Namespace,
    shape: tuple[Search, Block, int],
    codes: Codes,
    groups: Groups,
    slots: Slots,
    facts: ItemFacts,
) -> Found:
    """Sorting the entries' lanes and codes gives a cell to just the pairs that occur."""
    search, block, most_entries = shape
    entries, item = groups.unfold(xp, most_entries)
    n_keys, code = slots.size * block.n_codes, codes.at(xp, entries.row, xp.pick(slots.T, item))
    dtype = np.int32 if n_keys < 2**30 else np.int64
    key = (xp.arange(block.width, dtype=dtype)[:, None] * block.n_codes + code).astype(dtype, copy=False)
    key += item.astype(dtype) * (block.width * block.n_codes)
    keys, cell = xp.number_keys(key.ravel(), n_keys)
    terms = search.channels.terms(xp, entries, _scales_of(xp, search.channels, facts, item))
    sums = search.channels.add_up(xp, terms, cell.reshape(key.shape), len(keys))
    return _search(xp, search, block, keys, sums, facts)


def _search(xp: Namespace, search: Search, block: Block, keys: Ints, sums: Ints, facts: ItemFacts) -> Found:
    cells = Cells(keys >> block.n_codes.bit_length() - 1, keys & block.n_codes - 1, sums)
    return search_cells(xp, search, block.is_categorical, cells, facts_by_lane(xp, facts, block.width))


def count_missing(xp: Namespace, _: None, codes: Codes, groups: Groups, slot: Ints) -> Ints:
    entries, node = groups.unfold(xp, len(groups.entries.row))
    is_missing = codes.at(xp, entries.row, xp.pick(slot, node)) == MISSING
    return xp.add_at(xp.zeros(len(slot), np.int64), node, is_missing.astype(np.int64))


def fetch(
    xp: Namespace, most_entries: int, codes: Codes, groups: Groups, slots: Slots
) -> tuple[Entries, Ints]:
    """The items' entries end to end, and their codes [lane, entry]."""
    entries, item = groups.unfold(xp, most_entries)
    return entries, codes.at(xp, entries.row, xp.pick(slots.T, item))


def regroup(
    xp: Namespace,
    bounds: tuple[int, int],
    codes: Codes,
    groups: Groups,
    tests: Tests,
    division: Division | None,
) -> Groups:
    """Each entry, or each of its fragments, gets its child's number, and they are sorted by that."""
    most_children, most_entries = bounds
    n_children = xp.length(tests.n_branches.sum(), most_children)
    entries, node = groups.unfold(xp, len(groups.entries.row))
    code = codes.at(xp, entries.row, xp.pick(tests.slot, node))
    first = xp.pick((tests.n_branches.cumsum() - tests.n_branches).astype(node.dtype), node)
    n_branches = xp.pick(tests.n_branches.astype(node.dtype), node) * (node < len(groups.size))

    if_missing = xp.pick(tests.missing_branch.astype(node.dtype), node)
    if division is not None and (xp.is_remote or division.least_fraction.any()):
        drawn = _drawn_children(xp, division.share, first, draw(entries.row, xp.pick(division.salt, node)))
        if_missing = xp.minimum(drawn - first, n_branches - 1)
    listed = _listed_branches(xp, tests, node, code)
    child = first + branches(xp, code, xp.pick(tests.low_code, node), listed, if_missing)
    child = xp.where(n_branches > 0, child, n_children)

    if division is not None:
        assert entries.fraction is not None
        is_divided = are_divided(code, entries.fraction, xp.pick(division.least_fraction, node))
        source, branch = xp.spread(xp.where(is_divided, n_branches, n_branches > 0), most_entries)
        entries, is_divided = entries.at(xp, source), xp.pick(is_divided, source)
        child = xp.where(is_divided, xp.pick(first, source) + branch, xp.pick(child, source))
        child = xp.where(source < len(node), child, n_children)
        share = xp.where(is_divided, xp.pick(division.share, child), 1)
        entries = entries._replace(fraction=entries.fraction * share)
    ordered, source = xp.sort_keys(child, n_children + 1)
    bound = xp.searchsorted(ordered, xp.arange(n_children + 1, dtype=ordered.dtype)).astype(np.int64)
    return Groups(entries.at(xp, source), bound[:-1], bound[1:] - bound[:-1])


def _listed_branches(xp: Namespace, tests: Tests, node: Ints, code: Ints) -> Ints | None:
    """The branch of each entry's category; or -1, at a numeric test."""
    if tests.lists is None:
        return None
    key = list_key(xp.pick(tests.first_listed, node), code)
    place = xp.searchsorted(xp.running_max(tests.lists.key), key)
    return xp.where(xp.pick(tests.n_listed, node) > 0, xp.pick(tests.lists.branch, place), -1)


def _drawn_children(xp: Namespace, share: Annotated[Floats, "child"], first: Ints, drawn: Ints) -> Ints:
    """From each entry's `first` child on, the children take the draws by their shares."""
    draws = draws_for(xp, share)
    below = draws.cumsum() - draws
    return xp.searchsorted(below, xp.pick(below, first) + drawn, side="right") - 1
