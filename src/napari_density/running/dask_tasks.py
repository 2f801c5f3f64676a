"""Handing calls to Dask, on this machine's threads or a cluster, with progress and cancellation."""

import sys
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_density.model.errors import InputError
from napari_density.model.picture import Picture, Window
from napari_density.model.progress import report, reporting
from napari_density.neighbours.threads import thread_count

_POLL_SECONDS = 0.1

Call = tuple[Any, ...]
"""A function and its arguments, which may be Dask collections."""


class WorkersDied(InputError):
    """One task is at fault, and the others may yet finish."""


def cluster_client() -> Any:
    """The current `dask.distributed` client, unless there is none or this is one of its workers."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    with suppress(ValueError):  # this is no worker
        distributed.get_worker()
        return None
    with suppress(ValueError):
        return distributed.default_client()
    return None


def lazily_cut(image: Picture, frame: int, window: Window) -> object:
    """`image.cut` as an argument for `compute`, read only by the task that needs it."""
    import dask

    if dask.is_dask_collection(image.data) or isinstance(image.data, np.ndarray):
        hold = partial(replace, replace(image, data=None))
        return dask.delayed(hold)(data=image.cut(frame, window).data)
    return dask.delayed(partial(image.cut, frame, window))()


def compute(calls: list[Call], at_once: int, client: Any) -> list[Any]:
    """The answer of each call. Without a client, at most `at_once` run at one time."""
    import dask

    if client is not None:
        return _compute_on_cluster([dask.delayed(call[0])(*call[1:]) for call in calls], client)
    stopped = threading.Event()
    done: list[None] = []

    def watched(function: Callable[..., object], *arguments: Any) -> object:
        with reporting(lambda *_: not stopped.is_set()):
            answer = function(*arguments)
        done.append(None)
        return answer

    tasks = [dask.delayed(partial(watched, call[0]))(*map(_local, call[1:])) for call in calls]
    # Leaving the pools waits for the tasks, so none still writes once a cancelled run cleans up.
    with ThreadPoolExecutor(min(at_once, thread_count())) as pool, ThreadPoolExecutor(1) as waiter:
        running = waiter.submit(dask.compute, *tasks, scheduler="threads", pool=pool)
        try:
            while wait([running], _POLL_SECONDS).not_done:
                report(len(done) / len(tasks))
        finally:
            stopped.set()
    return list(running.result())


def _local(argument: Any) -> object:
    """An argument for this machine's threads. A persisted one lies on its cluster's workers."""
    import dask

    if (client := cluster_client()) is None or not dask.is_dask_collection(argument):
        return argument
    from distributed import futures_of

    fetch = partial(argument.compute, scheduler=client)
    return dask.delayed(fetch)() if futures_of(argument) else argument


def _compute_on_cluster(tasks: list[Any], client: Any) -> list[Any]:
    futures, answers = client.compute(tasks), {}
    with closing(as_they_finish(client, futures)) as finishing:
        for future in finishing:
            answers[future] = answer_of(future)
            report(len(answers) / len(futures))
    return [answers[future] for future in futures]


def as_they_finish(client: Any, futures: list[Any]) -> Generator[Any, None, None]:
    """Each future once it is done. Closing this, or cancelling the run, cancels the rest."""
    from distributed import as_completed

    completed = as_completed(futures)
    try:
        while not completed.is_empty():
            report()
            if ready := completed.next_batch(block=False):
                yield from ready
            else:
                time.sleep(_POLL_SECONDS)
    finally:
        client.cancel(futures)


def answer_of(future: Any) -> Any:
    """A future's result, with the cluster's own mishaps in plain words."""
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker as error:
        raise WorkersDied(
            "Every worker that took it died, most likely for lack of memory. Give them more."
        ) from error
    except CancelledError as error:
        raise InputError(
            "The Dask scheduler was lost, or dropped the work. Run again to finish."
        ) from error
