"""The `arrays` back end as a GPU wants it. Without a card it runs on the CPU."""

from collections import Counter
from dataclasses import replace

import jax
import numpy as np
import pytest
from sklearn.base import clone

import jaxtree
from jaxtree._grow import GrowthParams
from jaxtree._grow.criteria.base import entropy_term
from jaxtree._runtime.jax_namespace import JAX, JaxNamespace
from jaxtree._runtime.kernel import forget_kernels, recording
from tests.helpers.lowering import assert_lower_for_cuda, name_of
from tests.helpers.tables import assert_identical, grown, noisy_table, random_table


@pytest.fixture
def reads(monkeypatch):
    """The bytes of each blocking read. On a CPU, JAX's transfer guard would see none."""
    sizes, read = [], JaxNamespace.read

    def counted(xp, arrays):
        result = read(xp, arrays)
        sizes.append(sum(leaf.nbytes for leaf in jax.tree.leaves(result) if isinstance(leaf, np.ndarray)))
        return result

    monkeypatch.setattr(JaxNamespace, "read", counted)
    return sizes


def test_a_device_array_stays_there_and_a_level_costs_few_launches_and_one_read(reads):
    table, depth = noisy_table(140_000, 2, n_columns=4), 10
    table.matrix[:, 1] = table.matrix[:, 1] > 0
    table.matrix[77, 1] = 5  # a value that a sample may miss
    model, on_device = jaxtree.DecisionTreeClassifier(max_depth=depth), jax.device_put(table.matrix)
    expected = clone(model).set_params(backend="numpy").fit(table.matrix, table.targets)
    forget_kernels()
    with jax.transfer_guard("disallow"), recording() as events:
        model.set_params(backend="arrays").fit(on_device, table.targets)
    assert_identical(*model._trees, *expected._trees)

    passes = [event for event in events if event.kernel.__name__ == "array_pass"]
    launches = Counter(name_of(event) for event in passes if event.what == "call")
    assert launches["partition_samples"] == depth and launches["_subtract"] and launches["search_samples"]
    assert launches.total() <= 12 * depth
    assert len(reads) == 1 + depth  # the root's totals, and then one a level
    assert max(reads) < 2**19  # bytes, for the nodes: no table is so large that it is more
    variants = Counter(name_of(event) for event in passes if event.what != "call")
    assert variants["search_samples"] <= 2 and variants["search_histograms"] <= 3
    assert_lower_for_cuda(events)


@pytest.mark.parametrize(
    ("rules", "reads_a_level"), [(GrowthParams(), 1), (GrowthParams("j48", "multiway"), 2)]
)
def test_fractional_samples_take_a_second_read_only_for_multiway_splits(rules, reads_a_level, reads):
    options = (2, None) if rules.criterion == "j48" else (3, "real")
    tree = grown(random_table(0, *options, True, 7000), replace(rules, max_depth=4), backend="arrays")
    assert tree.max_depth == 4 and len(reads) == 1 + 4 * reads_a_level


def test_sort_handles_every_length():
    keys = np.random.default_rng(0).integers(0, 50, 71, dtype=np.int32)
    sort = jax.jit(JAX.sort_keys, static_argnums=1)
    for length in range(71):
        ordered, source = sort(np.where(np.arange(71) < length, keys, 99), 50)  # the rest is padding
        np.testing.assert_array_equal(ordered[:length], np.sort(keys[:length]))
        np.testing.assert_array_equal(source[:length], keys[:length].argsort(kind="stable"))


def test_logarithm_is_accurate_also_near_one():
    count, rest = (2 ** np.random.default_rng(0).uniform(0, 61, (2, 5000))).astype(np.int64)
    with jax.enable_x64(True):
        found = jax.jit(entropy_term, static_argnums=0)(JAX, count, count + rest)
    np.testing.assert_allclose(found, count * np.log1p(rest / count) / np.log(2), rtol=1e-14)
