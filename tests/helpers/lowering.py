"""Kernels are lowered for a GPU on any machine."""

import jax


def name_of(event):
    """Of its kernel; or of its function, since one kernel runs all the grower's array code."""
    return (event.args[0] if event.kernel.__name__ == "array_pass" else event.kernel).__name__


def assert_lower_for_cuda(events):
    """Each kernel that a `recording` saw, with the shapes of its last call."""
    calls = {(event.kernel, name_of(event)): event for event in events if event.what == "call"}
    assert calls
    with jax.enable_x64(True):
        for _, kernel, args, kwargs in calls.values():
            lowered = kernel.jitted.trace(*args, **kwargs).lower(lowering_platforms=("cuda",)).as_text()
            assert "xla_cpu" not in lowered
            if kernel.__name__ == "array_pass":  # its padding is all written to one place
                assert "unique_indices = true" not in lowered
