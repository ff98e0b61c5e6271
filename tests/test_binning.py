import jax
import numpy as np
import pytest

from jaxtree._binning import bin_table
from jaxtree._binning.bins import midpoints, nearest_edges
from jaxtree._runtime import Runtime


def binned(matrix, max_bins="auto", weights=None):
    none = np.zeros(matrix.shape[1], int)
    table = bin_table(matrix, none, none > 0, weights, max_bins, Runtime.of())
    return table, np.asarray(table.words)[: len(matrix)].view(table.code_type)


def awkward_matrix(n_rows, dtype):
    rng = np.random.default_rng(0)
    matrix = np.stack(
        [rng.normal(size=n_rows), np.ones(n_rows), rng.lognormal(0, 9, n_rows), rng.integers(0, 9, n_rows)]
    )
    matrix = matrix.T.astype(dtype)
    for value in np.nan, np.inf, -np.inf, -0.0, np.finfo(dtype).tiny / 4:
        matrix[rng.integers(0, n_rows, 40), rng.choice([0, 2, 3], 40)] = value
    return matrix


@pytest.mark.parametrize(
    ("n_rows", "dtype", "way"),
    [(900, "f8", "rows"), (140_001, "f4", "rows"), (140_001, "f8", "columns"), (140_001, "f4", "gpu")],
)
def test_a_code_names_the_bin_that_holds_the_value(n_rows, dtype, way, as_gpu):
    matrix = np.array(awkward_matrix(n_rows, dtype), order="F" if way == "columns" else "C")
    if way == "gpu":
        as_gpu()
    table, codes = binned(jax.device_put(matrix) if way == "gpu" else matrix, 255)
    assert table.column_of_slot.tolist() == [0, 2, 3, -1]
    assert table.n_bins.tolist() == [255, 1, 255, 11]
    assert table.has_missing
    for slot, column in enumerate([0, 2, 3]):
        values = np.where(abs(matrix[:, column]) < np.finfo(dtype).tiny, 0, matrix[:, column])
        upper = table.upper[table.first_bin[column] :][: table.n_bins[column] - 1]
        np.testing.assert_array_equal(
            codes[:, slot], np.where(np.isnan(values), 0, upper.searchsorted(values) + 1)
        )


def test_auto_is_exact_up_to_ten_thousand_rows_of_positive_weight():
    matrix, weights = np.arange(10_001.0)[:, None], np.ones(10_001)
    assert binned(matrix)[0].n_bins == 255
    weights[5] = 0
    assert binned(matrix, weights=weights)[0].n_bins == 10_000


@pytest.mark.parametrize("n_rare", [1, 200, 600])
def test_values_that_a_sample_would_miss_still_get_bins(n_rare):
    matrix = np.zeros((400_000, 1))
    matrix[np.arange(n_rare) * 601, 0] = 1 + np.arange(n_rare)
    table, codes = binned(matrix)
    assert len(np.unique(codes[:, 0])) == min(n_rare + 1, 255)
    assert table.is_exact[0] == (n_rare < 255)


def test_a_common_value_takes_one_bin_and_the_rest_share_the_others():
    values = np.concatenate([np.linspace(-1, 1, 20_000), np.zeros(30_000)])
    _, codes = binned(values[:, None], 21)
    assert set(values[codes[:, 0] == codes[-1, 0]]) == {0}
    counts = np.bincount(codes[values != 0, 0])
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
    _, codes = binned(values[:, None], 10, weights=values**2)
    np.testing.assert_allclose(np.bincount(codes[:, 0], values**2)[1:] / (values**2).sum(), 0.1, atol=0.002)


def test_midpoints_part_their_values():
    low = np.array([1, 1 + 2**-52, 1.2e308, -np.inf, 3, -np.inf])
    high = np.array([2, 1 + 2**-51, 1.6e308, 0, np.inf, np.inf])
    assert midpoints(low, high, False).tolist() == [
        1.5,
        1 + 2**-52,
        1.2e308 / 2 + 1.6e308 / 2,
        -np.inf,
        3,
        -np.inf,
    ]


def test_a_gap_of_empty_bins_is_cut_nearest_its_middle():
    upper = np.array([0, 1, 2, 6, 10, np.inf])
    assert nearest_edges(upper, np.array([0, 0, 2, 0]), np.array([5, 4, 3, 2])).tolist() == [6, 2, 2, 0]
