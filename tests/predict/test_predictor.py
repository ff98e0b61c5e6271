"""Batch prediction against a plain walker."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jaxtree._predict import arrays, compiled, loops, router, walker
from jaxtree._predict.function import as_jax_function
from jaxtree._predict.predictor import Predictor
from jaxtree._runtime.arrays import aligned_empty, first_largest
from jaxtree._runtime.kernel import recording
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import SplitArrays, SplitKind
from tests.helpers.lowering import assert_lower_for_cuda
from tests.helpers.random_trees import build_tree, random_table, random_tree, walk_table

NUMERIC = (0, 0, 0, 0, 0)
BACKENDS = ["numpy", "loops", "arrays"]


@pytest.fixture
def use_small_chunks(monkeypatch):
    """A function that shrinks the chunks, so that a few hundred rows fill many."""

    def use():
        monkeypatch.setattr(walker, "WALKS_AT_ONCE", 64)
        for chunk in loops.LoopChunk, arrays.ArrayChunk:
            monkeypatch.setattr(chunk, "capacities", (compiled.Capacity(512, 64),))

    return use


def predictor(trees, backend="numpy", n_jobs=2):
    return Predictor(trees, Runtime.from_params(None, n_jobs, backend))


def assert_matches_walker(trees, table, given=None):
    """Check every back end against the plain walker, and against each other bit for bit."""
    given = table if given is None else given
    values, ends, visits = walk_table(trees, table)
    on_numpy = predictor(trees).values(given)
    assert_allclose(on_numpy, values, rtol=1e-12, atol=1e-14)
    for backend in BACKENDS:
        model = predictor(trees, backend)
        assert model.values(given).tobytes() == on_numpy.tobytes()
        assert_array_equal(model.apply(given), ends)
        assert_array_equal(model.visits(given, len(trees) - 1).toarray(), visits[-1])
        if values.shape[1] > 1:
            labels = np.array([f"class {index}" for index in range(values.shape[1])], object)
            assert_array_equal(model.classes(given, labels), labels[first_largest(values)])
    for row in range(min(len(table), 20)):  # a row alone is walked in plain Python
        assert predictor(trees).values(given[row : row + 1]).tobytes() == on_numpy[row].tobytes()
    if values.shape[1] > 1:
        assert_array_equal(predictor(trees).classes(given[:1], labels), labels[first_largest(values[:1])])


def stump(threshold):
    split = {"kind": SplitKind.NUMERIC, "feature": 0, "threshold": threshold, "n_children": 2}
    return build_tree([split, {"value": [0], "share": 0.5}, {"value": [1], "share": 0.5}])


def chain(depth):
    """Return a tree in which each level separates one integer from those above it."""
    nodes = [{}]
    for level in range(depth):
        nodes[-1].update(kind=SplitKind.NUMERIC, feature=0, threshold=level + 0.5, n_children=2)
        share = 1 / (depth + 1 - level)
        nodes += [{"value": [level], "share": share}, {"value": [level + 1], "share": 1 - share}]
    return build_tree(nodes)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_trees", [1, 3])
def test_every_kind_of_split_matches_the_walker(seed, dtype, n_trees):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, learned=seed / 3) for _ in range(n_trees)]
    table = random_table(rng, 150, dtype=dtype)
    table[0], table[1, :3], table[2, :3] = np.nan, np.inf, -np.inf
    assert_matches_walker(trees, table)


@pytest.mark.parametrize("n_trees", [1, 3])
def test_sparse_rows_match_the_walker(n_trees, use_small_chunks):
    use_small_chunks()
    rng = np.random.default_rng(0)
    columns = (0,) * 30
    trees = [random_tree(rng, n_categories=columns, width=1) for _ in range(n_trees)]
    table = random_table(rng, 200, columns) * rng.integers(2, size=(200, 30))
    table[:70], table[-1] = 0, 0
    assert_matches_walker(trees, table, sparse.csr_array(table))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_sparse_table_is_not_made_dense(backend):
    n_rows, n_columns = 200_000, 1_000_000  # 1.6 TB if it were
    split = {"kind": SplitKind.NUMERIC, "feature": n_columns - 1, "threshold": 0.5, "n_children": 2}
    is_set = np.arange(n_rows) % 3 == 0
    table = sparse.csr_array((np.ones(n_rows), n_columns - 2 + is_set, np.arange(n_rows + 1)))
    assert_array_equal(predictor([build_tree([split, {}, {}])], backend).apply(table)[:, 0], 1 + is_set)


@pytest.mark.parametrize("n_trees", [1, 3])
def test_the_bits_depend_on_nothing_but_the_row(n_trees, use_small_chunks, monkeypatch):
    rng = np.random.default_rng(1)
    trees, table = [random_tree(rng, 8) for _ in range(n_trees)], random_table(rng, 400)
    expected = predictor(trees, n_jobs=1).values(table)
    assert_array_equal([predictor(trees).values(row[None])[0] for row in table[:20]], expected[:20])
    assert_array_equal(predictor(trees).values(table[::-1]), expected[::-1])
    monkeypatch.setattr(router, "BATCH_SIZE", 20)
    use_small_chunks()
    for backend in BACKENDS:
        assert_array_equal(predictor(trees, backend, n_jobs=3).values(table), expected)


@pytest.mark.parametrize("leaves", [[-0.0, -0.0], [3e-308, -2.9e-308], [1e-310, 1e-310], [1e308, 1e308]])
def test_sums_at_the_ends_of_float64_have_the_same_bits_on_every_back_end(leaves):
    trees, expected = [build_tree([{"value": [value]}]) for value in leaves], np.float64(sum(leaves) / 2)
    for backend in BACKENDS:
        assert predictor(trees, backend).values(np.zeros((1, 1))).tobytes() == expected.tobytes()


def test_many_trees_are_added_in_their_order():
    leaves = np.random.default_rng(0).lognormal(0, 9, 40)
    trees = [build_tree([{"value": [value]}]) for value in leaves]
    for backend in BACKENDS:
        assert predictor(trees, backend).values(np.zeros((1, 1))) == leaves.cumsum()[-1] / 40


def test_a_feature_index_too_large_to_be_packed_with_its_node():
    rng, n_columns = np.random.default_rng(0), 2**22
    tree, table = random_tree(rng, 8, NUMERIC), random_table(rng, 50, NUMERIC)
    far = replace(tree, feature=np.where(tree.is_leaf, -1, tree.feature + n_columns - 5))
    assert SplitArrays.from_trees([tree], table.dtype).packed().feature_key is None
    assert SplitArrays.from_trees([far], table.dtype).packed().feature_key is not None
    wide = sparse.hstack([sparse.csr_array((50, n_columns - 5)), sparse.csr_array(table)], "csr")
    for backend in BACKENDS:
        assert_array_equal(predictor([far], backend).apply(wide), walk_table([tree], table)[1])


@pytest.mark.parametrize("n_columns", [1, 5, 600])
@pytest.mark.parametrize("backend", BACKENDS)
def test_any_memory_layout_gives_the_same_ends(n_columns, backend, use_small_chunks):
    use_small_chunks()
    rng = np.random.default_rng(2)
    columns, n_rows = (0,) * n_columns, 3000 // n_columns
    tree, table = random_tree(rng, n_categories=columns), random_table(rng, n_rows, columns, missing=0)
    expected, model = walk_table([tree], table)[1], predictor([tree], backend)
    layouts = [np.asfortranarray(table), table.repeat(2, axis=0)[::2], table.repeat(2, axis=1)[:, ::2]]
    for offset in [0, 1, 8, 24, 56]:
        memory = aligned_empty((table.nbytes + offset,), np.uint8)[offset:]
        layouts.append(memory.view(np.float64).reshape(table.shape))
        layouts[-1][:] = table
    for layout in layouts:
        layout.flags.writeable = False
        assert_array_equal(model.apply(layout), expected)


def test_a_large_table_is_read_in_place():
    table = np.zeros((200_000, 28), np.float32)[1:]
    link, capacity = compiled.Link(jax.devices("cpu")[0], on_host=True), loops.LoopChunk.capacities[-1]
    pieces = compiled.split_table(table, [link], lambda *sizes: capacity, max_rows=len(table))
    assert sum(len(table[piece.rows]) for piece in pieces) == len(table)
    copied = [piece for piece in pieces if not np.shares_memory(piece.load().values, table)]
    assert sum(len(table[piece.rows]) for piece in copied) <= 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_are_compared_exactly_and_subnormals_are_zero(dtype):
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 0.1, 1, 1700000001, limits.max], dtype)
    with np.errstate(over="ignore"):
        sizes = np.r_[sizes, np.nextafter(sizes, dtype(0)), np.nextafter(sizes, dtype(np.inf))]
    table = np.r_[sizes, -sizes][:, None]
    between = np.array([0.1, 1 + 2**-30, 1700000001.5, 1e-40, 1e-50, 1e-310, 1e39, 1e300])
    trees = [stump(threshold) for threshold in np.r_[table[:, 0].astype(float), between, -between]]
    expected = walk_table(trees, table)[1]
    for backend in BACKENDS:  # XLA takes subnormals as zero, and NumPy does not
        assert_array_equal(predictor(trees, backend).apply(table), expected)
    for tree, ends in zip(trees, expected.T, strict=True):
        model = predictor([tree])
        assert [model.apply(row[None]).item() for row in table] == ends.tolist()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_feature_with_the_most_categories(backend):
    rng = np.random.default_rng(3)
    listed = np.flatnonzero(rng.random(65_535) < 0.9)
    split = {"kind": SplitKind.MULTIWAY, "feature": 0, "n_children": len(listed)}
    split["listed"] = {category: branch for branch, category in enumerate(listed)}
    leaves = [{"value": [category], "share": 1 / len(listed)} for category in listed]
    model = predictor([build_tree([{**split, "value": [-5]}, *leaves])], backend)
    categories = np.arange(-1, 65_535)
    values = model.values(np.r_[categories, np.nan, np.nan].astype(np.float32)[:, None])[:, 0]
    assert_array_equal(values[:-2], np.where(np.isin(categories, listed), categories, -5))
    assert_allclose(values[-2:], listed.mean())


@pytest.mark.parametrize("n_trees", [1, 2])
@pytest.mark.parametrize("backend", ["numpy", "loops"])  # a GPU's chunk is larger than this table
def test_the_most_classes_need_no_probabilities_for_all_rows_at_once(n_trees, backend):
    rng = np.random.default_rng(9)
    trees = [random_tree(rng, 2, NUMERIC, learned=0, width=4096) for _ in range(n_trees)]
    table, model = random_table(rng, 8000, NUMERIC, missing=0.5), predictor(trees, backend, n_jobs=1)
    tracemalloc.start()
    classes = model.classes(table, np.arange(4096))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(classes[-50:], first_largest(walk_table(trees, table[-50:])[0]))
    assert peak < 8000 * 4096 * 8 / 2


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_tree_of_depth_1199(backend):
    model, table = predictor([chain(1199)], backend), np.r_[np.arange(1200.0), np.nan][:, None]
    assert_allclose(model.values(table)[:, 0], np.r_[np.arange(1200), 599.5])
    assert model.visits(table[-2:]).getnnz(axis=1).tolist() == [1200, 2399]
    assert model.apply(table[-1:]) == 1  # all leaves tie, within rounding


def test_rows_that_miss_everything_are_followed_in_bounded_batches(monkeypatch):
    monkeypatch.setattr(router, "BATCH_SIZE", 500)
    tree = random_tree(np.random.default_rng(4), 8, NUMERIC, learned=0)
    batches, real = [], loops.LoopChunk.walk
    monkeypatch.setattr(
        loops.LoopChunk, "walk", lambda *given: batches.append(len(given[-1])) or real(*given)
    )
    table = np.full((300, 5), np.nan)
    assert_allclose(
        predictor([tree], "loops").values(table), walk_table([tree], table[:1])[0].repeat(300, axis=0)
    )
    assert sum(batches) == 300 * tree.n_nodes
    assert max(batches) <= 500


def test_single_leaves_and_empty_tables():
    leaf = build_tree([{"value": [0.5, 0.5]}])
    assert_matches_walker([leaf], np.array([[np.nan], [1.0]]))
    assert_matches_walker([leaf, leaf], np.array([[np.nan], [1.0]]))
    assert_matches_walker([stump(0.5)], np.zeros((30, 1)), sparse.csr_array((30, 1)))
    for backend, empty in product(BACKENDS, [np.empty((0, 1)), sparse.csr_array((0, 1)), jnp.empty((0, 1))]):
        model = predictor([leaf], backend)
        classes = partial(model.classes, labels=np.arange(3))
        shapes = [method(empty).shape for method in (model.values, classes, model.apply, model.visits)]
        assert shapes == [(0, 2), (0,), (0, 1), (0, 1)]


def test_a_table_without_a_split_feature_is_refused():
    tree = random_tree(np.random.default_rng(0))
    with pytest.raises(ValueError, match="has 2 columns, but the trees split on column 4"):
        predictor([tree]).values(np.zeros((3, 2)))
    with pytest.raises(ValueError, match="at least 5"):
        as_jax_function([tree])(np.zeros((3, 2)))


def test_other_trees_and_batch_sizes_compile_nothing():
    rng = np.random.default_rng(5)

    def predict(max_depth, n_rows, n_columns):
        columns = (0,) * n_columns
        model = predictor([random_tree(rng, max_depth, columns)], "loops")
        model.values(random_table(rng, n_rows, columns))

    predict(3, 1, 5), predict(3, 1000, 5)
    with recording() as events:
        for shape in [(1, 2, 1), (9, 77, 3), (10, 3000, 40), (2, 70_000, 2)]:
            predict(*shape)
    assert {event.what for event in events} == {"call"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_threads_can_share_a_predictor(backend):
    rng = np.random.default_rng(6)
    trees, tables = [random_tree(rng)], [random_table(rng, 5000) for _ in range(6)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(predictor(trees, backend).values, tables))
    assert_array_equal(results, [predictor(trees).values(table) for table in tables])


@pytest.mark.parametrize("n_trees", [1, 3])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_device_array_needs_no_implicit_transfer(n_trees, backend, use_small_chunks, monkeypatch):
    use_small_chunks()
    rng = np.random.default_rng(7)
    trees, table = [random_tree(rng) for _ in range(n_trees)], random_table(rng, 150, dtype=np.float32)
    on_device, fetched, device_get = jnp.asarray(table), [], jax.device_get
    monkeypatch.setattr(jax, "device_get", lambda array: fetched.append(array.shape) or device_get(array))
    model = predictor(trees, backend, n_jobs=1)  # the guard is local to this thread
    with jax.transfer_guard("disallow"), jax.numpy_dtype_promotion("strict"):
        results = [model.values(on_device), model.values(table)]
        ends = model.apply(on_device)
    assert_array_equal(results[0], results[1])
    assert_array_equal(ends, walk_table(trees, table)[1])
    assert backend != "arrays" or table.shape not in fetched


def test_rows_are_spread_over_devices_and_device_arrays_stay_put():
    rng = np.random.default_rng(0)
    trees, table = [random_tree(rng)], random_table(rng, 8000, dtype=np.float32)
    devices = tuple(jax.devices("cpu")[:2])
    expected = predictor(trees).values(table)

    def devices_used(allowed, backend, given):
        model = Predictor(trees, Runtime(allowed, 1, backend))
        assert_array_equal(model.values(given), expected)
        (used,) = model._walkers.values()
        return {device for device, _ in used._placed}

    assert devices_used(devices, "loops", table) == devices_used(devices, "arrays", table) == set(devices)
    by_rows = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), "rows"), jax.P("rows"))
    assert devices_used(devices[:1], "arrays", jax.device_put(table, by_rows)) == set(devices)
    assert devices_used(devices[:1], "arrays", jax.device_put(table, devices[1])) == {devices[1]}


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_array_kernels_lower_for_cuda(is_sparse):
    rng = np.random.default_rng(0)
    trees, table = [random_tree(rng) for _ in range(3)], random_table(rng, 150, dtype=np.float32)
    model, given = predictor(trees, "arrays"), sparse.csr_array(table) if is_sparse else jnp.asarray(table)
    with recording() as events:
        model.values(given), model.apply(given)
    assert {event.kernel for event in events} >= {arrays.find_ends, arrays.ends_in_trees, arrays.sum_values}
    assert_lower_for_cuda(events)


def test_the_array_kernels_walk_a_whole_forest_in_one_call():
    rng = np.random.default_rng(0)
    trees = [random_tree(rng) for _ in range(3)]
    table = np.zeros((150, 5), np.float32)
    whole = [replace(tree, missing_branch=np.zeros_like(tree.missing_branch)) for tree in trees]
    model = predictor(whole, "arrays")
    with recording() as events:
        model.values(table), model.apply(table)
    calls = [event.kernel for event in events if event.what == "call"]
    assert calls == [arrays.sum_values, arrays.ends_in_trees]


def test_auto_takes_numpy_for_a_few_rows_and_kernels_once_they_pay():
    model, table = predictor([chain(200)], "auto"), np.full((100_000, 1), 1.0)
    with recording() as events:
        for _ in range(100):
            model.values(table[:1])
        assert not events
        for _ in range(30):
            model.values(table)
    assert events


@pytest.mark.parametrize(("n_trees", "x64"), [(1, False), (3, True)])
def test_the_jax_function_matches_the_walker_under_jit_and_vmap(n_trees, x64):
    rng = np.random.default_rng(8)
    trees = [random_tree(rng) for _ in range(n_trees)]
    table = random_table(rng, 60, dtype=np.float64 if x64 else np.float32)
    table[0] = np.nan
    expected, function = walk_table(trees, table)[0], as_jax_function(trees)
    with jax.enable_x64(x64), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        for result in [function(table), jax.jit(jax.vmap(function))(table)]:
            chex.assert_type(result, table.dtype)
            chex.assert_shape(result, expected.shape)
            assert_allclose(result, expected, rtol=1e-12 if x64 else 1e-5)


def test_the_jax_function_takes_integers_any_shape_and_gradients():
    function = as_jax_function([stump(0.5)])
    assert_array_equal(function(np.array([[[0], [1]]])), [[[0], [1]]])
    assert function(np.empty((0, 1))).shape == (0, 1)
    assert jax.grad(lambda row: (row * function(row)).sum())(jnp.array([3.0])) == 1
