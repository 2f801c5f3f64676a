"""Refusing work that cannot fit, before it starts."""

import sys

import psutil

from napari_density.model.errors import InputError

_ALWAYS_FITS = 2**26
_GIB = 2**30


def available_memory() -> int:
    """The bytes that this process can still take, any cap on its address space included."""
    free = int(psutil.virtual_memory().available)
    if sys.platform == "linux":
        process = psutil.Process()
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            free = min(free, max(0, cap - process.memory_info().vms))
    return free


def require_memory(needed: float, work: str, advice: str) -> None:
    """Raise an `InputError` with the estimate and `advice` unless `needed` bytes are free."""
    if needed > _ALWAYS_FITS and needed > (free := available_memory()):
        raise InputError(
            f"{work} needs about {needed / _GIB:.1f} GiB of memory, and {free / _GIB:.1f} GiB "
            f"are free. {advice}"
        )
