"""Compile a function with Numba, or take it from Numba's cache."""

import hashlib
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from centile.errors import InputError


def cached(compiler: Any, function: Any, signature: str, key: str, **options: Any) -> Any:
    """The cache watches only the function's own file, so `key` must stand for all else."""
    if numba.config.DISABLE_JIT:
        raise InputError("This fit needs Numba's compiler. Unset NUMBA_DISABLE_JIT.")
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:12]}"
    decorator = partial(compiler, signature, **options)
    with _stops_held(), _light_optimisation():
        try:
            try:
                with _quick_cache():
                    return decorator(cache=True)(function)
            except EOFError, UnpicklingError:  # A file of the cache was cut short.
                FunctionCache(function).flush()
                return decorator(cache=True)(function)
        except RuntimeError, OSError:  # No folder can be written to, or the disk is full.
            return decorator()(function)


@contextmanager
def _light_optimisation() -> Iterator[None]:
    """The kernels are vectors already, so LLVM's higher levels only take longer to compile."""
    with global_compiler_lock:
        # The context comes first, as it keeps the level that it is made under for others' code too.
        _, usual, numba.config.OPT = cpu_target.target_context, numba.config.OPT, 1
        try:
            yield
        finally:
            numba.config.OPT = usual


@contextmanager
def _quick_cache() -> Iterator[None]:
    """Numba loads its whole library of functions before it looks in the cache, which doubles the
    wait for it. No kernel calls them, so that one request is skipped. Compiling makes another.
    """
    with global_compiler_lock:
        own = vars(cpu_target.target_context)
        own["refresh"] = lambda: own.pop("refresh")
        try:
            yield
        finally:
            own.pop("refresh", None)


@contextmanager
def _stops_held() -> Iterator[None]:
    """LLVM calls back into Python, where a KeyboardInterrupt would be lost. So it comes after."""
    held: list[int] = []
    try:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for each in (signal.SIGINT, signal.SIGTERM):
                    if callable(handler := signal.getsignal(each)):
                        stack.callback(signal.signal, each, handler)
                        signal.signal(each, lambda number, _: held.append(number))
            yield
    finally:
        for number in held:
            signal.raise_signal(number)
