"""NumPy's slowest steps on long arrays, spread over the cores."""

import numpy as np

from napari_density.model.progress import aside
from napari_density.neighbours.jit import kernel
from napari_density.neighbours.threads import run_chunks, thread_count

LIGHT_CHUNK = 32768
"""The first chunk of work that does very little for each item."""
_DIGIT_BITS = 13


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
def sorted_keys(keys: np.ndarray, row_bits: int) -> np.ndarray:
    """Int64 keys in order, given that their lowest `row_bits` are so already. They are used up.

    A radix sort, since NumPy's can take several times as long.
    """
    if len(keys) < LIGHT_CHUNK:
        return np.sort(keys)
    least = int(keys.min()) >> row_bits
    bits = ((int(keys.max()) >> row_bits) - least).bit_length()
    passes = -(-bits // _DIGIT_BITS)
    width, spare = -(-bits // max(passes, 1)), np.empty_like(keys)
    parts = min(thread_count(), len(keys) // LIGHT_CHUNK)
    for done in range(passes):
        places = np.zeros((parts, 1 << width), np.int64)
        digit = row_bits, least, done * width
        run_chunks(_deal_out, parts, keys, *digit, places, spare[:0], first=1)
        places[:] = places.T.cumsum().reshape(-1, parts).T - places
        run_chunks(_deal_out, parts, keys, *digit, places, spare, first=1)
        keys, spare = spare, keys
    return keys


@kernel
def _deal_out(
    start: int,
    stop: int,
    keys: np.ndarray,
    row_bits: int,
    least: int,
    shift: int,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Put each key at its part's place for its digit, if `out` has room, and advance that place."""
    parts, digits = places.shape
    for part in range(start, stop):
        place = places[part]
        for key in keys[len(keys) * part // parts : len(keys) * (part + 1) // parts]:
            digit = np.uint64((((key >> row_bits) - least) >> shift) & (digits - 1))
            if len(out):
                out[np.uint64(place[digit])] = key
            place[digit] += 1
