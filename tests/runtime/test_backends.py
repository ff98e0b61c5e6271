"""The `backend` parameter, and the choice that "auto" makes."""

import sys
from functools import lru_cache
from itertools import count

import jax
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import jaxtree
from jaxtree._runtime import costs, devices
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import read_model, write_model

X = np.random.default_rng(0).normal(size=(60, 3))
Y = (X[:, 0] * X[:, 1] > 0).astype(int)
X[::7, 0] = np.nan
ESTIMATORS = [name for name in jaxtree.__all__ if name.endswith(("Classifier", "Regressor"))]


def read(model, X, y):
    """The data as a fit reads them, with the back end that it selects."""
    return model._read(model._config(), X, y, None).data


@pytest.fixture(autouse=True)
def new_process(tmp_path, monkeypatch):
    """Start with nothing spent and nothing kept. Calling it leaves only the cache folder as it was."""

    def forget():
        monkeypatch.setattr(costs, "_account", lru_cache(costs._account.__wrapped__))

    monkeypatch.setenv("JAXTREE_CACHE_DIR", str(tmp_path))
    forget()
    return forget


@pytest.fixture
def round_costs(monkeypatch):
    monkeypatch.setitem(costs.KERNELS, "fit", costs.Kernels(compiling=6, loading=2, overhead=1, speed=2))
    monkeypatch.setattr(costs, "IMPORTING_JAX", 3)


def count_on_numpy(seconds, shape=()):
    """How many such fits run before the first compiled one."""
    return next(
        (
            n
            for n in range(100)
            if Runtime.from_params("cpu").select_backend("fit", seconds, shape).backend != "numpy"
        ),
        None,
    )


def test_work_moves_to_kernels_once_they_would_have_paid(round_costs, new_process):
    assert count_on_numpy(14, "large") == 0
    assert count_on_numpy(4) == 5  # each would save a second
    assert count_on_numpy(4) == 0
    assert count_on_numpy(2) is None  # kernels are no faster
    assert count_on_numpy(4, "of other kernels") == 5
    new_process()
    assert count_on_numpy(4) == 1


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "RandomForestClassifier"])
def test_a_fit_counts_for_the_time_that_it_really_took(name, monkeypatch):
    monkeypatch.setitem(costs.KERNELS, "fit", costs.KERNELS["fit"]._replace(overhead=0))
    model = getattr(jaxtree, name)(max_depth=1, device="cpu")
    for seconds, expected in [(0, "numpy"), (60, "loops")]:
        monkeypatch.setattr(costs, "perf_counter", count(step=seconds).__next__)
        assert model.fit(X, Y).backend_ == "numpy"
        assert read(model, X, Y).runtime.backend == expected


def test_importing_jax_is_part_of_the_price(round_costs, monkeypatch):
    monkeypatch.delitem(sys.modules, "jax")
    assert [costs.compiling_pays("fit", 4, ()) for _ in range(10)].index(True) == 8


@pytest.mark.parametrize(
    ("model", "n_rows", "expected"),
    [
        (jaxtree.DecisionTreeClassifier(), 5_000, "numpy"),
        (jaxtree.DecisionTreeClassifier(max_depth=10), 1_000_000, "loops"),
        (jaxtree.DecisionTreeClassifier(max_depth=10), 40_000, "numpy"),
        (jaxtree.DecisionTreeClassifier(max_depth=10, pruning="cost_complexity", cv=50), 40_000, "loops"),
        (jaxtree.RandomForestClassifier(max_depth=10), 40_000, "loops"),
    ],
)
def test_a_fit_is_judged_by_its_rows_and_trees(model, n_rows, expected):
    table = np.broadcast_to(np.float32(0), (n_rows, 28))
    training = read(model.set_params(device="cpu"), table, np.arange(n_rows) % 2)
    assert training.runtime.backend == expected


@pytest.mark.parametrize(
    ("missing", "n_classes", "expected"),
    [("fractional", 2, "loops"), ("learned", 2, "numpy"), ("fractional", 2_000, "numpy")],
)
def test_a_fit_is_judged_by_its_missing_values_and_classes(missing, n_classes, expected):
    table = np.broadcast_to(np.tile(np.float32([0, np.nan]), 14), (50_000, 28))
    model = jaxtree.DecisionTreeClassifier(missing=missing, device="cpu")
    assert read(model, table, np.arange(50_000) % n_classes).runtime.backend == expected


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_records_its_backend(name):
    model = getattr(jaxtree, name)().fit(X, Y)
    assert (model.backend, model.backend_) == ("auto", "numpy")
    with pytest.raises(
        ValueError, match=f"'backend' parameter of {name} must be 'auto', 'loops', 'arrays' or"
    ):
        model.set_params(backend="jax").fit(X, Y)


@pytest.mark.parametrize("backend", ["loops", "arrays", "numpy"])
def test_a_backend_that_is_asked_for_is_used_and_saved(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXTREE_CACHE_DIR", "")
    expected = jaxtree.DecisionTreeClassifier(max_depth=2).fit(X, Y)
    model = clone(expected).set_params(backend=backend).fit(X, Y)
    assert model.backend_ == model.prune(ccp_alpha=0.01).backend_ == backend
    assert np.array_equal(model.predict_proba(X), expected.predict_proba(X))
    model.save(tmp_path / "model")
    assert jaxtree.load(tmp_path / "model").backend == backend


@pytest.mark.parametrize("backend", ["auto", "loops", "arrays"])
def test_a_sparse_table_is_fitted_on_numpy(backend):
    model = jaxtree.DecisionTreeClassifier(backend=backend, device=jax.devices("cpu")[1])
    assert model.fit(sparse.csr_array(X), Y).backend_ == "numpy"


def test_files_without_the_parameter_load_with_auto(tmp_path):
    model = jaxtree.DecisionTreeClassifier().fit(X, Y)
    model.save(tmp_path / "model")
    saved = read_model(tmp_path / "model")
    del saved.parameters["backend"]
    write_model(tmp_path / "model", saved)
    old = jaxtree.load(tmp_path / "model")
    assert old.get_params()["backend"] == "auto"
    assert old.score(X, Y) == clone(old).fit(X, Y).score(X, Y) == old.fit(X, Y).score(X, Y) > 0.9


def test_named_devices_are_used_however_small_the_work():
    devices = jax.devices("cpu")
    for device in (devices[1], devices[:2]):
        assert Runtime.from_params(device).select_backend("fit", 0).backend == "loops"
    with pytest.raises(ValueError, match="backend='numpy' cannot use a list of devices"):
        jaxtree.DecisionTreeClassifier(device=devices[:2], backend="numpy").fit(X, Y)


@pytest.mark.parametrize("backend", ["loops", "numpy"])
def test_a_gpu_takes_only_arrays(backend, monkeypatch):
    monkeypatch.setattr(Runtime, "on_cpu", False)
    assert Runtime.from_params(jax.devices()[0]).select_backend("fit", 0).backend == "arrays"
    with pytest.raises(ValueError, match=f"backend='{backend}' runs only on a CPU"):
        jaxtree.DecisionTreeClassifier(device=jax.devices()[0], backend=backend).fit(X, Y)


@pytest.mark.parametrize("platform", ["tpu", "METAL"])
def test_a_default_device_without_64_bits_gives_way_to_the_cpu(platform, monkeypatch):
    cpu, other = jax.devices("cpu")[0], type("Device", (), {"platform": platform})()
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: [cpu if backend == "cpu" else other])
    assert Runtime.from_params().device == cpu
    with pytest.raises(ValueError, match="lacks the 64-bit arithmetic"):
        devices._check_devices([other])
