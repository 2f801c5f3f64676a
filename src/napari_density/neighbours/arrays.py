"""NumPy's slowest steps on long arrays, spread over the cores."""

import numpy as np

from napari_density.model.progress import aside
from napari_density.neighbours.threads import map_threads, run_chunks, thread_count

LIGHT_CHUNK = 32768
"""The first chunk of work that does very little for each item."""


@aside()
def gathered(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`, for rows that are known to exist."""
    values, picked = (
        np.ascontiguousarray(values),
        np.empty((len(rows), *values.shape[1:]), values.dtype),
    )

    def gather(start: int, stop: int) -> None:
        values.take(rows[start:stop], axis=0, out=picked[start:stop], mode="wrap")

    run_chunks(gather, len(rows), first=LIGHT_CHUNK)
    return picked


@aside()
def inverted(order: np.ndarray) -> np.ndarray:
    """The place of each item in a permutation."""
    places = np.empty(len(order), np.int32)

    def scatter(start: int, stop: int) -> None:
        places[order[start:stop]] = np.arange(start, stop, dtype=np.int32)

    run_chunks(scatter, len(order), first=LIGHT_CHUNK)
    return places


@aside()
def sort_in_place(keys: np.ndarray) -> None:
    parts = [keys]
    while 2 * len(parts) <= thread_count() and len(parts[0]) > 4 * LIGHT_CHUNK:
        map_threads(lambda part: part.partition(len(part) // 2), parts)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    map_threads(np.ndarray.sort, parts)
