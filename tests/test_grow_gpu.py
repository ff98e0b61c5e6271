"""The GPU's way through the kernels. Without a card it runs on the CPU; with one, against the CPU."""

from collections import Counter

import jax
import pytest

import jaxtree
from jaxtree._grow import Rules, buffer, calls, candidates, groups
from jaxtree._runtime import Runtime
from tests.tables import assert_identical, grown, noisy_table, random_table

KERNELS = {
    groups: ["histograms", "regroup", "node_totals", "node_extremes"],
    candidates: ["search_histograms", "search_entries"],
    buffer: ["_paste", "_ones"],
}


@pytest.fixture
def launches(monkeypatch):
    """Each kernel call, with its arguments' shapes."""
    made = []

    def recorded(name, kernel):
        def shape_of(leaf):
            return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if isinstance(leaf, jax.Array) else leaf

        def call(*args):
            made.append((name, kernel, jax.tree.map(shape_of, args)))
            return kernel(*args)

        return call

    for module, names in KERNELS.items():
        for name in names:
            monkeypatch.setattr(module, name, recorded(name, getattr(module, name)))
    return made


def assert_lowers_for_cuda(launches):
    with jax.enable_x64(True):
        for kernel, args in {name: (kernel, args) for name, kernel, args in launches}.values():
            lowered = jax.export.export(kernel, platforms=["cuda"])(*args)
            assert "xla_cpu" not in lowered.mlir_module()


@pytest.mark.parametrize(
    ("n_classes", "weights", "rules", "options"),
    [
        (3, "real", Rules("entropy", missing="learned", min_samples_leaf=2), {}),
        (2, None, Rules("j48", "multiway"), {}),
        (0, "real", Rules("squared_error", max_features=3, max_depth=6), {"n_rows": 400, "levels": (10**6,)}),
    ],
)
def test_same_bits_as_the_cpu(n_classes, weights, rules, options, as_gpu, launches):
    tables = [random_table(seed, n_classes, weights, True, **options) for seed in range(3)]
    expected = [grown(table, rules, runtime=Runtime.of("cpu")) for table in tables]
    as_gpu()
    launches.clear()
    for table, tree in zip(tables, expected, strict=True):
        assert_identical(grown(table, rules), tree)
    assert_lowers_for_cuda(launches)


def test_a_device_array_stays_there_and_a_level_costs_few_launches(as_gpu, launches, monkeypatch):
    table, depth = noisy_table(140_000, 2, n_columns=4), 5
    table.matrix[:, 1] = table.matrix[:, 1] > 0
    table.matrix[77, 1] = 5  # a value that a sample may miss
    expected = jaxtree.DecisionTreeClassifier(max_depth=depth, device="cpu").fit(table.matrix, table.targets)
    on_device, read_back, receive = jax.device_put(table.matrix), [], calls.Worker.receive

    def measured(worker, arrays):
        read_back.append(sum(leaf.nbytes for leaf in jax.tree.leaves(arrays)))
        return receive(worker, arrays)

    monkeypatch.setattr(calls.Worker, "receive", measured)
    as_gpu()
    launches.clear()
    with jax.transfer_guard("disallow"):
        model = jaxtree.DecisionTreeClassifier(max_depth=depth, n_jobs=1).fit(on_device, table.targets)
    assert_identical(model.tree_, expected.tree_)
    count = Counter(name for name, _, _ in launches)
    assert count["histograms"] == count["search_histograms"] == count["regroup"] == depth
    assert len(launches) <= 7 * (depth + 1)
    assert sum(read_back) / depth < 2**19  # bytes, for the nodes: no table is so large that it is more
    assert_lowers_for_cuda(launches)
