"""A small node has few of a table's many classes. So on NumPy, each node numbers its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jaxtree._grow.backends.interface import Block
from jaxtree._grow.criteria.classes import ClassCriterion
from jaxtree._grow.entries import Groups
from jaxtree._grow.scorer import Search
from jaxtree._runtime.namespace import NUMPY

_FEWEST_CLASSES = 12  # with fewer, numbering them costs more than it saves


def can_narrow(search: Search, block: Block) -> bool:
    """Categories are lined up by each class in turn, so there the numbers matter."""
    criterion = search.criterion
    return (
        criterion.has_anonymous_classes and criterion.n_sums >= _FEWEST_CLASSES and not block.is_categorical
    )


def narrowed(search: Search, groups: Groups) -> tuple[Search, Groups]:
    """A search with as few classes as the groups allow, which gives the same results."""
    criterion = search.criterion
    assert isinstance(criterion, ClassCriterion)
    entries, node = groups.unfold(NUMPY, 0)
    n_nodes, n_classes = len(groups.size), criterion.n_classes
    pairs, place = NUMPY.number_keys(node * n_classes + entries.target, n_nodes * n_classes)
    own_class = place - pairs.searchsorted(np.arange(n_nodes) * n_classes)[node]
    channels = replace(search.channels, criterion=replace(criterion, n_classes=int(own_class.max()) + 1))
    start = groups.size.cumsum() - groups.size
    return replace(search, channels=channels), Groups(entries._replace(target=own_class), start, groups.size)
