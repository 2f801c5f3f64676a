"""Running kernels on all cores, with progress and cancellation between chunks."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from napari_density.model.errors import InputError
from napari_density.model.progress import aside, report, reporting

ItemT = TypeVar("ItemT")
AnswerT = TypeVar("AnswerT")

THREADS_VARIABLE = "NAPARI_DENSITY_THREADS"
_CHUNK_SECONDS = 0.02  # long enough to hide the cost of a call, short enough to cancel at once
_GROWTH = 256  # bounded, so that a piece which runs into much denser data still ends soon
_REPORT_SECONDS = 0.1
_chosen_threads: int | None = None
_blas_lock, _blas_limit, _blas_callers = threading.Lock(), ExitStack(), 0


def set_threads(count: int | None) -> None:
    """Use `count` threads from now on, or with None as many as the process has cores.

    Examples
    --------
    >>> nd.set_threads(1)
    >>> nd.set_threads(None)
    """
    global _chosen_threads
    if count is not None and count < 1:
        raise InputError(f"The number of threads must be 1 or more, not {count}.")
    _chosen_threads = count


def thread_count() -> int:
    """The chosen number of threads, else the cores that this process may use."""
    if _chosen_threads:
        return _chosen_threads
    if text := os.environ.get(THREADS_VARIABLE):
        if not text.isdecimal() or int(text) < 1:
            raise InputError(f"{THREADS_VARIABLE} must be 1 or more, not {text!r}.")
        return int(text)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's threads spin where the cores are busy. The last caller to leave lifts the limit."""
    global _blas_callers
    with _blas_lock:
        if not _blas_callers:
            _blas_limit.enter_context(threadpool_limits(1, "blas"))
        _blas_callers += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_callers -= 1
            if not _blas_callers:
                _blas_limit.close()


class _Pieces:
    """Hands out the range 0..size in pieces, each sized by how long the one before took."""

    def __init__(self, size: int, first: int, threads: int) -> None:
        self.size, self.first, self.threads = size, first, threads
        self.handed_out = 0
        self.stopped = False
        self._lock = threading.Lock()

    def work(self, call: Callable[[int, int], object], between: Callable[[], None]) -> None:
        length = self.first
        while not self.stopped:
            with self._lock:
                start = self.handed_out
                # Pieces shrink towards the end, so that the threads finish together.
                fair = max(self.first, (self.size - start) // (2 * self.threads))
                stop = self.handed_out = min(self.size, start + min(length, fair))
            if start == stop:
                return
            began = time.perf_counter()
            call(start, stop)
            quick = time.perf_counter() - began < _CHUNK_SECONDS
            length = min(length * 2, self.first * _GROWTH) if quick else max(1, length // 2)
            between()

    def help(self, call: Callable[[int, int], object]) -> None:
        """Work on a thread of the pool, which only the caller's stopping cancels."""
        with reporting(lambda *_: not self.stopped):
            self.work(call, report)

    def report(self) -> None:
        report(self.handed_out / max(self.size, 1))


@lru_cache(maxsize=1)
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """Shared by all calls, so nested ones add no threads. A forked process needs its own."""
    return ThreadPoolExecutor(workers, "napari-density")


def run_chunks(
    kernel: Callable[..., object],
    size: int,
    *arguments: Any,
    first: int = 256,
    scratch: Callable[[], object] | None = None,
    in_order: bool = False,
) -> None:
    """Call `kernel(start, stop, *arguments)` over the range 0..size on all cores, or `in_order`.

    Where the pieces are cut varies from run to run, so a kernel's answer must not depend on it.
    `first` is the length of the first piece: lower it where one item is a lot of work. `scratch`
    makes a last argument, which is each call's own.
    """
    pieces = _Pieces(size, first, min(1 if in_order else thread_count(), -(-size // first)) or 1)

    def call(start: int, stop: int) -> None:
        kernel(start, stop, *arguments, *([scratch()] if scratch else []))

    if pieces.threads == 1:
        pieces.work(call, pieces.report)
        return
    pool = _pool(thread_count() - 1, os.getpid())
    helpers = [pool.submit(pieces.help, call) for _ in range(pieces.threads - 1)]
    try:
        pieces.work(call, pieces.report)  # only the caller's thread knows the callback
        # Those that are still queued are not needed, and may be waiting for this very thread.
        helpers = [helper for helper in helpers if not helper.cancel()]
        while wait(helpers, _REPORT_SECONDS).not_done:
            pieces.report()
    except BaseException:
        pieces.stopped = True
        wait([helper for helper in helpers if not helper.cancel()])
        raise
    for helper in helpers:
        helper.result()


run_in_order = partial(run_chunks, in_order=True)
"""For a kernel whose pieces must follow one another."""


def run_both(one: Callable[[], ItemT], other: Callable[[], AnswerT]) -> tuple[ItemT, AnswerT]:
    """The answers of two calls that release the GIL. Give the longer one first."""
    calls: list[Callable[[], Any]] = [one, other]
    first, second = map_threads(lambda call: call(), calls)
    return first, second


def map_threads(function: Callable[[ItemT], AnswerT], items: Sequence[ItemT]) -> list[AnswerT]:
    """`function` of each item, on all cores, for work that releases the GIL."""
    answers: list[Any] = [None] * len(items)

    def work(start: int, stop: int) -> None:
        for index in range(start, stop):
            with aside():
                answers[index] = function(items[index])

    run_chunks(work, len(items), first=1)
    return answers
