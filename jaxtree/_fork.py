"""Whether this process was forked from one that had started JAX, whose threads it then lacks."""

import os
import sys

has_lost_jax = False


def _after_fork() -> None:
    global has_lost_jax
    bridge = sys.modules.get("jax._src.xla_bridge")
    # Not backends_are_initialized(): its lock may have been held by a thread that is gone.
    has_lost_jax = bool(getattr(bridge, "_backends", None))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
