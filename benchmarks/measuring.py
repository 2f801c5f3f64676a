"""Time and memory of one call, for the other benchmarks. Memory figures need Linux."""

import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

REPEAT_SECONDS, MOST_REPEATS, ONCE_SECONDS = 4, 40, 20


class Measurement(NamedTuple):
    seconds: float
    """The best of a few runs."""
    megabytes: float
    """The first run's peak, above what the process held before it."""
    answer: Any


def measure(
    call: Callable[[Any], Any], data: Any, clock: Callable[[], float] = time.perf_counter
) -> Measurement:
    """Warm up on a corner of the points or the image, then run on all of it."""
    is_points = data.ndim == 2 and data.dtype.kind == "f"
    call(data[:3000] if is_points else data[:256, :256])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times, peaks = _peak_megabytes(), [], []
    # The first run may still compile kernels that only large inputs use.
    while len(times) < 2 or (len(times) < MOST_REPEATS and sum(times) < REPEAT_SECONDS):
        start = clock()
        answer = call(data)
        times.append(clock() - start)
        peaks.append(_peak_megabytes())
        if times[0] > ONCE_SECONDS:  # longer than any compiling
            break
    return Measurement(min(times), peaks[0] - before, answer)


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-6
