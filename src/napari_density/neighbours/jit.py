"""The one way in which a function becomes a Numba kernel."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.extending import is_jitted

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def kernel(function: FunctionT) -> FunctionT:
    """Compile on first use, cache on disk, and run without the GIL.

    Never `parallel=True`: under Numba's workqueue layer it aborts the process when napari's own
    parallel kernels run at the same moment. Use `threads.run_chunks`.
    """
    return _compiled(function)


def inlined(function: FunctionT) -> FunctionT:
    """A helper of kernels that is pasted into its callers. It may not allocate or return arrays.

    It counts no references, so handing it arrays and slicing them is free. Elsewhere each of those
    is an atomic write to memory that all threads share.
    """
    return _compiled(function, forceinline=True, _nrt=False)


def _compiled(function: Any, **options: Any) -> Any:
    # Numba names its cache files after the function and watches only the function's own file.
    # With the imported kernels' sources in the name, editing them leaves no caller stale.
    function.__qualname__ += f"_{_digest_of_imported_kernels(function):08x}"
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return njit(**options)(function)


def _digest_of_imported_kernels(function: Any) -> int:
    kernels = (value.py_func for value in function.__globals__.values() if is_jitted(value))
    imported = {
        (callee.__qualname__, _digest(callee.__code__.co_filename))
        for callee in kernels
        if callee.__module__ != function.__module__
    }
    return zlib.crc32(repr(sorted(imported)).encode())


@cache
def _digest(filename: str) -> int:
    return zlib.crc32(Path(filename).read_bytes())
