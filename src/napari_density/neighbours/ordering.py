"""The lexicographic order of points, by which every tie is broken."""

import numpy as np

from napari_density.model.progress import aside, report
from napari_density.neighbours.arrays import LIGHT_CHUNK, sorted_keys
from napari_density.neighbours.threads import run_chunks


@aside()
def lexicographic_order(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order, and for each of them whether it differs from the one before.

    One sort of integers does nearly all of it. Only rows that still tie are looked at again.
    """
    size, dims = points.shape
    # Floats order as their bits do, once the negative ones' are flipped. The lowest bits make way
    # for the row.
    shift, keys = size.bit_length(), np.empty(size, np.int64)

    def pack(start: int, stop: int) -> None:
        bits = np.add(points[start:stop, 0], 0.0, dtype=np.float64).view(np.int64)  # no -0.0
        bits ^= (bits >> 63) & np.iinfo(np.int64).max
        keys[start:stop] = bits >> shift << shift | np.arange(start, stop)

    run_chunks(pack, size, first=LIGHT_CHUNK)
    keys = sorted_keys(keys, shift)
    order = keys & ((1 << shift) - 1)
    keys >>= shift
    differs = np.ones(size, bool)
    differs[1:] = keys[1:] != keys[:-1]
    for axis in range(dims):
        report()
        tied = np.flatnonzero(~differs | np.append(~differs[1:], False))
        if not len(tied):
            break
        values = points[order[tied], axis]
        if ((values[1:] < values[:-1]) & ~differs[tied[1:]]).any():
            by_value = np.argsort(values)
            # One sort of integers that hold (run of ties, rank of the value) beats a stable sort.
            runs = np.cumsum(differs[tied])[by_value]
            within_runs = by_value[np.sort(runs << 32 | np.arange(len(tied))) & 0xFFFFFFFF]
            order[tied], values = order[tied[within_runs]], values[within_runs]
        differs[tied[1:]] |= values[1:] != values[:-1]
    return order, differs
