"""The lexicographic order of points, by which every tie is broken."""

import numpy as np

from napari_density.model.progress import report


def lexicographic_order(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order, and for each of them whether it differs from the one before.

    Later axes are consulted only for the rows that still tie, so most data cost one sort.
    """
    size, dims = points.shape
    first_axis = np.ascontiguousarray(points[:, 0])
    order = np.argsort(first_axis)
    values = first_axis[order]
    differs = np.ones(size, bool)
    differs[1:] = values[1:] != values[:-1]
    for axis in range(1, dims):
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
