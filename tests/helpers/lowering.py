"""Kernels are lowered for a GPU on any machine."""

import re

import jax


def name_of(event):
    """Of its kernel; or of its function, since one kernel runs all the grower's array code."""
    return (event.args[0] if event.kernel.__name__ == "array_pass" else event.kernel).__name__


def _settings_of(event):
    return event.args[1] if event.kernel.__name__ == "array_pass" else None


def float_scatter_adds(lowered):
    """The scatters that add floats at indices that may repeat. A GPU adds those in any order."""
    scatters = re.findall(r'"stablehlo\.scatter".*?stablehlo\.return', lowered, re.DOTALL)
    return [
        scatter
        for scatter in scatters
        if re.search(r"stablehlo\.(add|subtract|multiply) .*tensor<b?f\d+>", scatter)
        and "unique_indices = true" not in scatter
    ]


def assert_lower_for_cuda(events):
    """Each kernel that a `recording` saw, for each of its settings, with the shapes of its last call."""
    calls = {
        (event.kernel, name_of(event), _settings_of(event)): event for event in events if event.what == "call"
    }
    assert calls
    with jax.enable_x64(True):
        for (_, name, _), (_, kernel, args, kwargs) in calls.items():
            lowered = kernel.jitted.trace(*args, **kwargs).lower(lowering_platforms=("cuda",)).as_text()
            assert "xla_cpu" not in lowered
            assert not float_scatter_adds(lowered), name
            if kernel.__name__ == "array_pass":  # its padding is all written to one place
                assert "unique_indices = true" not in lowered
