"""A jitted function whose compiled forms are kept on disk, and in bounded numbers in memory."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import update_wrapper, wraps
from itertools import count
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax.core import Tracer
from jax.sharding import Sharding
from jax.stages import Compiled, Lowered
from jax.tree_util import default_registry

from jaxtree._runtime import executables
from jaxtree._runtime.devices import in_scope

MAX_IN_MEMORY = 128  # for each device

_NUMPY_VALUES, _PYTHON_NUMBERS = (np.ndarray, np.generic), (bool, int, float)
_clock = count()


class Kernel:
    """A jitted function with a cache of its own.

    Outside a runtime's scope, and within another kernel, a call goes to `jitted`: plain `jax.jit`.
    """

    __name__: str

    def __init__(
        self, function: Callable[..., Any], static: tuple[str, ...], options: dict[str, Any]
    ) -> None:
        update_wrapper(self, function)
        self._function, self._static, self._options = function, static, options
        self.jitted = jax.jit(function, static_argnames=static, **options)
        self._static_positions = [
            position
            for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items())
            if name in static and parameter.kind is not parameter.KEYWORD_ONLY
        ][::-1]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _recordings:
            self._record("call", args, kwargs)
        compiled, positional, named = self._find(args, kwargs)
        return self.jitted(*args, **kwargs) if compiled is None else compiled(*positional, **named)

    def compiled_text(self, *args: Any, **kwargs: Any) -> str:
        """Return the text of what XLA compiles for these arguments."""
        compiled = self._find(args, kwargs)[0] or self.jitted.lower(*args, **kwargs).compile()
        return compiled.as_text() or ""

    def __reduce__(self) -> tuple[object, ...]:
        return Kernel, (self._function, self._static, self._options)

    def _find(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Compiled | None, list[Any], dict[str, Any]]:
        """Return the compiled form for a call, and the arguments that it takes. Every call runs this."""
        positional, named = list(args), kwargs.copy()
        static = [positional.pop(position) for position in self._static_positions if position < len(args)]
        static += [(name, named.pop(name)) for name in self._static if name in named]
        leaves, structure = default_registry.flatten((positional, named))
        device, types = _describe(leaves)
        if device is None:
            return None, positional, named
        signature = (self, *static, structure, *types)
        entry = _in_memory.get(device, {}).get(signature) or _make_entry(device, signature)
        entry.last_use = next(_clock)
        if entry.compiled is None:
            with entry.lock:
                entry.compiled = entry.compiled or self._load_or_compile(signature, device, args, kwargs)
        return entry.compiled, positional, named

    def _load_or_compile(
        self, signature: Hashable, device: jax.Device, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Compiled:
        key = executables.make_key(signature, device)
        compiled = executables.load(key, device) if key else None
        self._record("compile" if compiled is None else "load", args, kwargs)
        if compiled is not None:
            return compiled

        def lower(prefix: str, target: jax.Device) -> Lowered:
            # JAX keeps all that it makes of a function while the function lives, so wrap it in a new one.
            @wraps(self._function)
            def short_lived(*args: Any, **kwargs: Any) -> Any:
                return self._function(*args, **kwargs)

            short_lived.__name__ = f"{prefix}_{getattr(self._function, '__name__', 'kernel')}"
            jitted = jax.jit(short_lived, static_argnames=self._static, **self._options)
            positional, named = self._as_shapes(args, kwargs, jax.device_put(False, target).sharding)
            with jax.default_device(target):
                return jitted.lower(*positional, **named)

        own, in_scope.device = in_scope.device, None  # the kernels that it calls become part of it
        try:
            return executables.compile_and_keep(key, lower, device)
        finally:
            in_scope.device = own

    def _as_shapes(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], sharding: Sharding | None = None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def as_shape(leaf: Any) -> jax.ShapeDtypeStruct:
            kind = jax.typeof(leaf)
            return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=sharding, weak_type=kind.weak_type)

        def convert(value: Any, is_static: bool) -> Any:
            return value if is_static else jax.tree.map(as_shape, value)

        return (
            tuple(convert(value, position in self._static_positions) for position, value in enumerate(args)),
            {name: convert(value, name in self._static) for name, value in kwargs.items()},
        )

    def _record(self, what: Action, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        for events in _recordings if in_scope.device else ():
            events.append(Event(what, self, *self._as_shapes(args, kwargs)))


def _describe(leaves: list[Any]) -> tuple[jax.Device | None, list[object]]:
    """Return the one device on which a call would run, if there is one, and its arguments' types."""
    device = in_scope.device
    types: list[object] = []
    if device is None:
        return None, types
    for leaf in leaves:
        kind = type(leaf)
        if issubclass(kind, _NUMPY_VALUES):
            types += leaf.shape, leaf.dtype.num, False
        elif kind in _PYTHON_NUMBERS:
            types.append(kind)
        elif issubclass(kind, Tracer):
            return None, types
        else:
            value = leaf.aval
            types += value.shape, value.dtype.num, value.weak_type
            if leaf.committed:
                device, *others = leaf.sharding.device_set
                if others:
                    return None, types
    return device, types


@dataclass
class _CacheEntry:
    compiled: Compiled | None = None
    last_use: int = field(default_factory=lambda: next(_clock))
    lock: threading.Lock = field(default_factory=threading.Lock)  # held while it is compiled


_in_memory: dict[jax.Device, dict[Hashable, _CacheEntry]] = {}
_in_memory_lock = threading.Lock()


def _make_entry(device: jax.Device, signature: Hashable) -> _CacheEntry:
    with _in_memory_lock:
        entries = _in_memory.setdefault(device, {})
        entry = entries.setdefault(signature, _CacheEntry())
        while len(entries) > MAX_IN_MEMORY:
            del entries[min(entries, key=lambda other: entries[other].last_use)]
        return entry


def forget_kernels() -> None:
    """Drop the compiled kernels from memory, as in a new process."""
    with _in_memory_lock:
        _in_memory.clear()


Action = Literal["call", "load", "compile"]


class Event(NamedTuple):
    """A recorded call. Shapes stand for the arrays, so `kernel.jitted.trace` can lower it for any device."""

    what: Action
    kernel: Kernel
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


_recordings: list[list[Event]] = []


@contextmanager
def recording() -> Iterator[list[Event]]:
    """Record what the kernels of all threads do within their runtimes' scopes, for tests and benchmarks."""
    _recordings.append([])
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def kernel(*static: str, **options: Any) -> Callable[[Callable[..., Any]], Kernel]:
    """A decorator: `jax.jit` with its options, compiled for each value of the arguments named in `static`.

    What it compiles is kept between processes, so the function may depend on nothing but its arguments,
    what it closes over, and this package's source.
    """
    return lambda function: Kernel(function, static, options)
