"""Find the best test for each open node of a level."""

from collections.abc import Callable

import numpy as np

from .._binning import BinnedTable
from .._tree import Kind, ranges
from . import choice
from .calls import stack
from .candidates import Candidates, Listed, rehearsals, search_blocks
from .columns import ColumnPlan, Slots
from .kernels.channels import Scales
from .kernels.criteria import NO_TEST, Limits, Method
from .kernels.search import BEST_LANE, MISSING_APART, Found, Searched
from .level import Level
from .rules import Rules
from .sharded_search import search_shards
from .splits import Splits, join
from .store import HistogramStore

_MOST_CANDIDATES = 2**20  # held on the host at once
_KINDS = {"multiway": Kind.MULTIWAY, "one_vs_rest": Kind.ONE_VS_REST, "subset": Kind.SUBSET}


class Finder:
    def __init__(self, table: BinnedTable, rules: Rules, method: Method, root_weight: np.ndarray):
        self.table, self.rules, self.method, self.root_weight = table, rules, method, root_weight
        self.plan = ColumnPlan(table, method.channels.size, rules.max_features)
        self.is_listed = self.plan.n_rounds > 1 or not rules.reuse_features
        self.stretches = [] if self.is_listed else list(self.plan.stretches())
        self.store: HistogramStore | None = None
        self.search_blocks: Callable[..., list[Candidates]] = search_shards if table.shards else search_blocks

    def find(self, level: Level, is_open: np.ndarray) -> Splits:
        scales = level.summary.search_scales()
        fields = self.fields(level, scales)
        if self.stretches and self.method.platform.is_cpu and not self.table.shards:
            stacked = stack(scales, size=len(is_open))
            self.store = HistogramStore(
                level.groups, self.method.channels, self.stretches, stacked, is_open, level.family, self.store
            )
        nodes, parts = np.flatnonzero(is_open), []
        width = self.plan.n_drawn if self.method.uses_ratio or self.is_listed else len(self.stretches)
        step = max(_MOST_CANDIDATES // width, 1)
        for first in range(0, len(nodes), step):
            waiting = nodes[first : first + step]
            for round_ in range(self.plan.n_rounds):
                blocks = self.stretches or list(
                    self.plan.lists(level.path[waiting], level.tested[waiting], round_)
                )
                splits, has_test = self._search(level, waiting, blocks, fields[:, waiting], scales)
                parts.append(splits)
                if not len(waiting := waiting[~has_test]):
                    break
        return join(parts)

    def rehearsals(self, roots: Level) -> list[Callable[[], None]]:
        """Small tasks that compile the kernels."""
        blocks = self.stretches or self.plan.lists(roots.path[:1], roots.tested[:1], 0)
        fields = self.fields(roots, roots.summary.search_scales())
        # Trees are lopsided, so their smallest nodes lie well below the mean.
        smallest = roots.groups.size[0] / 4.0 ** min(self.rules.max_depth or 32, 32)
        distinct = {own.block: own for own in blocks}.values()
        return [
            task
            for own in distinct
            for task in rehearsals(roots.groups[:1], self.method, own, fields, smallest)
        ]

    def fields(self, level: Level, scales: Scales) -> np.ndarray:
        """What the kernels need to know of each node."""
        rules, channels = self.rules, self.method.channels
        least_weight = rules.min_weight_fraction_leaf * self.root_weight[level.tree]
        if rules.criterion == "j48":
            least_weight = np.full(len(level.tree), rules.min_objects)
        elif level.groups.entries.weight is None and not channels.counts_rows:  # then weights count rows
            least_weight = np.maximum(least_weight, rules.min_samples_leaf)
        limits = Limits(
            impurity=level.summary.impurity * scales.deviation**2,
            least_weight=least_weight * scales.weight,
            least_rows=rules.min_samples_leaf * scales.rows,
            unit_weight=scales.weight,
        )
        searched = Searched(level.groups.start, level.groups.size, 0, BEST_LANE)
        return stack(searched, scales, limits, size=len(level.tree))

    def _search(
        self, level: Level, nodes: np.ndarray, blocks: list[Slots], fields: np.ndarray, scales: Scales
    ) -> tuple[Splits, np.ndarray]:
        """The nodes' splits, and whether any of the columns had a test."""
        store = None if self.store is None else (self.store, nodes)
        results = self.search_blocks(level.groups[nodes], self.method, blocks, fields, store)
        found, slot = side_by_side(blocks, results)
        gain = np.where(found.gain == NO_TEST, NO_TEST, found.gain / scales.deviation[nodes, None] ** 2)
        found = found._replace(gain=gain)
        best = self._choose(level, nodes, found, self.table.column_of_slot[slot])

        split = np.flatnonzero(best != choice.NO_CHOICE)
        best = best[split]
        chosen, slot = Found(*(field[split, best] for field in found)), slot[split, best]
        kind = np.where(slot < self.table.n_numeric_slots, Kind.NUMERIC, _KINDS[self.rules.categorical_split])
        if self.method.learns_missing:
            kind[(kind == Kind.ONE_VS_REST) & (chosen.missing_side == MISSING_APART)] = Kind.SUBSET

        lane = np.full((len(blocks), len(nodes)), BEST_LANE)
        block_of_test = np.arange(len(blocks)).repeat([own.found.shape[2] for own in results])
        lane[block_of_test[best], split] = (
            chosen.lane % np.array([own.block.width for own in blocks])[block_of_test[best]]
        )
        listed = [
            part
            for own, result, own_lane in zip(blocks, results, lane, strict=True)
            if own.block.is_categorical
            for part in self._listings(level, nodes, own, fields, result.listed, own_lane)
        ]
        lists = _lists(listed, len(nodes), split, self.rules.categorical_split == "multiway")
        return Splits.of(nodes[split], kind, slot, chosen, *lists), gain.max(axis=1) >= 0

    def _choose(self, level: Level, nodes: np.ndarray, found: Found, column: np.ndarray) -> np.ndarray:
        impurity = level.summary.impurity[nodes]
        if self.rules.criterion == "gain_ratio":
            return choice.by_gain_ratio(found.gain, found.information, column, impurity, self.rules)
        if self.rules.criterion != "j48":
            return choice.by_gain(found.gain, column, impurity, self.rules)
        n_categories, many = self.table.n_categories, 0.3 * self.root_weight[level.tree[nodes], None]
        is_in_mean = (n_categories[column] < many) | (n_categories.min() >= many)
        penalty = np.log2(np.maximum(found.n_cuts, 1)) / level.summary.weight[nodes, None]
        is_numeric = n_categories[column] == 0
        return choice.as_j48(found.gain, found.information, penalty, is_numeric, is_in_mean, column, impurity)

    def _listings(
        self,
        level: Level,
        nodes: np.ndarray,
        own: Slots,
        fields: np.ndarray,
        listed: list[Listed],
        lane: np.ndarray,
    ) -> list[Listed]:
        """The chosen lanes' categories. A kernel lists its best gain's, so others must be asked for."""
        kept, wrong = [], [nodes[:0]]
        for part in listed:
            is_right = part.lane == lane[part.node]
            wrong.append(part.node[~is_right & (lane[part.node] != BEST_LANE)])
            is_kept = is_right.repeat(part.size)
            kept.append(
                Listed(*(field[is_right] for field in part[:3]), *(field[is_kept] for field in part[3:]))
            )
        if len(again := np.concatenate(wrong)):
            fields = fields[:, again]
            fields[Searched._fields.index("listed_lane")] = lane[again]
            block = own._replace(slots=own.slots[again]) if own.block.is_listed else own
            (result,) = self.search_blocks(level.groups[nodes[again]], self.method, [block], fields)
            kept += [part._replace(node=again[part.node]) for part in result.listed]
        return kept


def side_by_side(blocks: list[Slots], results: list[Candidates]) -> tuple[Found, np.ndarray]:
    """All the blocks' tests [node, test], and their slots."""
    slots = []
    for own, result in zip(blocks, results, strict=True):
        lane = result.found[:, Found._fields.index("lane")].astype(np.int32) % own.block.width
        slots.append(np.take_along_axis(own.slots, lane, axis=1) if own.block.is_listed else own.slots + lane)
    if len(blocks) == 1:
        return Found(*results[0].found.swapaxes(0, 1)), slots[0]
    found = Found(*np.concatenate([result.found for result in results], axis=2).swapaxes(0, 1))
    slot = np.concatenate(slots, axis=1)
    if not blocks[0].block.is_listed and slots[0].shape[1] > 1:  # overlapping stretches must not count twice
        is_repeat = np.ones(slot.shape[1], bool)
        is_repeat[np.unique(slot[0], return_index=True)[1]] = False
        found.gain[:, is_repeat] = NO_TEST
    return found, slot


def _lists(
    listed: list[Listed], n_nodes: int, split: np.ndarray, is_multiway: bool
) -> tuple[np.ndarray, ...]:
    """The list fields of `Splits`."""
    if not listed:
        return np.zeros(len(split), np.int64), split[:0], split[:0], np.empty(0)
    whole = Listed(*(np.concatenate(field) for field in zip(*listed, strict=True)))
    first, count = np.zeros((2, n_nodes), np.int64)
    first[whole.node], count[whole.node] = whole.size.cumsum() - whole.size, whole.size
    first, count = first[split], count[split]
    index = ranges(first, count)
    code_and_side = whole.code_and_side[index]
    return (
        count,
        code_and_side >> 1,
        index - first.repeat(count) if is_multiway else code_and_side & 1,
        whole.weight[index],
    )
