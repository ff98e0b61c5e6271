"""Whether this process was forked from one that had started JAX, whose threads it then lacks."""

import os
import sys

has_lost_jax = False


def jax_has_started() -> bool:
    # Not backends_are_initialized(): its lock may have been held by a thread that is gone.
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def _after_fork() -> None:
    global has_lost_jax
    has_lost_jax = jax_has_started()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
