"""jaxtree within other people's programs: their imports, processes and JAX settings."""

import json
import os
import signal
import subprocess
import sys
import threading

import jax
import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config

import jaxtree
from jaxtree._grow.grower import TreeGrower
from jaxtree._runtime import kernel as kernels
from jaxtree._runtime.threads import count_threads, pool
from tests.helpers import ROOT

TABLE = """
import json, os, sys
import numpy as np
import jaxtree
found = {}
X = np.random.default_rng(0).normal(size=(60, 3))
y = (X[:, 0] * X[:, 1] > 0).astype(int)
X[::7, 0] = np.nan
"""


SMALL_WORK = """
from scipy import sparse
from jaxtree.datasets import load_watermelon
melons, ripe = load_watermelon()
jaxtree.J48Classifier().fit(melons, ripe).save("model")
model = jaxtree.load("model")
model.predict(melons), model.apply(melons), model.decision_path(melons)
model.prune(X_val=melons, y_val=ripe)
jaxtree.export_text(model), jaxtree.export_rules(model), jaxtree.export_graphviz(model)
jaxtree.split_scores(melons, ripe)
model.fit_batches(lambda: [melons.assign(ripe=ripe)], "ripe")
jaxtree.DecisionTreeRegressor(pruning="cost_complexity", backend="arrays").fit(sparse.csr_matrix(X), y)
jaxtree.RandomForestClassifier(n_estimators=20, oob_score=True, device="cpu").fit(X, y).predict(X)
found["imported"] = [name for name in sys.modules if name.partition(".")[0] in ("jax", "jaxlib")]
"""
FORK = """
import multiprocessing, warnings
import jax
from jaxtree._runtime import costs
jaxtree.DecisionTreeClassifier().fit(X, y).predict(X)
jax.config.update("jax_num_cpu_devices", 2)  # this is refused once JAX has started
costs.compiling_pays = lambda *work, **device: True
model = jaxtree.DecisionTreeClassifier(max_depth=2, device="cpu", n_jobs=2).fit(X, y)
expected, device = model.predict_proba(X), jax.devices("cpu")[0]
found["parent"] = model.backend_, model._runtime().map(abs, [-1, -2])

def child():
    found = {"predicts": np.array_equal(model.predict_proba(X), expected)}
    found["fits"] = np.array_equal(model.fit(X, y).predict_proba(X), expected), model.backend_
    found["threads"] = list(model._runtime().stream(abs, [-1, -2]))
    with warnings.catch_warnings(record=True) as caught:
        found["loops"] = model.set_params(backend="loops").fit(X, y).backend_, str(caught[0].message)
    try:
        model.set_params(device=device).predict(X)
    except RuntimeError as error:
        found["device"] = str(error)
    return found

if hasattr(os, "fork"):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found["child"] = pool.apply_async(child).get(120)
"""
COMMAND_LINE = """
import contextlib, io
from jaxtree._cli import main
del os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"]
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    main()
found["preallocate"] = os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE")
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """By one fresh process, which does small work, compiles, forks, and runs the command line."""
    done = subprocess.run(
        [sys.executable, "-c", TABLE + SMALL_WORK + FORK + COMMAND_LINE + "print(json.dumps(found))"],
        cwd=tmp_path_factory.mktemp("guest"),
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_small_work_and_sparse_fits_never_import_jax(found):
    assert found["imported"] == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_child_forked_after_a_fit_fits_and_predicts(found):
    child = found["child"]
    assert found["parent"] == ["loops", [1, 2]]
    assert (child["predicts"], child["fits"], child["threads"]) == (True, [True, "numpy"], [1, 2])
    assert child["loops"][0] == "numpy" and "forked" in child["loops"][1]
    assert "'spawn'" in child["device"]


@pytest.mark.parametrize("backend", ["loops", "arrays"])
def test_the_callers_jax_settings_neither_matter_nor_change(backend, monkeypatch):
    X = np.random.default_rng(0).normal(size=(60, 3))  # as in test_backends, whose compiled code it shares
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    X[::7, 0] = np.nan
    model = jaxtree.DecisionTreeClassifier(max_depth=2, backend="numpy", device="cpu")
    expected, on_device = model.fit(X, y).predict_proba(X), jax.numpy.asarray(y)
    monkeypatch.setenv("JAXTREE_CACHE_DIR", "")
    monkeypatch.setattr("jaxtree._grow.backends.loops.backend._MIN_WORK", 0)
    monkeypatch.setattr(kernels, "_in_memory", {})  # so that they are traced under these settings too
    with (
        jax.set_mesh(jax.make_mesh((2,), ("rows",), devices=jax.devices("cpu")[2:])),
        jax.debug_nans(True),
        jax.debug_infs(True),
        jax.transfer_guard("disallow"),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.disable_jit(True),
    ):
        before = jax.config.values, jax.sharding.get_abstract_mesh()
        shares = model.set_params(backend=backend).fit(X, on_device).predict_proba(X)
        assert (jax.config.values, jax.sharding.get_abstract_mesh()) == before
    assert np.array_equal(shares, expected)


def test_joblibs_workers_keep_to_its_thread_limit():
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(count_threads)(n_jobs) for n_jobs in (None, -1, 2)) == [1, 1, 2]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_forest_within_a_level_and_leaves_the_earlier_model(n_jobs, monkeypatch):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    model = jaxtree.RandomForestRegressor(n_estimators=4, backend="numpy", n_jobs=n_jobs)
    earlier, step, depths = model.fit(X[:20], X[:20, 0]).predict(X), TreeGrower.step, []
    interrupted = threading.Event()

    def step_until_interrupted(grower, state, *others):
        depths.append(state.depth)
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        interrupted.wait(60)
        return step(grower, state, *others)

    monkeypatch.setattr(TreeGrower, "step", step_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0])
    interrupted.set()
    barrier = threading.Barrier(n_jobs)  # which all workers reach only once their tasks have ended
    list(pool(n_jobs).map(lambda _: barrier.wait(60), range(n_jobs)))
    assert max(depths) <= 1
    assert np.array_equal(model.predict(X), earlier)


def test_the_command_line_does_not_reserve_a_gpu(found):
    assert found["preallocate"] == "false"
