"""The limits on the samples that a level may hold."""

import numpy as np
import pytest

from jaxtree._grow import GrowthParams
from jaxtree._grow.backends import arrays
from jaxtree._tree import traversal
from tests.helpers.tables import grown, noisy_table, random_table


@pytest.mark.parametrize("split", ["subset", "multiway"])
def test_fractional_samples_stay_within_twice_the_budget(split, monkeypatch):
    table, sizes = random_table(2, 2, n_rows=250), []
    table.matrix[np.random.default_rng(0).random(table.matrix.shape) < 0.6] = np.nan
    monkeypatch.setattr(traversal, "MIN_BUDGET", 0)
    monkeypatch.setattr(traversal, "PER_ROW", 2)
    partition_samples = arrays.ArraysBackend.partition_samples

    def measured(*args):
        children = partition_samples(*args)
        sizes.append(children.size.sum())
        return children

    monkeypatch.setattr(arrays.ArraysBackend, "partition_samples", measured)
    with pytest.warns(UserWarning, match="more fractional samples") as caught:
        tree = grown(table, GrowthParams(categorical_split=split))
    assert len(caught) == 1
    assert 250 < max(sizes) <= 2 * 500
    below = np.bincount(tree.parent[1:], tree.weight[1:], tree.n_nodes)
    np.testing.assert_allclose(below[~tree.is_leaf], tree.weight[~tree.is_leaf])


def test_a_level_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(arrays, "MAX_SAMPLES", 100)
    with pytest.raises(ValueError, match=r"200 samples .* limit is 100"):
        grown(noisy_table(200, 2), GrowthParams())
