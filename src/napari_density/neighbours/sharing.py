"""Which points share a small cell, in any number of dimensions."""

import numpy as np

from napari_density.model.progress import aside
from napari_density.neighbours.jit import inlined, kernel
from napari_density.neighbours.threads import run_in_order

_FREE = -1


@aside()
def first_in_cell(points: np.ndarray, side: float) -> np.ndarray:
    """For each point, the first one in its cell of a grid with this side."""
    slots = np.full(1 << (2 * len(points)).bit_length(), _FREE, np.int32)
    firsts = np.empty(len(points), np.int32)
    run_in_order(_hash_cells, len(points), points, 1 / side, slots, firsts)
    return firsts


@kernel
def _hash_cells(
    start: int,
    stop: int,
    points: np.ndarray,
    per_unit: float,
    slots: np.ndarray,
    firsts: np.ndarray,
) -> None:
    mask = len(slots) - 1
    # Hashing comes first and apart, so that the look-ups' cache misses overlap.
    for i in range(start, stop):
        code = np.uint64(0)
        for axis in range(points.shape[1]):
            cell = np.float64(np.floor(points[i, axis] * per_unit) + 0.0).view(np.uint64)
            code = (code ^ cell ^ (cell >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(29)
        firsts[i] = np.int64(code >> np.uint64(20)) & mask
    for i in range(start, stop):
        slot = firsts[i]
        while slots[slot] != _FREE and not _same_cell(points, i, slots[slot], per_unit):
            slot = (slot + 1) & mask
        if slots[slot] == _FREE:
            slots[slot] = i
        firsts[i] = slots[slot]


@inlined
def _same_cell(points: np.ndarray, i: int, j: int, per_unit: float) -> bool:
    same = True
    for axis in range(points.shape[1]):
        same &= np.floor(points[i, axis] * per_unit) == np.floor(points[j, axis] * per_unit)
    return same
