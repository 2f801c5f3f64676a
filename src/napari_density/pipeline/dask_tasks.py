"""Handing calls to Dask, on this machine's threads or a cluster, with progress and cancellation."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from napari_density.model.picture import Picture, Window
from napari_density.model.progress import report, reporting
from napari_density.neighbours.threads import thread_count

_POLL_SECONDS = 0.1

Call = tuple[Any, ...]
"""A function and its arguments, which may be Dask collections."""


def cluster_client() -> Any:
    """The current `dask.distributed` client, unless there is none or this is one of its workers."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            pass
    return None


def lazily_cut(picture: Picture, frame: int, window: Window) -> Any:
    """A window's pixels, read only by the task that needs them."""
    import dask

    index = picture.index(frame, window)
    if dask.is_dask_collection(picture.data) or isinstance(picture.data, np.ndarray):
        return picture.data[index]
    return dask.delayed(partial(_read, picture.data, index))()


def _read(data: Any, index: tuple[slice, ...]) -> np.ndarray:
    return np.asarray(data[index])


def compute(calls: list[Call], at_once: int, client: Any) -> list[Any]:
    """The answer of each call. Without a client, at most `at_once` run at one time."""
    import dask

    if client is not None:
        return _on_cluster([dask.delayed(call[0])(*call[1:]) for call in calls], client)
    stopped = threading.Event()
    done: list[None] = []

    def watched(function: Callable[..., Any], *arguments: Any) -> Any:
        with reporting(lambda *_: not stopped.is_set()):
            answer = function(*arguments)
        done.append(None)
        return answer

    tasks = [dask.delayed(partial(watched, call[0]))(*call[1:]) for call in calls]
    # Leaving the pools waits for the tasks, so none still writes once a cancelled run cleans up.
    with (
        ThreadPoolExecutor(min(at_once, thread_count())) as pool,
        ThreadPoolExecutor(1) as waiter,
    ):
        running = waiter.submit(dask.compute, *tasks, scheduler="threads", pool=pool)
        try:
            while wait([running], _POLL_SECONDS).not_done:
                report(len(done) / len(tasks))
        finally:
            stopped.set()
    return list(running.result())


def _on_cluster(tasks: list[Any], client: Any) -> list[Any]:
    from distributed import wait as wait_for

    futures = client.compute(tasks)
    try:
        while waiting := [future for future in futures if future.status in ("pending", "lost")]:
            report(1 - len(waiting) / len(futures))
            for future in futures:
                if future.status == "error":
                    future.result()
            with suppress(TimeoutError):
                wait_for(waiting[:1], _POLL_SECONDS)
        return client.gather(futures)
    finally:
        client.cancel(futures)
