"""Refusing work that cannot fit, before it starts."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from napari_density.model.errors import InputError

_ALWAYS_FITS = 2**26
_GIB = 2**30
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The files of a control group's limit and use, and the key of the cache that it can give back.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_WORKER_SHARE = 0.8  # Dask pauses a worker beyond this share of its limit


def available_memory() -> int:
    """The bytes that this process can still take, under every limit that is set for it."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available, *_free_in_control_groups()]
    free += [limit - used.rss for limit in _job_limits()]
    if (
        sys.platform == "linux"
        and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY
    ):
        _spare_addresses()
        free.append(cap - used.vms)
    return max(0, int(min(free)))


def _spare_addresses() -> None:
    """Arrow's own allocator would reserve 1 GiB of a capped address space for the first table."""
    import pyarrow

    pyarrow.set_memory_pool(pyarrow.system_memory_pool())


def _free_in_control_groups() -> Iterator[int]:
    """Containers, systemd and most clusters set their limits here, on a group or one above it."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controller, own in (line.split(":", 2) for line in lines):
        if controller not in _GROUP_FILES:
            continue
        limit, use, cache = _GROUP_FILES[controller]
        for group in (Path(own), *Path(own).parents):
            folder = _GROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError):  # it is not mounted here, or its limit is "max"
                free = int((folder / limit).read_text()) - int((folder / use).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield free + int(counts.get(cache, 0))


def _job_limits() -> Iterator[float]:
    """SLURM and Dask may enforce a limit by watching the process, with no control group."""
    per_core = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    cores = int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    if mebibytes := int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or per_core * cores:
        yield mebibytes * 2**20
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # this thread is no worker's
            if limit := distributed.get_worker().memory_manager.memory_limit:
                yield _WORKER_SHARE * limit


def require_memory(needed: float, work: str, advice: str) -> None:
    """Raise an `InputError` with the estimate and `advice` unless `needed` bytes are free."""
    if needed > _ALWAYS_FITS and needed > (free := available_memory()):
        raise InputError(
            f"{work} needs about {needed / _GIB:.1f} GiB of memory, and {free / _GIB:.1f} GiB "
            f"are free. {advice}"
        )
