"""What a back end does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from jaxtree._grow.channels import Channels
from jaxtree._grow.entries import Entries, Groups
from jaxtree._grow.fixed_point import Extremes
from jaxtree._grow.routes import Routes
from jaxtree._grow.scorer import Search
from jaxtree._grow.search import Found
from jaxtree._runtime.namespace import Floats, Ints, Namespace
from jaxtree._runtime.threads import Result, Task

Histograms = Annotated[Ints, "item code channel lane"]


@dataclass(frozen=True)
class Block:
    """The shape of some slots of one kind that are searched together."""

    width: int
    n_codes: int  # a power of two that every code is below
    is_categorical: bool
    is_consecutive: bool  # an item's slots follow one another


class Items(NamedTuple):
    """An *item* is one block of one node's lanes."""

    block: Block
    n_codes: int  # in use
    slots: Annotated[Ints, "item lane"]  # where there is no lane, ~slot of one that is safe to read
    facts: Annotated[Floats, "field item"]

    def take(self, own: slice) -> Items:
        return Items(self.block, self.n_codes, self.slots[own], self.facts[:, own])


class Backend(ABC):
    """Results are arrays of `xp`, which may be padded. Only `count_missing` waits for its own."""

    xp: Namespace
    widest_block: int
    spare_searches = 0  # of histograms, which are worth making to do without `search_entries`

    @abstractmethod
    def hold(self, entries: Entries, size: Annotated[Ints, "node"]) -> Groups:
        """Take some nodes' entries from the host."""

    @abstractmethod
    def extremes(self, channels: Channels, groups: Groups) -> Extremes: ...

    @abstractmethod
    def totals(
        self, channels: Channels, groups: Groups, scales: Annotated[Floats, "4 node"] | None
    ) -> Annotated[Ints, "channel node"]: ...

    @abstractmethod
    def histograms(self, search: Search, groups: Groups, items: Items, n_spare: int = 0) -> Histograms:
        """Each item's sums by code, and room for `n_spare` more. `groups` has each item's node."""

    @abstractmethod
    def subtract(
        self, own: Histograms, first: int, above: Histograms, rows: Annotated[Ints, "2 item"]
    ) -> Histograms:
        """`own`, with `above[rows[0]] - own[rows[1]]` from `first` on."""

    @abstractmethod
    def search_histograms(self, search: Search, items: Items, held: Histograms, first: int = 0) -> Found:
        """The items' histograms begin at `first`."""

    @abstractmethod
    def search_entries(self, search: Search, groups: Groups, items: Items) -> Found:
        """The same result for small nodes, at a cost that follows their entries and not the codes."""

    @abstractmethod
    def count_missing(self, groups: Groups, slot: Annotated[Ints, "node"]) -> Annotated[Ints, "node"]: ...

    @abstractmethod
    def regroup(self, groups: Groups, routes: Routes) -> Groups:
        """The children, in the order of their parents and branches."""

    # How work is cut up. None of this changes a result.

    @abstractmethod
    def code_capacity(self, n_codes: int) -> int: ...

    @abstractmethod
    def largest_small_node(self, search: Search, block: Block) -> int: ...

    def smallest_stored_node(self, search: Search, block: Block) -> int:
        """So large that its histograms take no more memory than its rows of the table."""
        return max(block.n_codes * search.channels.size * search.channels.dtype.itemsize, 2**11)

    @abstractmethod
    def histograms_at_once(self, search: Search, block: Block) -> int: ...

    @abstractmethod
    def cut_small_nodes(self, search: Search, items: Items, size: Annotated[Ints, "item"]) -> list[slice]:
        """Into calls of `search_entries`."""

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Side by side, where that pays."""
        return [work(task) for task in tasks]

    # For figures of the host's rows, which may not be all the rows.

    def sum_over_shards(self, values: Floats) -> Floats:
        return values

    def max_over_shards(self, values: Floats) -> Floats:
        return values
