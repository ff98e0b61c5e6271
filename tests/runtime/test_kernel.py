import gc
import os
import threading
import warnings
import weakref
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtree._runtime import cache_folder, executables, xla
from jaxtree._runtime import kernel as kernels
from jaxtree._runtime.arrays import aligned_empty
from jaxtree._runtime.kernel import forget_kernels, kernel, recording
from jaxtree._runtime.runtime import Runtime

CPU = Runtime.from_params("cpu", n_jobs=2, backend="loops")
X = np.arange(4.0)


class Pair(NamedTuple):
    low: np.ndarray
    high: np.ndarray | None


@dataclass(frozen=True)
class Settings:
    factor: int


@kernel("settings", "dtype")
def scale(pair, settings, offset, *, dtype=np.float64):
    return Pair(add(pair.low * settings.factor, offset).astype(dtype), pair.high)


@kernel()
def add(left, right):
    return left + right


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXTREE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(executables, "_VERSIONED", (*executables._VERSIONED, __name__.partition(".")[0]))
    monkeypatch.setattr(kernels, "_in_memory", {})
    with CPU.scope():
        yield tmp_path / "cache"


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_kernel_compiled_for_one_thread_runs_on_the_usual_cpu(is_kept, monkeypatch):
    monkeypatch.setattr(executables, "_SPLITS_ROUTINES", True)
    monkeypatch.setenv("PJRT_NPROC", "3")
    if not is_kept:
        monkeypatch.setenv("JAXTREE_CACHE_DIR", "")
    executables._one_thread_cpu.cache_clear()
    assert [in_a_new_process() for _ in range(2)] == ["compile", "load" if is_kept else "compile"]
    assert add(add(X, 1), 1).devices() == {jax.devices("cpu")[0]}
    assert os.environ["PJRT_NPROC"] == "3"


def in_a_new_process(function=add):
    """Whether it was compiled or loaded."""
    forget_kernels()
    with recording() as events:
        assert np.asarray(function(X, 1)).tolist() == [1, 2, 3, 4]
    return events[-1].what


def test_each_signature_is_compiled_once_and_then_loaded():
    calls = [
        (lambda: scale(Pair(X, None), Settings(2), 1), [1, 3, 5, 7], "float64"),
        (lambda: scale(Pair(X, None), Settings(3), 1), [1, 4, 7, 10], "float64"),
        (lambda: scale(Pair(X, None), Settings(2), 0.5), [0.5, 2.5, 4.5, 6.5], "float64"),
        (lambda: scale(Pair(X[:2], None), Settings(2), 1), [1, 3], "float64"),
        (lambda: scale(Pair(X, X), Settings(2), 1), [1, 3, 5, 7], "float64"),
        (lambda: scale(Pair(X, None), Settings(2), 1, dtype=np.dtype("int8")), [1, 3, 5, 7], "int8"),
        (lambda: scale(Pair(X, None), offset=1, settings=Settings(4), dtype=jnp.int8), [1, 5, 9, 13], "int8"),
    ]
    for expected in (["call", "compile"], ["call"], ["call", "load"]):
        if "load" in expected:
            forget_kernels()
        for call, values, dtype in calls:
            with recording() as events:
                result = call()
            assert [event.what for event in events] == expected
            assert (type(result), result.low.tolist(), result.low.dtype) == (Pair, values, dtype)
    assert "stablehlo.add" in scale.jitted.lower(*events[0].args, **events[0].kwargs).as_text()


def test_jaxs_own_cache_does_not_spoil_a_kept_kernel(folder):
    add.jitted(X, 1)
    for _ in range(2):
        assert [in_a_new_process(), in_a_new_process()] == ["compile", "load"]
        next(folder.iterdir()).unlink()


def test_closures_and_options_are_part_of_the_key():
    def power(n, **options):
        return kernel(**options)(lambda x: x**n)

    assert [power(n)(X)[3] for n in (2, 3, 2)] == [9, 27, 9]
    for expected in ("compile", "load"):
        spare = jnp.array(X)
        with recording() as events:
            power(2, donate_argnames="x", compiler_options={"xla_cpu_enable_fast_math": False})(spare)
        assert events[-1].what == expected and spare.is_deleted()


def test_a_kernel_runs_where_its_arguments_are_and_within_other_transformations():
    first, second = jax.devices("cpu")[:2]
    for _ in range(2):
        assert [add(x, 1).device for x in (X, jax.device_put(X, second))] == [first, second]
        assert jax.vmap(add)(X, X).tolist() == [0, 2, 4, 6]
        forget_kernels()


def test_an_aligned_array_is_read_in_place():
    """Its memory is held for as long as the call runs, so a change to it can be seen."""
    wait = kernel()(lambda x, gate: x[jax.pure_callback(lambda _: change(), gate, gate)])
    array = aligned_empty((2**16,), np.int64)

    def change():
        array[0] = 1
        return np.int32(0)

    for _ in range(2):
        array[0] = 0
        assert wait(array, np.int32(0)) == 1


