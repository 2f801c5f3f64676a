"""Parting the smaller values from the larger, without sorting them."""

import numpy as np

from napari_density.neighbours.jit import inlined


@inlined
def quickselect(keys: np.ndarray, rows: np.ndarray, low: int, high: int, middle: int) -> None:
    """Afterwards no key before `middle` exceeds one from `middle` on. `rows` move with them."""
    state = low + high
    while high - low > 1:
        # The pivots' places are scrambled, so that no regular pattern in the data is a worst case.
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        a = keys[low + ((high - low) * state >> 31)]
        b, c = keys[(low + high) >> 1], keys[high - 1 - ((high - low) * state >> 32)]
        pivot = max(min(a, b), min(max(a, b), c))
        cut = _partition(keys, rows, low, high, pivot, False)
        if cut == low:  # the pivot is the smallest key: set all its copies aside
            cut = _partition(keys, rows, low, high, pivot, True)
            if cut >= middle:
                return
        if cut == middle:
            return
        low, high = (cut, high) if cut < middle else (low, cut)


@inlined
def _partition(
    keys: np.ndarray, rows: np.ndarray, low: int, high: int, pivot: float, or_equal: bool
) -> int:
    """Move the keys below the pivot to the front, without a branch that could be mispredicted."""
    cut = np.uint64(low)
    for i in range(np.uint64(low), np.uint64(high)):
        key, row = keys[i], rows[i]
        keys[i], rows[i] = keys[cut], rows[cut]
        keys[cut], rows[cut] = key, row
        cut += np.uint64(key <= pivot if or_equal else key < pivot)
    return np.int64(cut)  # type: ignore[return-value]
