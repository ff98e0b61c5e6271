"""The records that the grower's stages pass to one another.

A *feature* is a position in the binned table, and a *column* is a position in the user's table. A *pair*
is one feature of one node. Every record is a named tuple of arrays, and so a JAX pytree.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple, cast

import numpy as np

from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace

NO_SPLIT = -1.0  # in place of a gain
NONE_MISSING = -1  # in place of the missing values' branch
ALL_KNOWN = 2**31 - 1  # in place of a bin: the split separates the known values from the missing
UNBOUNDED = np.array([[-np.inf], [np.inf]])

_UNSET = cast(np.ndarray, None)  # the default of a field that only some stages fill in

# Samples


Target = Any  # [sample]: class indices or numbers; or a tuple of targets, where a criterion needs several


class Samples(NamedTuple):
    """Rows, or fractions of rows, with their targets. A sample weighs `weight` times `fraction`."""

    row: Annotated[Ints, "sample"]
    target: Target
    weight: Annotated[Ints | Floats, "sample"] | None  # None if all are 1
    fraction: Annotated[Floats, "sample"] | None  # None if there can be no fractional samples

    @property
    def stays_on_device(self) -> bool:
        """Tell `Namespace.read` not to copy the samples to the host."""
        return True

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Samples:
        """Return the samples with a function applied to each of their arrays."""
        return Samples._make(_mapped(change, field) for field in self)

    def arrays(self) -> list[np.ndarray]:
        return arrays_in(self)

    def with_arrays(self, arrays: Iterable[np.ndarray]) -> Samples:
        """Return samples of the same structure with other arrays: the inverse of `arrays`."""
        return self.map(partial(next, iter(arrays)))

    def at(self, xp: Namespace, index: Ints) -> Samples:
        return self.map(lambda field: xp.pick(field, index))

    def weights(self, xp: Namespace) -> Floats:
        weights = xp.ones(self.row.shape) if self.weight is None else self.weight.astype(np.float64)
        return weights if self.fraction is None else weights * self.fraction


class Partition(NamedTuple):
    """The samples of some nodes. Each node's are contiguous."""

    samples: Samples
    start: Annotated[Ints, "node"]
    size: Annotated[Ints, "node"]

    def take(self, nodes: Ints | slice) -> Partition:
        return Partition(self.samples, self.start[nodes], self.size[nodes])

    def gather(self, xp: Namespace, limit: int) -> tuple[Samples, Ints]:
        """Return the nodes' samples end to end, and each one's node. JAX pads them to `limit`."""
        node = xp.owners(self.size, limit)
        shift = self.start - (self.size.cumsum() - self.size)
        if not xp.may_have(shift):
            return self.samples.map(lambda field: field[: len(node)]), node
        return self.samples.at(xp, xp.arange(len(node)) + xp.for_each(shift, node, self.size)), node


def arrays_in(field: Target | None) -> list[np.ndarray]:
    """Return the arrays in a nested tuple."""
    if isinstance(field, tuple):
        return [array for item in field for array in arrays_in(item)]
    return [] if field is None else [field]


def _mapped(change: Callable[[np.ndarray], np.ndarray], field: Target | None) -> Target | None:
    if isinstance(field, tuple):
        return tuple(_mapped(change, item) for item in field)
    return None if field is None else change(field)


# Fixed point. Every sum is an integer, so that the order of its terms cannot change a tree.


_BITS = 62
_LARGE_NODE, _COARSE_STEP = 2048, 4

# The highest weight; then, for each numeric target, the highest one and minus the lowest.
Extremes = Annotated[Floats, "bound node"]


class Scales(NamedTuple):
    """Each node's fixed point: powers of two that make the most of 62 bits."""

    weight: Floats
    rows: Floats
    centre: Floats  # taken off the targets
    deviation: Floats  # brings what is left within ±1

    def at(self, xp: Namespace, index: Ints) -> Scales:
        return Scales._make(xp.pick(scale, index) for scale in self)

    # Several outputs may each have their own centre and deviation. Those fields are then tuples.

    @classmethod
    def of_outputs(cls, each: Sequence[Scales]) -> Scales:
        return cls._make([*each[0][:2], *zip(*(own[2:] for own in each), strict=True)])

    def of_output(self, index: int) -> Scales:
        return Scales._make(field[index] if isinstance(field, tuple) else field for field in self)

    @classmethod
    def unpack(cls, rows: Floats | Sequence[Floats]) -> Scales:
        """Return the scales whose `arrays_in` are these rows."""
        if len(rows) == len(cls._fields):
            return cls(*rows)
        middle = len(rows) // 2 + 1
        return cls._make([rows[0], rows[1], tuple(rows[2:middle]), tuple(rows[middle:])])


