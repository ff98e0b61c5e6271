"""The `arrays` back end as a GPU wants it. Without a card it runs on the CPU."""

import math
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
import pytest
from sklearn.base import clone

import jaxtree
from jaxtree._grow import GrowthParams
from jaxtree._grow.backends.device import DeviceBackend
from jaxtree._grow.criteria.base import entropy_term
from jaxtree._runtime.jax_namespace import JAX, JaxNamespace
from jaxtree._runtime.kernel import forget_kernels, recording
from tests.helpers import ROOT
from tests.helpers.lowering import assert_lower_for_cuda, float_scatter_adds, name_of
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
    table, depth = noisy_table(270_000, 2, n_columns=4), 10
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
    assert launches["partition_samples"] == depth and launches["_subtract"]
    assert launches.total() <= 8 * depth
    assert len(reads) == 1 + depth  # the root's totals, and then one a level
    assert max(reads) < 2**19  # bytes, for the nodes: no table is so large that it is more
    assert sum(event.what != "call" for event in passes) == len(launches) <= 8  # one size of each
    assert_lower_for_cuda(events)


class Mix(NamedTuple):
    n_classes: int
    weights: str | None
    missing: bool
    rules: GrowthParams
    columns: dict = {}  # noqa: RUF012


# NumPy runs the same code in every other test, so these need only reach all of JAX's namespace.
MIXES = {
    "gini, subsets, fractional": Mix(3, "real", True, GrowthParams(missing="auto")),
    "j48": Mix(20, None, True, GrowthParams("j48", "multiway", min_objects=1), {"levels": (40,)}),
    "squares, by histograms": Mix(
        0, "real", False, GrowthParams("squared_error"), {"categories": (), "levels": (900, 4, 30)}
    ),
}


@pytest.mark.parametrize("name", MIXES)
def test_thousands_of_nodes_have_numpys_bits_from_few_kernels(name, reads, monkeypatch):
    mix = MIXES[name]
    if "histograms" in name:  # as in a large table
        monkeypatch.setattr(DeviceBackend, "max_always_sorted", 0)
    rules = replace(mix.rules, max_depth=13)
    forget_kernels()
    for seed in range(3):
        table = random_table(seed, mix.n_classes, mix.weights, False, 6000, **mix.columns)
        table.matrix[np.random.default_rng(seed).random(table.matrix.shape) < 0.04 * mix.missing] = np.nan
        reads.clear()
        with recording() as events:
            tree = grown(table, rules, backend="arrays")
        assert tree.n_nodes > 1000
        assert len(reads) <= 2 * (1 + tree.max_depth)
        assert sum(event.what != "call" for event in events) <= (2 if seed else 20)
        assert_identical(tree, grown(table, rules))
        if not seed:
            assert_lower_for_cuda(events)


def test_a_float_scatter_add_is_seen_and_floats_are_summed_alike_in_any_order():
    rng = np.random.default_rng(0)
    index, values = rng.integers(0, 9, 5000), rng.normal(size=5000) * 10.0 ** rng.integers(-9, 9, 5000)
    values[np.flatnonzero(index == 7)[0]] = np.nan  # and 8 is past the end
    with jax.enable_x64(True):
        assert float_scatter_adds(jax.jit(lambda v: v.at[index].add(v)).lower(values).as_text())
        add = jax.jit(lambda *terms: JAX.add_at(JAX.zeros(8), *terms))
        sums, backwards = add(index, values), add(index[::-1], values[::-1])
    np.testing.assert_array_equal(sums, backwards)
    np.testing.assert_allclose(sums, [math.fsum(values[index == at]) for at in range(8)], rtol=1e-15)


WITHOUT_A_CPU = """
import jax, numpy as np, pandas as pd, scipy.sparse
from jax._src import xla_bridge

xla_bridge.register_backend_factory("card", xla_bridge.make_cpu_client)
jax.config.update("jax_platforms", "card")
jax.numpy.zeros(1)
assert list(xla_bridge.backends()) == ["card"]

import jaxtree

X, y = jaxtree.datasets.load_watermelon(missing=True)
for model in (
    jaxtree.DecisionTreeClassifier(pruning="cost_complexity", cv=2),
    jaxtree.DecisionTreeClassifier(device="cpu"),
    jaxtree.J48Classifier(backend="numpy"),
    jaxtree.RandomForestClassifier(n_estimators=30, oob_score=True, random_state=0),
):
    print(len(model.fit(X, y).predict(X)), len(model.shap_values(X)))
jaxtree.split_scores(X, y)
for table in (scipy.sparse.eye(4).tocsr(), jax.numpy.eye(4)):
    print(*jaxtree.DecisionTreeRegressor().fit(table, np.arange(4)).predict(table))
"""


def test_small_work_needs_no_cpu_back_end():
    """As under JAX_PLATFORMS=cuda. A CPU's client stands in for the card's."""
    done = subprocess.run([sys.executable, "-c", WITHOUT_A_CPU], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["17 17"] * 4 + ["0.0 1.0 2.0 3.0"] * 2, done.stderr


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
