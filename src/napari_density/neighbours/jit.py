"""The one way in which a function becomes a Numba kernel."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.extending import register_jitable

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_SOURCES: dict[int, tuple[str, str, str]] = {}
"""The module, name and file of every kernel and helper, by its id."""

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def kernel(function: FunctionT, **options: Any) -> FunctionT:
    """Compile on first use, cache on disk, and run without the GIL.

    Never `parallel=True`: under Numba's workqueue layer it aborts the process when napari's own
    parallel kernels run at the same moment. Use `threads.run_chunks`.
    """
    _name_by_callees(function)
    try:
        return _register(njit(cache=True, **_OPTIONS, **options)(function), function)
    except RuntimeError:  # no cache folder is writable
        return _register(njit(**_OPTIONS, **options)(function), function)


def loop(function: FunctionT) -> FunctionT:
    """A kernel that counts no references, as an `inlined` helper. `run_chunks` gives it scratch."""
    return kernel(function, _nrt=False)


def inlined(function: FunctionT) -> FunctionT:
    """A helper of kernels that is pasted into its callers. It may not allocate or return arrays.

    It counts no references, so handing it arrays and slicing them is free. Elsewhere each of those
    is an atomic write to memory that all threads share. The switch for that, `_nrt`, is not public.
    """
    _name_by_callees(function)
    return _register(register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function), function)


def _register(compiled: Any, function: Any) -> Any:
    file = function.__code__.co_filename
    _SOURCES[id(compiled)] = function.__module__, function.__qualname__, file
    return compiled


def _name_by_callees(function: Any) -> None:
    # Numba names its cache files after the function and watches only the function's own file.
    # With the imported kernels' sources and this file in the name, no edit leaves a caller stale.
    callees = filter(None, map(_SOURCES.get, map(id, function.__globals__.values())))
    imported = {
        (name, _digest(file)) for module, name, file in callees if module != function.__module__
    } | {(__name__, _digest(__file__))}
    function.__qualname__ += f"_{zlib.crc32(repr(sorted(imported)).encode()):08x}"


@cache
def _digest(filename: str) -> int:
    return zlib.crc32(Path(filename).read_bytes())
