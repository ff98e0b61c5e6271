"""Bin edges, bin indices and thresholds, on every back end."""

from collections import Counter

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxtree._data.binning import kernels
from jaxtree._data.binning.table import bin_table
from jaxtree._runtime.arrays import ALIGNMENT
from jaxtree._runtime.kernel import recording
from jaxtree._runtime.runtime import Runtime
from tests.helpers.lowering import assert_lower_for_cuda


def binned(matrix, max_bins="auto", weights=None, backend="numpy"):
    none = np.zeros(matrix.shape[1], int)
    table = bin_table(matrix, none, none > 0, weights, max_bins, Runtime.from_params(backend=backend))
    return table, np.asarray(table.words)[: len(matrix)].view(table.bin_dtype)


def awkward_matrix(n_rows, dtype):
    rng = np.random.default_rng(0)
    matrix = np.stack(
        [rng.normal(size=n_rows), np.ones(n_rows), rng.lognormal(0, 9, n_rows), rng.integers(0, 9, n_rows)]
    )
    matrix = matrix.T.astype(dtype)
    for value in np.nan, np.inf, -np.inf, -0.0, np.finfo(dtype).tiny / 4:
        matrix[rng.integers(0, n_rows, 40), rng.choice([0, 2, 3], 40)] = value
    return matrix


def assert_values_are_in_their_bins(table, indices, matrix):
    for feature, column in enumerate(table.feature_column):
        if column < 0:
            assert (indices[:, feature] == 1).all()
            continue
        values = np.where(abs(matrix[:, column]) < np.finfo(matrix.dtype).tiny, 0, matrix[:, column])
        upper = table.upper[table.first_bin[column] :][: table.n_bins[column] - 1]
        assert_array_equal(indices[:, feature], np.where(np.isnan(values), 0, upper.searchsorted(values) + 1))


@pytest.mark.parametrize("backend", ["numpy", "loops", "arrays"])
@pytest.mark.parametrize(
    ("n_rows", "dtype", "order"), [(900, "f8", "C"), (140_001, "f4", "C"), (140_001, "f8", "F")]
)
def test_a_bin_index_names_the_bin_that_holds_the_value(n_rows, dtype, order, backend):
    matrix = np.array(awkward_matrix(n_rows, dtype), order=order)
    table, indices = binned(matrix, 255, backend=backend)
    assert table.feature_column.tolist() == [0, 2, 3, -1]
    assert table.n_bins.tolist() == [255, 1, 255, 11]
    assert table.has_missing
    assert_values_are_in_their_bins(table, indices, matrix)
    if backend == "arrays":
        assert isinstance(table.words, jax.Array)
    else:
        assert table.words.ctypes.data % ALIGNMENT == 0


@pytest.mark.parametrize("backend", ["numpy", "loops"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_of_any_size_and_spread_find_their_bins(dtype, backend):
    noise, limits = np.random.default_rng(0).uniform(-1, 1, 9000), np.finfo(dtype)
    crowded = np.where(noise < -0.9, -999, 1000 + noise)  # nearly all edges share a bucket
    columns = [noise * limits.max, noise * limits.tiny * 30, -abs(noise), noise.round(1), crowded]
    matrix = np.array([*columns, np.where(noise < 0, -np.inf, noise)], dtype).T
    for max_bins in 2, 255:
        table, indices = binned(matrix, max_bins, backend=backend)
        assert not table.has_missing
        assert_values_are_in_their_bins(table, indices, matrix)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_exact_bins_are_the_same_with_a_weightless_row_as_without_it(dtype):
    matrix = np.c_[awkward_matrix(700, dtype), np.full(700, -np.nan, dtype), np.arange(700, dtype=dtype) % 2]
    matrix[:9, 5] = np.nan  # beside no infinity
    table, indices = binned(matrix)
    other, other_indices = binned(np.r_[matrix, matrix[:1] + 0.25], weights=np.r_[np.ones(700), 0])
    assert table.is_exact.all() and table.n_bins[3:].tolist() == [11, 0, 2]
    assert_array_equal(table.upper, other.upper)
    assert_array_equal(indices, other_indices[:-1])
    assert_values_are_in_their_bins(table, indices, matrix)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_device_table_is_binned_in_chunks_by_kernels_that_lower_for_cuda(is_weighted, monkeypatch):
    monkeypatch.setattr(kernels, "CHUNK_VALUES", 2**17)
    monkeypatch.setattr(kernels, "SEARCH_ROWS", 2**16)
    matrix, weights = awkward_matrix(140_001, "f4"), np.arange(140_001) % 3.0 if is_weighted else None
    matrix[[1, 70_000, 139_999, 140_000], 3] = 20, 21, 22, 23  # a sample misses some of them
    expected, expected_indices = binned(matrix, 255, weights)
    with recording() as events:
        table, indices = binned(jax.device_put(matrix), 255, weights, "arrays")
    assert_array_equal(table.upper, expected.upper)
    assert_array_equal(indices, expected_indices)
    calls = Counter(event.kernel for event in events if event.what == "call")
    assert calls[kernels.encode_chunk] == 5 and calls[kernels.unsampled_in_chunk] == 2 * 3
    assert_lower_for_cuda(events)


def test_auto_is_exact_up_to_ten_thousand_rows_of_positive_weight():
    matrix, weights = np.arange(10_001.0)[:, None], np.ones(10_001)
    assert binned(matrix)[0].n_bins == 255
    weights[5] = 0
    assert binned(matrix, weights=weights)[0].n_bins == 10_000


@pytest.mark.parametrize("n_rare", [1, 200, 600])
def test_values_that_a_sample_would_miss_still_get_bins(n_rare):
    matrix = np.zeros((400_000, 1))
    matrix[np.arange(n_rare) * 601, 0] = 1 + np.arange(n_rare)
    table, indices = binned(matrix)
    assert len(np.unique(indices[:, 0])) == min(n_rare + 1, 255)
    assert table.is_exact[0] == (n_rare < 255)


def test_a_common_value_takes_one_bin_and_the_rest_share_the_others():
    values = np.concatenate([np.linspace(-1, 1, 20_000), np.zeros(30_000)])
    _, indices = binned(values[:, None], 21)
    assert set(values[indices[:, 0] == indices[-1, 0]]) == {0}
    counts = np.bincount(indices[values != 0, 0])
    assert np.count_nonzero(counts) == 20
    assert abs(counts[counts > 0] - 1000).max() <= 60


@pytest.mark.parametrize("seed", range(30))
def test_all_bins_are_used(seed):
    rng = np.random.default_rng(seed)
    values = np.arange(60.0).repeat(rng.choice([1, 2, 50, 400], 60))
    max_bins = int(rng.integers(2, 60))
    assert len(np.unique(binned(values[:, None], max_bins)[1][:, 0])) == max_bins


def test_bins_hold_equal_weight():
    values = np.linspace(0, 1, 30_000)
    _, indices = binned(values[:, None], 10, weights=values**2)
    np.testing.assert_allclose(np.bincount(indices[:, 0], values**2)[1:] / (values**2).sum(), 0.1, atol=0.002)
