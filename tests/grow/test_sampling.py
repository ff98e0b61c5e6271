"""Feature subsampling is even, and its shuffle is a permutation."""

import numpy as np
import pytest

from jaxtree._grow import Bag, GrowthParams
from jaxtree._grow.sampling import mix, shuffled_column, shuffled_position
from jaxtree._runtime.namespace import NUMPY
from tests.helpers.tables import grown, noisy_table


def test_columns_are_drawn_evenly_and_until_one_has_a_split():
    table = noisy_table(200, 2)
    samples = [Bag(seed=seed) for seed in range(1600)]
    roots = [
        tree.feature[0] for tree in grown(table, GrowthParams(max_features=1, max_depth=1), samples=samples)
    ]
    assert np.abs(np.bincount(roots) - 200).max() < 55  # four deviations
    table.matrix[:, :3] = 1
    for tree in grown(table, GrowthParams(max_features=1), samples=samples[:5]):
        assert not tree.impurity[tree.is_leaf].any()


@pytest.mark.parametrize("size", [1, 2, 3, 28, 1000])
def test_a_shuffle_is_a_permutation_with_an_inverse(size):
    path, places = mix(np.arange(50, dtype=np.uint64)), np.arange(size)[:, None]
    columns = shuffled_column(NUMPY, path, places, size)
    assert (np.sort(columns, axis=0) == places).all()
    assert (shuffled_position(NUMPY, path, columns, size) == places).all()
