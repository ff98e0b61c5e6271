import os
import signal

import jax
import pytest

# Kernels are compiled once for all the tests, their workers and the programs that they start.
_CACHE = os.path.join(os.path.dirname(os.path.dirname(__file__)), ".jax_cache")
# A folder that is given is left to JAX's cache, which saves no tracing but outlives a change of the source.
os.environ.setdefault("JAXTREE_CACHE_DIR", "" if "JAX_COMPILATION_CACHE_DIR" in os.environ else _CACHE)
os.makedirs(_CACHE, mode=0o700, exist_ok=True)
jax.config.update("jax_compilation_cache_dir", os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", _CACHE))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_num_cpu_devices", 4)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers share one GPU
# A shell's background job ignores Ctrl-C, and so would the programs that the tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """These share one long run. At the end of the queue, every worker would be left waiting for it."""
    items.sort(key=lambda item: item.path.name != "test_processes.py")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _strict((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _strict((yield))


def _strict(report):
    """CI installs every peer and library, so there a skip means that something is broken."""
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"skipped under CI: {report.longrepr}"
    return report
