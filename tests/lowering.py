"""Kernels are lowered for a GPU on any machine."""

import jax


def assert_lower_for_cuda(events):
    """Each kernel that a `recording` saw, with the shapes of its last call."""
    calls = {event.kernel: event for event in events if event.what == "call"}
    assert calls
    with jax.enable_x64(True):
        for _, kernel, args, kwargs in calls.values():
            lowered = jax.export.export(kernel.jitted, platforms=["cuda"])(*args, **kwargs)
            assert "xla_cpu" not in lowered.mlir_module()
