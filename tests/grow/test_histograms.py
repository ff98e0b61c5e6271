"""A dense table's histograms: their shape, their subtraction and their limit."""

import numpy as np
import pytest

from jaxtree._grow import GrowthParams
from jaxtree._grow.backends import arrays
from tests.helpers.tables import grown, noisy_table


def test_a_histogram_has_its_shape_and_counts_every_sample(monkeypatch):
    histograms, seen = arrays.ArraysBackend.histograms, []

    def checked(backend, search, partition, blocks, n_spare=0):
        sums = histograms(backend, search, partition, blocks, n_spare)
        assert sums.shape == (len(partition.size) + n_spare, 256, 2, 8) and sums.dtype == np.int32
        assert (sums.sum(axis=(1, 2))[: len(partition.size)] == partition.size[:, None]).all()
        seen.append(partition.size.sum())
        return sums

    monkeypatch.setattr(arrays.ArraysBackend, "histograms", checked)
    grown(noisy_table(40_000, 2), GrowthParams(max_depth=3), max_bins=255)
    assert len(seen) == 3 and max(seen[1:]) <= seen[0] / 2  # the larger siblings come by subtraction


def test_too_many_bins_for_the_classes_are_refused():
    table = noisy_table(20_000, 4096, n_columns=3)
    with pytest.raises(ValueError, match="Lower max_bins"):
        grown(table, GrowthParams())