def test_threads_share_one_compile_while_another_kernel_compiles_beside_it():
    both, traced = threading.Barrier(2, timeout=30), []

    @kernel("n")
    def meet(x, n):
        traced.append(n)
        both.wait()
        return x + n

    results = Runtime.from_params("cpu", 4, "loops").map(lambda n: int(meet(0, n)), [1, 1, 2, 2])
    assert results == [1, 1, 2, 2] and sorted(traced) == [1, 2]


def test_memory_keeps_only_the_kernels_last_used(monkeypatch):
    monkeypatch.setattr(kernels, "MAX_IN_MEMORY", 2)
    with recording() as events:
        for size in (1, 2, 1, 3, 1, 2):
            add(X[:size], 1)
    assert [event.what for event in events if event.what != "call"] == ["compile"] * 3 + ["load"]


def test_a_forgotten_kernel_is_freed():
    executable = weakref.ref(add._find((X, 1), {})[0]._executable)
    forget_kernels()
    gc.collect()
    assert executable() is None


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-9], lambda old: old[:99] + old[100:]])
def test_a_damaged_entry_is_replaced(folder, damage):
    in_a_new_process()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [in_a_new_process(), in_a_new_process()] == ["compile", "load"]


@pytest.mark.parametrize("changed", ["source", "processor", "flags"])
def test_an_entry_serves_only_what_made_it(monkeypatch, changed):
    in_a_new_process()
    if changed == "source":
        monkeypatch.setattr(cache_folder, "_installation", lambda: b"another")
    elif changed == "processor":
        monkeypatch.setattr(executables, "_describe_processor", lambda _: "another")
    else:
        monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_max_isa=AVX2")
    assert in_a_new_process() == "compile"


def test_code_from_outside_the_package_is_not_kept(folder, monkeypatch):
    monkeypatch.setattr(executables, "_VERSIONED", executables._VERSIONED[:-1])
    assert in_a_new_process() == "compile" and not list(folder.iterdir())


def test_what_others_can_write_to_is_not_used(folder):
    in_a_new_process()
    (entry,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)
    entry.chmod(0o666)
    assert [in_a_new_process(), in_a_new_process()] == ["compile", "load"]
    folder.chmod(0o770)
    assert in_a_new_process() == "compile"
    add(X, X)
    assert list(folder.iterdir()) == [entry]


def test_another_users_folder_is_not_used(monkeypatch):
    in_a_new_process()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert in_a_new_process() == "compile"


def test_a_folder_that_cannot_be_made_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("JAXTREE_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert [in_a_new_process(), in_a_new_process()] == ["compile", "compile"]


def test_the_folder_is_bounded_and_keeps_what_was_last_used_and_what_is_not_ours(folder, monkeypatch):
    monkeypatch.setattr(cache_folder, "MAX_BYTES", 25_000)
    for age, key in enumerate((b"a", b"b")):
        cache_folder.write(key, bytes(10_000))
        os.utime(cache_folder._path(key), (age, age))
    (folder / "notes.txt").write_bytes(bytes(50_000))
    cache_folder.read(b"a")
    cache_folder.write(b"c", bytes(10_000))
    assert [cache_folder.read(key) is not None for key in (b"a", b"b", b"c")] == [True, False, True]
    assert (folder / "notes.txt").exists()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "home/jaxtree"),
        ({"JAX_COMPILATION_CACHE_DIR": "jax"}, "jax"),
        ({"JAX_COMPILATION_CACHE_DIR": "gs://bucket"}, "home/jaxtree"),
        ({"JAX_COMPILATION_CACHE_DIR": "jax", "JAXTREE_CACHE_DIR": "own"}, "own"),
        ({"JAXTREE_CACHE_DIR": ""}, None),
        ({"JAX_ENABLE_COMPILATION_CACHE": "False"}, None),
    ],
)
def test_the_folder_can_be_moved_or_turned_off(tmp_path, monkeypatch, variables, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JAXTREE_CACHE_DIR")
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    for name, value in {"XDG_CACHE_HOME": str(tmp_path / "home"), **variables}.items():
        monkeypatch.setenv(name, value)
    found = cache_folder.find_folder()
    assert (found and found.resolve()) == (expected and tmp_path / expected)


def test_the_native_mark_takes_effect_in_a_compiled_and_in_a_loaded_kernel():
    for expected in ("compile", "load"):
        forget_kernels()
        with recording() as events:
            assert xla.native_takes_effect.__wrapped__(CPU.device)
        assert [event.what for event in events] == [expected]


def test_without_the_mark_auto_takes_arrays_and_warns_once(monkeypatch, request):
    monkeypatch.setattr(xla, "set_xla_metadata", lambda value, **_: value)
    request.addfinalizer(xla.native_takes_effect.cache_clear)
    xla.native_takes_effect.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [Runtime.from_params("cpu").select_backend("fit", 1e12).backend for _ in range(2)] == [
            "arrays"
        ] * 2
    assert ["slower 'arrays'" in str(warning.message) for warning in caught] == [True]