def fixed_point_scales(
    xp: Namespace, is_coarse: bool, size: Ints, extremes: Extremes
) -> Annotated[Floats, "4 node"]:
    """Return the packed `Scales` of nodes with these sizes and extremes.

    Coarse scales are rounded in large nodes, so that a child often has its parent's, and its histograms
    can come by subtraction.
    """
    step = xp.where(size >= _LARGE_NODE, _COARSE_STEP, 1) if is_coarse else 1

    def bits_of(bound: Floats) -> Ints:
        return -(-xp.frexp(bound)[1] // step) * step

    def power(exponent: Ints, limit: int) -> Floats:
        return (xp.minimum(exponent, limit).astype(np.int64) + 1023 << 52).view(np.float64)

    room = _BITS - bits_of(size.astype(np.float64))
    weight, rows = power(room - xp.frexp(extremes[0])[1], 1000), power(room, _BITS)
    if len(extremes) == 1:
        return xp.asarray([weight, rows, xp.zeros(len(size)), xp.ones(len(size))])
    high, low = extremes[1::2].max(axis=0), -extremes[2::2].max(axis=0)
    deviation = power(-bits_of(high - low), 500)
    # On a grid, the centre leaves the deviations of round targets round, and so their sums exact.
    grid = deviation * xp.where(step > 1, 1, 2)
    centre = xp.where(high == low, high, xp.rint((high + low) / 2 * grid) / grid)
    return xp.asarray([weight, rows, centre, deviation])


# Nodes


class NodeSums(NamedTuple):
    """The sums over some nodes' samples. Integer weights need no extremes or scales."""

    partition: Partition
    extremes: Extremes | None
    scales: Annotated[Floats, "4 node"] | None
    sums: Annotated[Ints, "statistic node"]

    def take(self, nodes: Ints) -> NodeSums:
        arrays = (None if array is None else array.take(nodes, axis=1) for array in self[1:])
        return NodeSums._make([self.partition.take(nodes), *arrays])


class NodeSummary(NamedTuple):
    """What the fitted tree keeps of each node."""

    n_samples: Annotated[Floats, "node"]
    weight: Annotated[Floats, "node"]
    impurity: Annotated[Floats, "node"]
    value: Annotated[Floats, "node output"]
    is_pure: Annotated[Bools, "node"]

    def take(self, nodes: Ints) -> NodeSummary:
        return NodeSummary._make(field[nodes] for field in self)


class FeaturePaths(NamedTuple):
    """What feature subsampling knows of each node's path from its root. A field is None if not needed."""

    hash: Annotated[Ints, "node"] | None  # of the tree's seed and the branches taken
    used_columns: Annotated[Ints, "node depth"] | None  # those split on, if features may not be reused

    def take(self, nodes: Ints) -> FeaturePaths:
        return FeaturePaths._make(None if field is None else field[nodes] for field in self)


class Level(NamedTuple):
    """The nodes of one depth, in all the trees that grow together."""

    sums: NodeSums
    summary: NodeSummary
    tree: Annotated[Ints, "node"]
    parent: Annotated[Ints, "node"]  # in the level above
    share: Annotated[Floats, "node"]  # of the weight that the parent's split distributed
    paths: FeaturePaths
    bounds: Annotated[Floats, "2 node"] | None = None  # on the values, under monotonic constraints

    @property
    def partition(self) -> Partition:
        return self.sums.partition

    def take(self, nodes: Ints) -> Level:
        return Level(
            self.sums.take(nodes),
            self.summary.take(nodes),
            self.tree[nodes],
            self.parent[nodes],
            self.share[nodes],
            self.paths.take(nodes),
            None if self.bounds is None else self.bounds[:, nodes],
        )


# A kernel takes a `NodeStats` as the rows of one array, since each argument costs time at every call.
PackedStats = Annotated[Floats, "field node"]


class NodeStats(NamedTuple):
    """What a split search needs to know of each node, or of each (node, feature) pair."""

    weight_scale: Floats  # the first four are the node's `Scales`
    rows_scale: Floats
    centre: Floats
    deviation_scale: Floats
    impurity: Floats
    weight: Floats
    root_weight: Floats
    min_weight: Floats  # of a branch, like the next
    min_rows: Floats
    # Only for random thresholds and monotonic constraints.
    salt: Floats = _UNSET  # seeds the node's random thresholds
    lower: Floats = _UNSET  # bounds on the children's values
    upper: Floats = _UNSET
    # Likewise, and only for pairs.
    column: Ints = _UNSET
    direction: Ints = _UNSET  # of the monotonic constraint: 1, -1, or 0 for none

    @property
    def scales(self) -> Scales:
        return Scales(*self[:4])

    def pack(self) -> PackedStats:
        """Return the nodes' fields as the rows of one array on the host. A scalar fills its row."""
        fields = [field for field in self[:N_NODE_FIELDS] if field is not None]
        packed = np.empty((len(fields), len(self.impurity)))
        for row, field in enumerate(fields):
            packed[row] = field
        return packed

    @classmethod
    def unpack(cls, rows: PackedStats | Sequence[Floats]) -> NodeStats:
        """Return the record of packed rows. A row after the nodes' fields is one of `pack_columns`."""
        if len(rows) <= N_NODE_FIELDS:
            return cls(*rows)
        both = rows[N_NODE_FIELDS].astype(np.int32)
        return cls._make([*rows[:N_NODE_FIELDS], both >> 2, (both & 3) - 1])


N_NODE_FIELDS = NodeStats._fields.index("column")


def pack_columns(column: Ints, directions: tuple[int, ...] | None) -> Floats:
    """Pack the `column` and `direction` of a `NodeStats` into one row."""
    return 4.0 * column + 1 + (0 if directions is None else np.array(directions)[column])


def stats_by_pair(xp: Namespace, stats: Annotated[Floats, "field block"], width: int) -> PackedStats:
    """Expand the packed statistics of feature blocks to those of their (node, feature) pairs."""
    if len(stats) <= N_NODE_FIELDS:
        return stats.repeat(width, axis=1)
    return xp.vstack([stats[:N_NODE_FIELDS].repeat(width, axis=1), stats[N_NODE_FIELDS:].T.ravel()])


# Splits

_BIN_BITS = 32


class CategoryLists(NamedTuple):
    """The categories of some categorical splits, end to end. There may be gaps between two splits' lists."""

    key: Annotated[Ints, "category"]  # see `category_key`
    branch: Annotated[Ints, "category"]
    weight: Annotated[Floats, "category"]

    def take(self, index: Ints) -> CategoryLists:
        return CategoryLists._make(field[index] for field in self)

    @property
    def bin_index(self) -> Ints:
        return self.key & 2**_BIN_BITS - 1


def category_key(first_listed: Ints, bin_index: Ints) -> Ints:
    """Return a key that rises through all the lists, so that one search finds a category in any of them."""
    return first_listed.astype(np.int64) << _BIN_BITS | bin_index


class SplitInfo(NamedTuple):
    """The best split of each (node, feature) pair, or of each node. A leaf's has no branches."""

    gain: Floats  # or NO_SPLIT
    information: Floats  # the intrinsic value: the gain ratio's denominator
    n_thresholds: Ints  # that a numeric split was chosen from
    n_branches: Ints
    missing_branch: Ints  # or NONE_MISSING
    low_bin: Ints  # the bins on either side of a numeric split's threshold
    high_bin: Ints
    left_weight: Floats  # of the known values, in fixed point, like the next
    right_weight: Floats
    n_listed: Ints  # categories; 0 for a numeric split
    # A search leaves these unset. They are filled in when splits are selected.
    feature: Ints = _UNSET
    first_listed: Ints = _UNSET  # where the split's categories begin in `lists`
    lists: CategoryLists | None = None  # None if the table has no categorical feature

    def take(self, index: Ints | slice) -> SplitInfo:
        """Return some of the selected splits. They share the lists of categories."""
        return SplitInfo._make([*(cast(np.ndarray, field)[index] for field in self[:-1]), self.lists])

    @classmethod
    def concatenate(cls, parts: Iterable[SplitInfo]) -> SplitInfo:
        """Join selected splits on the host, without their lists of categories."""
        fields = zip(*(part[:-1] for part in parts), strict=True)
        return cls._make([*map(np.concatenate, fields), None])

    @property
    def searched_fields(self) -> tuple[np.ndarray, ...]:
        return cast(tuple[np.ndarray, ...], self[:N_SPLIT_FIELDS])

    def pack(self, xp: Namespace) -> Annotated[Floats, "field split"]:
        """Return the fields that a search fills in, as the rows of the one array that a kernel returns."""
        zeros = xp.zeros(self.gain.shape)
        return xp.asarray([field + zeros for field in self.searched_fields])

    @classmethod
    def view(cls, rows: Annotated[Floats, "field split"]) -> SplitInfo:
        """Name packed rows, without a copy. So the integer fields are still floats."""
        return cls(*rows)

    @classmethod
    def unpack(cls, xp: Namespace, rows: Annotated[Floats, "field split"]) -> SplitInfo:
        """Return the record of packed rows. A row after those of `pack` is the feature."""
        floats, integers = cls(*rows), cls(*xp.minimum(rows, 2.0**62).astype(np.int64))
        return integers._replace(
            gain=floats.gain,
            information=floats.information,
            left_weight=floats.left_weight,
            right_weight=floats.right_weight,
        )


N_SPLIT_FIELDS = SplitInfo._fields.index("feature")


class CategoryBranches(NamedTuple):
    """The branch of every category in some pairs' splits, ordered by pair and bin."""

    pair: Annotated[Ints, "category"]
    position: Annotated[Ints, "category"]  # in its pair
    bin_index: Annotated[Ints, "category"]
    branch: Annotated[Ints, "category"]
    weight: Annotated[Ints, "category"]


class SearchResult(NamedTuple):
    """The best split of each (node, feature) pair, as a search kernel returns it."""

    splits: Annotated[Floats, "field pair"]  # see `SplitInfo.pack`
    categories: CategoryBranches | None = None


class SearchedPairs(NamedTuple):
    """Some (node, feature) pairs, and the result of their search."""

    node: Annotated[Ints, "pair"]
    feature: Annotated[Ints, "pair"]  # negative where there is no pair
    result: SearchResult
