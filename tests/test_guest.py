"""jaxtree within other people's programs: their imports, processes and JAX settings."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config

import jaxtree
from jaxtree._threads import count_threads

TABLE = """
import sys
import numpy as np
import jaxtree
X = np.random.default_rng(0).normal(size=(60, 3))
y = (X[:, 0] * X[:, 1] > 0).astype(int)
"""


def run(program, folder):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", TABLE + program]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_small_work_never_imports_jax(tmp_path):
    program = """
from scipy import sparse
from jaxtree.datasets import load_watermelon
melons, ripe = load_watermelon()
jaxtree.J48Classifier().fit(melons, ripe).save("model")
model = jaxtree.load("model")
model.predict(melons), model.apply(melons), model.decision_path(melons)
model.prune(X_val=melons, y_val=ripe)
jaxtree.export_text(model), jaxtree.export_rules(model), jaxtree.export_graphviz(model)
jaxtree.split_scores(melons, ripe)
jaxtree.DecisionTreeRegressor(pruning="cost_complexity").fit(sparse.csr_matrix(X), y).predict(X)
jaxtree.RandomForestClassifier(n_estimators=20, oob_score=True, device="cpu").fit(X, y).predict(X)
print([name for name in sys.modules if name.partition(".")[0] in ("jax", "jaxlib")])
"""
    assert run(program, tmp_path) == ["[]"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_child_forked_after_a_fit_fits_and_predicts(tmp_path):
    program = """
import multiprocessing, warnings
import jax
from jaxtree import _costs
_costs.compiling_pays = lambda *work: True
model = jaxtree.DecisionTreeClassifier(max_depth=2, device="cpu", n_jobs=2).fit(X, y)
expected, device = model.predict_proba(X), jax.devices("cpu")[0]
print(model.backend_, flush=True)

def child():
    print((model.predict_proba(X) == expected).all())
    print((model.fit(X, y).predict_proba(X) == expected).all(), model.backend_)
    print(model._runtime().map(abs, [-1, -2, -3]))
    with warnings.catch_warnings(record=True) as caught:
        print(model.set_params(backend="loops").fit(X, y).backend_, "forked" in str(caught[0].message))
    try:
        model.set_params(device=device).predict(X)
    except RuntimeError as error:
        print("'spawn'" in str(error))

process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
process.start()
process.join(60)
"""
    assert run(program, tmp_path) == ["loops", "True", "True numpy", "[1, 2, 3]", "numpy True", "True"]


@pytest.mark.parametrize("backend", ["loops", "arrays"])
def test_the_callers_jax_settings_neither_matter_nor_change(backend, monkeypatch):
    from jaxtree._kernel import forget_kernels

    X = np.random.default_rng(0).normal(size=(60, 3))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    X[::7, 0] = np.nan
    model = jaxtree.DecisionTreeClassifier(max_depth=3, backend="numpy", device="cpu")
    expected, on_device = model.fit(X, y).predict_proba(X), jax.numpy.asarray(y)
    monkeypatch.setenv("JAXTREE_CACHE_DIR", "")
    forget_kernels()  # so that they are traced under these settings too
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
