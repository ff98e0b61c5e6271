"""The router for fractional samples, as pruning uses it, against a plain walker."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxtree._predict import HostRouter, HostTable, Samples, router
from tests.helpers.random_trees import random_table, random_tree, walk_row


@pytest.mark.parametrize("batch_size", [5, 2**16])
@pytest.mark.parametrize("max_depth", [0, 1, 6])
def test_samples_in_any_order_end_where_the_walker_ends(max_depth, batch_size, monkeypatch):
    monkeypatch.setattr(router, "BATCH_SIZE", batch_size)
    rng = np.random.default_rng(max_depth)
    tree, table = random_tree(rng, max_depth, learned=0), random_table(rng, 60, missing=0.3)
    shuffled = Samples.at_root(len(table)).take(rng.permutation(len(table)))

    fractions = np.zeros((len(table), tree.n_nodes))
    for ended in HostRouter(tree, HostTable(table)).ends(shuffled):
        assert ended.size <= batch_size or len(set(ended.row)) == 1
        np.add.at(fractions, (ended.row, ended.node), ended.fraction)
    assert_array_equal(fractions, [walk_row(tree, row)[1] for row in table])
